package workload_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// storedWork returns a database with one class, and the group g-1 of c-1 to c-3.
func (f *fixture) storedWork(containers ...model.Transition) model.Stored {
	request := f.withDefaults(container.Request{})
	return model.Stored{
		Classes:       []model.Class{{ID: 1, ClassKey: model.ClassKey{Owner: "ann", Needs: request.Needs()}}},
		Groups:        []model.StoredGroup{{Span: model.Span{Group: 1, First: 1, Count: 3}, MaxAttempts: 2}},
		Containers:    containers,
		LastClass:     1,
		LastGroup:     1,
		LastContainer: 3,
	}
}

func row(first, last container.ID, status model.Status) model.Transition {
	status.Class = 1
	return model.Transition{First: first, Last: last, Status: status}
}

func TestLoadedWorkKeepsItsQueueItsReasonsAndItsWaitingTime(t *testing.T) {
	f := newFixture(t)
	stored := f.storedWork(row(2, 3, model.Status{State: container.Queued}))
	stored.Waits = []model.Waits{{Class: 1, Ranges: []model.ReasonRange{{Reason: reason(container.MaxNodes)}}}}
	stored.WaitingPeriods = []model.WaitingPeriod{{First: 1, Last: 3, Since: coretest.At(-time.Hour)}}
	f.load(stored)

	coretest.Equal(t, "oldest wait", f.work.OldestWait(), coretest.At(-time.Hour))
	reasons := map[model.ClassID][]model.ReasonRange{1: stored.Waits[0].Ranges}
	loaded := map[model.ClassID][]model.ReasonRange{}
	for q := range f.work.AllQueues() {
		loaded[q.Class] = q.Reasons
	}
	coretest.Equal(t, "reasons", loaded, reasons)

	f.pass(wait(2, container.MaxNodes))
	coretest.Equal(t, "there is nothing new to store", f.Step.Out.Changes.Empty(), true)

	spans := f.submit(container.Request{})
	coretest.Equal(t, "new ids", spans, []model.Span{{Group: 2, First: 4, Count: 1}})
	f.wantQueues(queue(2, 3, 4))
}

func TestALoadedAttemptIsBackOnItsNodeAndRemembersEarlierFaults(t *testing.T) {
	f := newFixture(t)
	node := f.newNode()
	f.load(f.storedWork(row(1, 1, model.Status{State: container.Running, Node: node.ID, Attempts: 2, Faults: 1})))

	coretest.Equal(t, "reserved", node.Used, container.Resources{CPUs: container.CPU, Memory: 4 * container.GiB})
	coretest.Equal(t, "CPUs accounted for", f.accounts.loaded, container.CPU)
	f.wantQueues()

	f.report(node, attempt(1, 2), wire.Result{Ending: wire.Interrupted})
	f.wantChanges("c-1 failed (attempts_exhausted)")
}

func TestLoadedDependenciesCarryOn(t *testing.T) {
	// c-1 has completed, c-2 has failed, and c-3 is queued. c-4 to c-6 each wait for one of them.
	f := newFixture(t)
	stored := f.storedWork(
		row(3, 3, model.Status{State: container.Queued}),
		row(4, 6, model.Status{State: container.Pending, Awaits: model.AwaitsOwnParent}),
	)
	stored.Failures = []model.Transition{row(2, 2, model.Status{State: container.Failed})}
	stored.Groups = append(stored.Groups, model.StoredGroup{
		Span:         model.Span{Group: 2, First: 4, Count: 3},
		Dependencies: &model.Dependencies{Each: &model.Parent{Group: 1, First: 1, Last: 3}},
	})
	f.load(stored)
	f.wantChanges("c-5 cancelled (dependency_failed)", "c-4 queued")

	f.exit(3, 0)
	f.wantChanges("c-3 complete (exit)", "c-6 queued")
}

func TestAContainerWhoseDependenciesCannotBeReadWaitsToBeReleased(t *testing.T) {
	f := newFixture(t)
	f.load(f.storedWork(row(1, 1, model.Status{State: container.Pending, Awaits: model.AwaitsParents})))
	f.wantChanges("c-1 pending (set_aside)")

	f.change(model.Release, 1)
	f.wantQueues(queue(1))
}

func TestEndedContainersAreCountedUntilTheyArePurged(t *testing.T) {
	f := newFixture(t)
	f.load(model.Stored{Ended: map[container.State]int{container.Complete: 10}})
	runs := []model.PurgeRun{{First: 1, Last: 4, FirstGroup: 1, LastGroup: 1}}
	f.work.Purge(model.Purge{Runs: runs, States: map[container.State]int{container.Complete: 4}})
	f.work.Summarize()

	coretest.Equal(t, "complete", f.Step.Out.Summary.Containers[container.Complete], 6)
	coretest.Equal(t, "purges", f.Step.Out.Changes.Purges, runs)
}

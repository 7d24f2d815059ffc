package diagnosis_test

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/diagnosis"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// stall_after is a minute in all these tests, as it is by default.

// fakeWork stands in for the workload.
type fakeWork struct {
	queues   map[model.ClassID][]model.ReasonRange
	starting []model.StartingContainer
	reasons  map[container.ID]container.Reason
}

func (w *fakeWork) QueueReasons() iter.Seq2[model.ClassID, []model.ReasonRange] {
	return func(yield func(model.ClassID, []model.ReasonRange) bool) {
		for _, class := range slices.Sorted(maps.Keys(w.queues)) {
			if !yield(class, w.queues[class]) {
				return
			}
		}
	}
}

func (w *fakeWork) Starting() iter.Seq[model.StartingContainer] { return slices.Values(w.starting) }
func (w *fakeWork) ReasonOf(id container.ID) container.Reason   { return w.reasons[id] }

type fixture struct {
	*coretest.Cluster
	t       *testing.T
	work    *fakeWork
	monitor *diagnosis.Monitor
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Cluster: coretest.NewCluster(), t: t}
	f.work = &fakeWork{queues: map[model.ClassID][]model.ReasonRange{}}
	f.load(model.Summary{})
	return f
}

func (f *fixture) load(stored model.Summary) {
	f.monitor = diagnosis.Load(f.Step, f.Config, f.Pool, f.work, stored)
}

func (f *fixture) newNode() *worker.Node { return f.ReadyNode(coretest.OnDemand("m.4", "a")) }

// setQueue gives a class's queue its reasons, from the front to the back.
func (f *fixture) setQueue(class model.ClassID, codes ...container.ReasonCode) {
	var ranges []model.ReasonRange
	for i, code := range codes {
		ranges = append(ranges, model.ReasonRange{From: container.ID(10 * i), Reason: container.Reason{Code: code}})
	}
	f.work.queues[class] = ranges
}

// wantStallsAt makes a step, and checks its stalls. One is written as "cloud_quota since 30s".
func (f *fixture) wantStallsAt(at time.Duration, want ...string) model.Changes {
	f.t.Helper()
	f.StepAt(at)
	f.monitor.Summarize()
	var got []string
	for _, stall := range f.Step.Out.Summary.Stalls {
		got = append(got, fmt.Sprintf("%s since %s", stall.Code, stall.Since.Sub(coretest.At(0))))
	}
	coretest.Equal(f.t, "stalls at "+at.String(), got, want)
	return f.Step.Out.Changes
}

func TestAStallIsAnnouncedOnceWhenItBeginsAndOnceWhenItEnds(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.CloudCapacity)
	f.wantStallsAt(0)
	coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(time.Minute))
	f.wantStallsAt(59 * time.Second)

	stalls := []model.Stall{{
		Reason: container.Reason{Code: container.CloudCapacity},
		Fix:    container.CloudCapacity.Fix(),
		Since:  coretest.At(0),
	}}
	changes := f.wantStallsAt(time.Minute, "cloud_capacity since 0s")
	coretest.Equal(t, "began", changes.Stalled, stalls)
	coretest.Equal(t, "the causes changed", changes.CausesChanged, true)

	changes = f.wantStallsAt(2*time.Minute, "cloud_capacity since 0s")
	coretest.Equal(t, "changes while it lasts", changes, model.Changes{})

	clear(f.work.queues)
	changes = f.wantStallsAt(3 * time.Minute)
	coretest.Equal(t, "ended", changes.Recovered, stalls)
}

func TestWhichReasonsBecomeStalls(t *testing.T) {
	for code, stalls := range map[container.ReasonCode]bool{
		container.CloudThrottled: true,
		container.CloudQuota:     true,
		container.CloudError:     true,
		container.BootFailing:    true,
		container.Launching:      true,
		container.RateLimited:    true,
		container.NodeBooting:    false, // the boot timeout deals with this
		container.MaxNodes:       false, // the operator chose these limits
		container.OwnerLimit:     false,
	} {
		t.Run(string(code), func(t *testing.T) {
			f := newFixture(t)
			f.setQueue(1, code)
			f.wantStallsAt(0)
			if stalls {
				f.wantStallsAt(time.Minute, string(code)+" since 0s")
			} else {
				f.wantStallsAt(time.Hour)
			}
		})
	}
}

func TestAStartRestartsTheClockOfItsOwnClassOnly(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.CloudCapacity)
	f.setQueue(2, container.CloudError)
	f.wantStallsAt(0)

	f.monitor.ContainerStarted(1)
	f.wantStallsAt(30 * time.Second)
	f.wantStallsAt(time.Minute, "cloud_error since 0s")
	f.wantStallsAt(90*time.Second, "cloud_capacity since 30s", "cloud_error since 0s")
}

func TestANewFaultChangesTheCauseAndKeepsTheClock(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.CloudCapacity)
	f.wantStallsAt(0)

	f.setQueue(1, container.CloudError)
	f.wantStallsAt(time.Minute, "cloud_error since 0s")
}

func TestOnlyTheRootCauseIsReportedAndOnlyOnce(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.RateLimited)
	f.setQueue(2, container.Launching, container.CloudError)
	f.setQueue(3, container.CloudError)
	f.wantStallsAt(0)
	f.wantStallsAt(time.Minute, "cloud_error since 0s")
}

func TestAQuotaIsNoStallWhileThePoolIsDoingWork(t *testing.T) {
	f := newFixture(t)
	f.Pool.Assign(f.Step.Now, f.newNode(), 1, container.Resources{})
	f.setQueue(1, container.CloudQuota)
	f.wantStallsAt(0)
	f.wantStallsAt(time.Hour)
}

func TestRetryingAFailedBootDoesNotEndTheStall(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.BootFailing)
	f.wantStallsAt(0)

	for _, retry := range []container.ReasonCode{container.RateLimited, container.Launching, container.NodeBooting} {
		f.setQueue(1, retry)
		f.wantStallsAt(time.Minute, "boot_failing since 0s")
	}

	// The retry's node has failed too, and takes the pool's last place until it is gone.
	failed := f.BootingNode(coretest.OnDemand("m.4", "a"))
	f.Terminate(failed)
	f.setQueue(1, container.MaxNodes)
	f.wantStallsAt(2*time.Minute, "boot_failing since 0s")

	f.List(failed)
	f.wantStallsAt(3 * time.Minute)
}

func TestABootingNodeEndsAStallOfLaunches(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.CloudCapacity)
	f.wantStallsAt(0)
	f.wantStallsAt(time.Minute, "cloud_capacity since 0s")

	f.setQueue(1, container.NodeBooting)
	f.wantStallsAt(2 * time.Minute)
}

func TestARestartNeitherHidesAStallNorAnnouncesItAgain(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.CloudCapacity)
	f.wantStallsAt(0)
	stored := f.wantStallsAt(time.Minute, "cloud_capacity since 0s").Summary

	f.setQueue(1, container.Launching)
	f.load(*stored)
	changes := f.wantStallsAt(2*time.Minute, "cloud_capacity since 0s")
	coretest.Equal(t, "changes", changes, model.Changes{})
}

func TestAStartingContainerStallsOnlyWhileItMakesNoProgress(t *testing.T) {
	f := newFixture(t)
	f.work.starting = []model.StartingContainer{{ID: 1, Node: 1, LastProgress: coretest.At(30 * time.Second)}}
	f.wantStallsAt(time.Minute)
	f.wantStallsAt(90*time.Second, "starting since 30s")

	f.work.starting[0].LastProgress = coretest.At(2 * time.Minute)
	f.wantStallsAt(2 * time.Minute)
}

func TestASilentPoolIsOneStallThatHidesTheStartsItHoldsUp(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.Disconnect(f.newNode())
	}
	f.work.starting = []model.StartingContainer{{ID: 1, Node: 1, LastProgress: coretest.At(0)}}
	f.wantStallsAt(59 * time.Second)
	f.wantStallsAt(time.Minute, "nodes_silent since 0s")
}

func TestWorkStallsOnANodeThatCannotBeTerminated(t *testing.T) {
	f := newFixture(t)
	node := f.newNode()
	f.Pool.Assign(f.Step.Now, node, 1, container.Resources{})

	f.StepAt(10 * time.Second)
	f.Terminate(node)
	f.work.reasons = map[container.ID]container.Reason{1: {Code: container.PreviousAttempt}}
	f.wantStallsAt(time.Minute)
	f.wantStallsAt(70*time.Second, "previous_attempt since 10s")
}

func TestTheSummaryIsStoredOnlyWhenItChanges(t *testing.T) {
	f := newFixture(t)
	f.newNode()
	changes := f.wantStallsAt(0)
	coretest.Equal(t, "idle nodes", changes.Summary.Nodes[worker.Idle], 1)
	coretest.Equal(t, "cost per hour", changes.Summary.CostPerHour, 0.20)
	coretest.Equal(t, "the causes changed", changes.CausesChanged, false)

	coretest.Equal(t, "summary of the next step", f.wantStallsAt(time.Second).Summary, nil)
}

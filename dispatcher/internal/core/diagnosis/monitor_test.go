package diagnosis_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

func TestAStallIsAnnouncedOnceWhenItBeginsAndOnceWhenItEnds(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.CloudCapacity)
	f.wantStallsAt(0)
	coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(time.Minute))
	f.wantStallsAt(59 * time.Second)

	changes := f.wantStallsAt(time.Minute, "cloud_capacity since 0s")
	stalls := f.Step.Out.Summary.Stalls
	coretest.Equal(t, "began", changes.Stalled, stalls)
	coretest.Equal(t, "containers", stalls[0].Count, containersPerReason)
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

	f.startAt(30*time.Second, 1)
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
	f := newStalledFixture(t, container.BootFailing)
	for _, retry := range []container.ReasonCode{container.RateLimited, container.Launching, container.NodeBooting} {
		f.setQueue(1, retry)
		f.wantStallsAt(2*time.Minute, "boot_failing since 0s")
	}

	// A limit that is not the consequence of a fault is the operator's choice.
	f.setQueue(1, container.MaxNodes)
	f.wantStallsAt(3 * time.Minute)
}

func TestAStallOfLaunchesEndsWithAStartAndNotWithABootingNode(t *testing.T) {
	f := newStalledFixture(t, container.CloudCapacity)
	f.setQueue(1, container.NodeBooting)
	f.wantStallsAt(2*time.Minute, "cloud_capacity since 0s")

	f.startAt(3*time.Minute, 1)
	f.wantStallsAt(3 * time.Minute)
}

func TestARestartNeitherHidesAStallNorAnnouncesItAgain(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.CloudCapacity)
	f.wantStallsAt(0)
	stored := f.wantStallsAt(time.Minute, "cloud_capacity since 0s").Summary

	f.setQueue(1, container.Launching)
	f.load(*stored)
	changes := f.wantStallsAt(2*time.Minute, "cloud_capacity since 0s")
	coretest.Equal(t, "stalls", f.Step.Out.Summary.Stalls, stored.Stalls)
	changes.Summary = nil // It has the queue's new reason.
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

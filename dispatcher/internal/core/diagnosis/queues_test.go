package diagnosis_test

// These tests cover when the clock of a stall starts, and what stops it.

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestAFailedBootIsAStallAtOnceBecauseTheWorkHasWaitedSinceTheLaunch(t *testing.T) {
	f := newFixture(t)
	f.work.queuedAt = coretest.At(5 * time.Second)
	f.setQueue(1, container.NodeBooting)
	f.wantStallsAt(9 * time.Minute)

	f.capacity.diagnosis = nothingBoots()
	f.setQueue(1, container.BootFailing)
	f.wantStallsAt(10*time.Minute, "boot_failing since 5s")
}

func TestThereIsNoStallWhileTheFirstNodesBootAsUsual(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.NodeBooting, container.RateLimited)
	f.wantStallsAt(0)
	f.wantStallsAt(5 * time.Minute)
}

func TestTheLaunchesThatARateLimitAllowsDoNotRestartItsClock(t *testing.T) {
	f := newFixture(t)
	f.setQueue(1, container.RateLimited)
	f.wantStallsAt(0)
	f.setQueue(1, container.Launching)
	f.wantStallsAt(30 * time.Second)
	f.setQueue(1, container.RateLimited)
	f.wantStallsAt(time.Minute, "rate_limited since 0s")
}

func TestAStallEndsDespiteItsFaultOnlyAfterFiveMinutesOfSteadyStarts(t *testing.T) {
	f := newStalledFixture(t, container.CloudCapacity)
	f.Pool.Assign(f.Step.Now, f.newNode(), 1, container.Resources{})
	for at := 2 * time.Minute; at < 7*time.Minute; at += 30 * time.Second {
		f.startAt(at, 1)
		f.wantStallsAt(at, "cloud_capacity since 0s")
	}
	f.startAt(7*time.Minute, 1)
	f.wantStallsAt(7 * time.Minute)
}

func TestSteadyStartsDoNotEndAStallUntilANewNodeWorks(t *testing.T) {
	f := newStalledFixture(t, container.CloudThrottled)
	for at := 2 * time.Minute; at < time.Hour; at += 30 * time.Second {
		f.startAt(at, 1)
		f.wantStallsAt(at, "cloud_throttled since 0s")
	}
}

func TestSteadyStartsOnOldNodesDoNotEndAStallWhileNoNodeCanBeHad(t *testing.T) {
	f := newFixture(t)
	f.capacity.diagnosis = nothingBoots()
	f.setQueue(1, container.BootFailing)
	f.wantStallsAt(time.Minute, "boot_failing since 0s")
	f.Pool.Assign(f.Step.Now, f.newNode(), 1, container.Resources{})
	for at := 2 * time.Minute; at < time.Hour; at += 30 * time.Second {
		f.startAt(at, 1)
		f.wantStallsAt(at, "boot_failing since 0s")
	}
}

func TestOccasionalStartsDoNotEndAStall(t *testing.T) {
	f := newStalledFixture(t, container.CloudCapacity)
	for at := 2 * time.Minute; at < time.Hour; at += 2 * time.Minute {
		f.startAt(at, 1)
		f.wantStallsAt(at, "cloud_capacity since 0s")
	}
}

func TestAStallLastsWhileItsWorkIsOnANodeAndHasNotStarted(t *testing.T) {
	f := newStalledFixture(t, container.BootFailing)
	clear(f.work.queues)
	f.work.starting = []model.StartingContainer{{ID: 1, Class: 1, Node: 1, LastProgress: coretest.At(2 * time.Minute)}}
	f.wantStallsAt(2*time.Minute, "boot_failing since 0s")

	f.startAt(2*time.Minute+time.Second, 1)
	f.wantStallsAt(2*time.Minute + time.Second)
}

func TestNewWorkKeepsAStallGoingWhenTheFirstWorkLeaves(t *testing.T) {
	f := newStalledFixture(t, container.CloudCapacity)
	f.capacity.diagnosis = allSoldOut()
	f.work.queuedAt = coretest.At(2 * time.Minute)
	f.setQueue(2, container.CloudCapacity)
	f.wantStallsAt(2*time.Minute, "cloud_capacity since 0s")
	coretest.Equal(t, "containers", f.Step.Out.Summary.Stalls[0].Count, 2*containersPerReason)

	delete(f.work.queues, 1)
	changes := f.wantStallsAt(2*time.Minute+time.Second, "cloud_capacity since 0s")
	coretest.Equal(t, "ended", changes.Recovered, nil)
}

func TestAQuotaIsAStallIfNoWorkingNodeCouldHoldTheWork(t *testing.T) {
	f := newFixture(t)
	f.Pool.Assign(f.Step.Now, f.newNode(), 1, container.Resources{})
	f.setQueue(1, container.CloudQuota)
	f.work.queues[1].Needs.CPUs = 16 * container.CPU
	f.wantStallsAt(0)
	f.wantStallsAt(time.Minute, "cloud_quota since 0s")
}

package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// An outageTest gets a new cluster, and a function that cuts its dispatcher off for a while.
type outageTest func(t *testing.T, c *cluster, cutOff func(time.Duration))

// inEachOutage runs a test for each way in which a dispatcher that keeps running can be cut off.
func inEachOutage(t *testing.T, test outageTest, options ...option) {
	commitsFail := false
	outages := map[string]func(*cluster, time.Duration){
		"database away": (*cluster).LoseDatabase,
		"not leading":   (*cluster).LoseLease,
		"frozen":        (*cluster).Freeze,
		"commits fail": func(c *cluster, d time.Duration) {
			commitsFail = true
			// Each failure reloads the state from SQLite, so the loop is away for most of the time.
			for end := c.Now().Add(d); c.Now().Before(end); {
				c.Submit(work(1, 1, time.Second))
				c.RunFor(100 * time.Millisecond)
				c.LoseDatabase(d / 10)
			}
			commitsFail = false
		},
	}
	failCommits := func(o *sim.Options) {
		o.FailCommit = func() (fails, storedAnyway bool) { return commitsFail, false }
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oneType, append(options, failCommits)...)
			test(t, c, func(d time.Duration) { outage(c, d) })
		})
	}
}

func neverStalling(t *testing.T) option {
	return observingSteps(func(out *model.Output) {
		for _, stall := range out.Changes.Stalled {
			t.Errorf("stalled: %+v", stall)
		}
	})
}

// The outage is longer than pool.lost_timeout, pool.boot_timeout and stall_after.
func TestAnOutageOfTheDispatcherIsNotHeldAgainstItsNodes(t *testing.T) {
	inEachOutage(t, func(t *testing.T, c *cluster, cutOff func(time.Duration)) {
		c.submit(work(4, 4, time.Hour))
		c.await(4, container.Running, 2*bootTime)
		c.submit(work(1, 4, time.Hour, ofKind("later")))
		c.RunFor(bootTime / 2)
		equal(t, "booting nodes", c.nodeCount(worker.Booting), 1)

		cutOff(25 * time.Minute)
		c.await(5, container.Running, 5*time.Second)
		c.RunFor(20 * time.Minute)
		equal(t, "terminations", c.terminateCalls(), 0)
		equal(t, "machines", c.machineCount(), 5)
		equal(t, "starts", len(c.Runs), 5)
		equal(t, "backoffs", len(c.Inspect().Backoffs), 0)
		equal(t, "warnings", len(c.Summary().Warnings), 0)
		if longest := slices.Max(c.Learned().BootTimes); longest > 2*bootTime {
			t.Errorf("berth has learned that a boot takes %s", longest)
		}
	}, neverStalling(t))
}

func TestAnOutageDuringAPullIsNoStall(t *testing.T) {
	slowPull := func(o *sim.Options) {
		o.Pull = func(fake.Machine, string) sim.PullOutcome { return sim.PullOutcome{Takes: 6 * time.Minute} }
	}
	inEachOutage(t, func(_ *testing.T, c *cluster, cutOff func(time.Duration)) {
		request := work(1, 1, time.Hour)
		request.Image = "large"
		c.submit(request)
		c.RunFor(bootTime + 10*time.Second)
		c.expect(1, container.Locked, container.Starting)

		cutOff(5 * time.Minute)
		c.await(1, container.Running, 2*time.Minute)
	}, slowPull, neverStalling(t))
}

// An agent that nobody has accepted for half an hour shuts its machine down.
func TestANodeThatGivesUpDuringAnOutageCausesNoBackoff(t *testing.T) {
	inEachOutage(t, func(t *testing.T, c *cluster, cutOff func(time.Duration)) {
		c.submit(work(1, 1, time.Hour))
		c.RunFor(bootTime / 2)
		c.At(c.Now().Add(30*time.Minute), func() { c.Kill("fake-000001") })
		cutOff(31 * time.Minute)

		c.RunUntil(5*time.Minute, func() bool { return c.machineCount() == 2 })
		equal(t, "backoffs", len(c.Inspect().Backoffs), 0)
		c.await(1, container.Running, 2*bootTime)
		equal(t, "warnings", len(c.Summary().Warnings), 0)
	}, neverStalling(t))
}

// No time between two outages is as long as either timeout.
func TestDeadNodesAreFoundAlthoughOutagesKeepComing(t *testing.T) {
	const between = 42 * time.Second // of which 40 count
	inEachOutage(t, func(t *testing.T, c *cluster, cutOff func(time.Duration)) {
		c.submit(work(2, 4, 24*time.Hour))
		c.await(2, container.Running, 2*bootTime)
		c.RunFor(time.Second)
		c.submit(work(1, 4, 24*time.Hour, ofKind("later")))
		c.CutOff("fake-000001", never)

		// roundsUntilTerminated flaps until a machine has been told to terminate.
		rounds := 0
		roundsUntilTerminated := func(machine int) int {
			for rounds < 30 && !wasTerminated(c.Cloud.Machines()[machine]) {
				c.RunFor(between)
				cutOff(time.Minute)
				rounds++
			}
			return rounds
		}
		equal(t, "rounds until 2 minutes of silence", roundsUntilTerminated(0), 3)
		equal(t, "rounds until 10 minutes of booting", roundsUntilTerminated(2), 15)
		equal(t, "the healthy node was terminated", wasTerminated(c.Cloud.Machines()[1]), false)
	}, machinesNeverBoot("fake-000003"))
}

func TestMomentsTooShortToReconnectInDoNotAddUp(t *testing.T) {
	c := newCluster(t, oneType+"pool: {lost_timeout: 5s}")
	c.submit(work(1, 1, time.Hour))
	c.await(1, container.Running, 2*bootTime)

	// The agent tries once a second, and always just misses.
	c.CutOff(c.Runs[0].Machine, 40*time.Second)
	for range 20 {
		c.Freeze(1100 * time.Millisecond)
		c.RunFor(900 * time.Millisecond)
	}
	c.RunFor(time.Minute)
	equal(t, "terminations", c.terminateCalls(), 0)
}

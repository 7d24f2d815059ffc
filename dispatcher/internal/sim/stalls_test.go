package sim_test

// Each of these tests is a way in which an autoscaler can stall or leak. docs/testing.md lists them.

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

func TestOneContainerThatCannotBeProvidedForHoldsUpNoOther(t *testing.T) {
	unsupported := &cloud.Error{Class: cloud.Misconfigured, Code: "Unsupported"}
	c := newCluster(t, twoTypes, refusingLaunches(unsupported, ofType("c8")))
	c.submit(work(1, 8, time.Hour, priority(9)))
	c.submit(work(10, 2, time.Hour))
	c.await(10, container.Running, bootTime+5*time.Second)
	c.expect(1, container.Locked, container.CloudError, "Unsupported")
}

// execSQL changes the SQLite database behind the store's back.
func (c *cluster) execSQL(statement string) {
	c.t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(c.dir, "berth.db"))
	must(c.t, err)
	_, err = db.ExecContext(c.t.Context(), statement)
	must(c.t, errors.Join(err, db.Close()))
}

func (c *cluster) wasQuarantined(node container.NodeID) bool {
	return slices.ContainsFunc(c.decisions, func(d model.Decision) bool {
		return d.Node == node && d.Reason == string(container.Quarantined)
	})
}

func TestARowThatIsDamagedAtStartUpIsQuarantined(t *testing.T) {
	quarantinedAfter := map[string][]container.NodeID{
		`nodes SET offering = '{' WHERE id = 1`: {1},
		`nodes SET size = '{' WHERE id = 1`:     {1},
		`nodes SET size = '{' WHERE id = 2`:     {2},
		`nodes SET offering = '{' WHERE id = 3`: {3},
		`nodes SET offering = '{' WHERE id = 4`: {4},
		`launches SET request = '{'`:            {3, 4},
		`type_sizes SET reported = '{'`:         nil,
	}
	for damage, quarantined := range quarantinedAfter {
		t.Run(damage, func(t *testing.T) {
			// Each node has a launch of its own. At the crash, node 1 is busy,
			// node 2 is about to be idle, node 3 is booting and node 4 is launching.
			c := newCluster(t, oneType)
			for _, duration := range []time.Duration{time.Hour, 30 * time.Second, time.Minute, time.Minute} {
				c.RunUntil(2*bootTime, func() bool { return len(c.Runs) >= min(2, c.launchCalls()) })
				c.RunFor(time.Second)
				c.submit(work(1, 4, duration))
			}
			c.Crash()
			c.RunFor(40 * time.Second)
			c.execSQL("UPDATE " + damage)
			c.Start()
			c.awaitEmpty(2 * time.Hour)

			equal(t, "complete", c.count(container.Complete), 4)
			equal(t, "starts", len(c.Runs), 4)
			for node := container.NodeID(1); node <= 4; node++ {
				equal(t, fmt.Sprint(node, " was quarantined"), c.wasQuarantined(node), slices.Contains(quarantined, node))
			}
		})
	}
}

func TestLaunchesGoOnThroughHoursOfFailedListingsOrTerminations(t *testing.T) {
	for _, op := range []cloud.Op{cloud.OpList, cloud.OpTerminate} {
		t.Run(string(op), func(t *testing.T) {
			c := newCluster(t, oneType+"cloud: {max_ops_per_second: 1}", failingAlways(op, unauthorized()))
			for hour := 1; hour <= 3; hour++ {
				c.submit(work(1, 4, time.Second))
				c.await(hour, container.Complete, bootTime+10*time.Second)
				c.RunFor(time.Hour)
			}
			equal(t, "machines", c.machineCount(), 3)
		})
	}
}

func TestALaunchThatHangsHoldsUpNoOtherAndHasADeadline(t *testing.T) {
	// Neither a listing nor an agent tells berth what became of the launch.
	c := newCluster(t, twoTypes+"cloud: {call_timeout: 5m}",
		refusingLaunches(context.DeadlineExceeded, ofType("c8")),
		withListDelay(never),
		typeNeverBoots("c8"))
	c.submit(work(1, 8, time.Hour))
	c.RunFor(time.Second)
	c.submit(work(1, 2, time.Hour))
	c.await(1, container.Running, bootTime+time.Second)
	c.expect(1, container.Locked, container.Launching)

	c.RunFor(5 * time.Minute)
	failures := c.decided(model.ActionLaunchFailed)
	equal(t, "failed launches", len(failures), 1)
	equal(t, "the cause", failures[0].Reason, string(container.CloudError))
}

func TestALaunchThatNeverDeliversGivesWayToAnotherOffering(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {boot_timeout: 2m}", typeNeverBoots("c2"))
	c.submit(work(1, 2, time.Hour))
	c.await(1, container.Running, 2*time.Minute+bootTime+5*time.Second)
	first := c.Cloud.Machines()[0]
	equal(t, "the first choice", first.Request.Offering.Type, "c2")
	equal(t, "it was terminated", wasTerminated(first), true)
}

// Each priority is a class of its own. If every class counted on the two idle nodes, none would launch.
func TestFreeCapacityIsCountedOnceAcrossClasses(t *testing.T) {
	c := newCluster(t, oneType)
	c.warmUp(2)
	var requests []container.Request
	for p := range 20 {
		requests = append(requests, work(1, 4, time.Hour, priority(p)))
	}
	c.submit(requests...)
	c.await(2, container.Running, time.Second)
	c.await(20, container.Running, bootTime+time.Second)
	equal(t, "machines", c.machineCount(), 20)
}

func TestFreeCPUsThatAreScatteredDoNotPreventALaunch(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(8, 3, time.Hour)) // Each leaves one CPU of its node free.
	c.await(8, container.Running, 2*bootTime)
	c.submit(work(1, 2, time.Hour))
	c.await(9, container.Running, bootTime+time.Second)
	equal(t, "machines", c.machineCount(), 9)
}

func TestWorkGoesPastAnIdleNodeThatDiedSilently(t *testing.T) {
	tests := map[string]struct {
		submitAfter time.Duration
		attempts    int
	}{
		"berth has noticed the silence":   {submitAfter: time.Second, attempts: 1},
		"berth gives it work before that": {submitAfter: 0, attempts: 2},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oneType+"pool: {lost_timeout: 30s}")
			c.warmUp(1)
			c.CutOff(c.Runs[0].Machine, never)
			c.RunFor(test.submitAfter)
			id := c.submit(work(1, 4, time.Hour)).First
			c.await(1, container.Running, 3*bootTime)
			equal(t, "its machine", c.Runs[1].Machine, "fake-000002")
			equal(t, "attempts", c.container(id).Attempts, test.attempts)
		})
	}
}

func TestAnInstanceThatIsListedLateIsNoFailure(t *testing.T) {
	c := newCluster(t, oneType, withListDelay(20*time.Minute))
	c.submit(work(3, 4, 30*time.Minute))
	c.await(3, container.Complete, 30*time.Minute+bootTime+time.Second)
	equal(t, "machines", c.machineCount(), 3)
	equal(t, "nodes terminated", len(c.decided(model.ActionTerminate)), 0)
}

// In no case may the work be given to a node that is being terminated, which would cost an attempt.
func TestWorkThatArrivesAsTheIdleTimerFiresGetsTheNodeOrANewOne(t *testing.T) {
	machinesByOffset := map[time.Duration]int{-time.Millisecond: 1, -time.Nanosecond: 1, 0: 2, time.Millisecond: 2}
	for offset, machines := range machinesByOffset {
		t.Run(fmt.Sprint(offset), func(t *testing.T) {
			c := newCluster(t, oneType+"pool: {idle_timeout: 1m}")
			c.warmUp(1)
			c.RunFor(time.Minute + offset)
			id := c.submit(work(1, 4, time.Minute)).First
			c.await(2, container.Complete, 3*bootTime)
			equal(t, "attempts", c.container(id).Attempts, 1)
			equal(t, "machines", c.machineCount(), machines)
		})
	}
}

func TestFiveHundredNodesComeFromAnEmptyBucketThatAnotherTenantShares(t *testing.T) {
	account := cloud.NewLimiter(config.DefaultEC2().Cloud)
	c := newCluster(t, onEC2+"pool: {max_nodes: 500}", withOfferings(onDemandC4("a", 0.2)), withCloudLimits(account))
	_, instancesLeft := account.Room(c.Now(), cloud.OpLaunch)
	equal(t, "the other tenant empties the bucket", account.Take(c.Now(), cloud.OpLaunch, instancesLeft), true)

	c.submit(work(500, 4, time.Hour))
	// The bucket gains two instances a second, and the other tenant takes a quarter of them.
	for range 600 {
		c.RunFor(2 * time.Second)
		account.Take(c.Now(), cloud.OpLaunch, 1)
	}
	equal(t, "busy nodes", c.nodeCount(worker.Busy), 500)
	equal(t, "machines", c.machineCount(), 500)
	if n := c.throttledCalls(); n == 0 || n > 100 {
		t.Errorf("%d calls were throttled; want some, but far fewer than one a second", n)
	}
}

package sim_test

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
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const never = 1000 * time.Hour

// warm leaves so many idle nodes of four CPUs.
func (c *cluster) warm(nodes int) {
	c.t.Helper()
	c.submit(work(nodes, 4, time.Second))
	c.await(nodes, container.Complete, 2*bootTime)
}

func TestOneContainerThatCannotBeProvidedForHoldsUpNoOther(t *testing.T) {
	c := newCluster(t, twoTypes, refusing(&cloud.Error{Class: cloud.Misconfigured, Code: "Unsupported"},
		func(o cloud.Offering) bool { return o.Type == "c8" }))
	first := work(1, 8, time.Hour)
	first.Priority = 9
	c.submit(first)
	c.submit(work(10, 2, time.Hour))
	c.await(10, container.Running, bootTime+5*time.Second)
	c.expect(1, container.Locked, container.CloudError, "Unsupported")
}

func TestARowThatIsDamagedAtStartUpIsSetAside(t *testing.T) {
	// Nodes 1 to 4 are busy, about to be idle, booting and launching, each from a launch of its own.
	for damage, setAside := range map[string][]container.NodeID{
		`nodes SET offering = '{' WHERE id = 1`: {1},
		`nodes SET size = '{' WHERE id = 1`:     {1},
		`nodes SET size = '{' WHERE id = 2`:     {2},
		`nodes SET offering = '{' WHERE id = 3`: {3},
		`nodes SET offering = '{' WHERE id = 4`: {4},
		`launches SET request = '{'`:            {3, 4},
		`type_sizes SET reported = '{'`:         nil,
	} {
		t.Run(damage, func(t *testing.T) {
			c := newCluster(t, oneType)
			for _, length := range []time.Duration{time.Hour, 30 * time.Second, time.Minute, time.Minute} {
				c.RunUntil(2*bootTime, func() bool { return len(c.Runs) >= min(2, c.launches()) })
				c.RunFor(time.Second)
				c.submit(work(1, 4, length))
			}
			c.Crash()
			c.RunFor(40 * time.Second)
			database, err := sql.Open("sqlite", filepath.Join(c.dir, "berth.db"))
			must(t, err)
			_, err = database.ExecContext(t.Context(), "UPDATE "+damage)
			must(t, errors.Join(err, database.Close()))
			c.Start()
			c.awaitEmpty(2 * time.Hour)

			equal(t, "complete", c.in(container.Complete), 4)
			equal(t, "starts", len(c.Runs), 4)
			for node := container.NodeID(1); node <= 4; node++ {
				reported := slices.ContainsFunc(c.decisions, func(d model.Decision) bool { return d.Node == node && d.Reason == string(container.SetAside) })
				equal(t, fmt.Sprint(node, " is reported"), reported, slices.Contains(setAside, node))
			}
		})
	}
}

func TestLaunchesGoOnThroughHoursOfFailedListingsOrTerminations(t *testing.T) {
	for _, op := range []cloud.Op{cloud.OpList, cloud.OpTerminate} {
		t.Run(string(op), func(t *testing.T) {
			c := newCluster(t, oneType+"cloud: {max_ops_per_second: 1}", faults(func(call fake.Call) error {
				if call.Op == op {
					return &cloud.Error{Class: cloud.Misconfigured, Code: "UnauthorizedOperation"}
				}
				return nil
			}))
			for hour := range 3 {
				c.submit(work(1, 4, time.Second))
				c.await(hour+1, container.Complete, bootTime+10*time.Second)
				c.RunFor(time.Hour)
			}
			equal(t, "machines", len(c.Cloud.Machines()), 3)
		})
	}
}

func TestALaunchThatHangsHoldsUpNoOtherAndHasADeadline(t *testing.T) {
	c := newCluster(t, twoTypes+"cloud: {call_timeout: 5m}", func(o *sim.Options) {
		o.Cloud.ListDelay = never
		o.BootTime = bootingOnly("c2")
		o.Cloud.Fault = func(call fake.Call) error {
			if call.Offering.Type == "c8" {
				return context.DeadlineExceeded
			}
			return nil
		}
	})
	c.submit(work(1, 8, time.Hour))
	c.RunFor(time.Second)
	c.submit(work(1, 2, time.Hour))
	c.await(1, container.Running, bootTime+time.Second)
	c.expect(1, container.Locked, container.Launching)
	c.RunFor(5 * time.Minute)
	equal(t, "launches given up", len(c.decided("launch_failed")), 1)
	equal(t, "the cause", c.decided("launch_failed")[0].Reason, string(container.CloudError))
}

func bootingOnly(instanceType string) func(fake.Machine) time.Duration {
	return func(m fake.Machine) time.Duration {
		if m.Request.Offering.Type == instanceType {
			return bootTime
		}
		return never
	}
}

func TestALaunchThatNeverDeliversGivesWayToAnotherOffering(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {boot_timeout: 2m}", func(o *sim.Options) { o.BootTime = bootingOnly("c8") })
	c.submit(work(1, 2, time.Hour))
	c.await(1, container.Running, 2*time.Minute+bootTime+5*time.Second)
	machines := c.Cloud.Machines()
	equal(t, "the first choice", machines[0].Request.Offering.Type, "c2")
	equal(t, "it is ended", machines[0].Ends.IsZero(), false)
}

func TestFreeCapacityIsCountedOnceAcrossClasses(t *testing.T) {
	c := newCluster(t, oneType)
	c.warm(2)
	var classes []container.Request
	for priority := range 20 {
		r := work(1, 4, time.Hour)
		r.Priority = priority
		classes = append(classes, r)
	}
	must(t, c.Submit(classes...).Err)
	c.await(2, container.Running, time.Second)
	c.await(20, container.Running, bootTime+time.Second)
	equal(t, "machines", len(c.Cloud.Machines()), 20)
}

func TestFreeCPUsThatAreScatteredDoNotPreventALaunch(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(8, 3, time.Hour)) // each leaves one CPU of its node
	c.await(8, container.Running, 2*bootTime)
	c.submit(work(1, 2, time.Hour))
	c.await(9, container.Running, bootTime+time.Second)
	equal(t, "machines", len(c.Cloud.Machines()), 9)
}

func TestWorkGoesPastAnIdleNodeThatDiedSilently(t *testing.T) {
	for name, test := range map[string]struct {
		noticing time.Duration
		attempts int
	}{
		"its silence is known":     {time.Second, 1},
		"it is given work unaware": {0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oneType+"pool: {lost_timeout: 30s}")
			c.warm(1)
			c.CutOff(c.Runs[0].Machine, never)
			c.RunFor(test.noticing)
			id := c.submit(work(1, 4, time.Hour)).First
			c.await(1, container.Running, 3*bootTime)
			equal(t, "its machine", c.Runs[1].Machine, "fake-000002")
			equal(t, "attempts", c.container(id).Attempts, test.attempts)
		})
	}
}

func TestAnInstanceThatIsListedLateIsNoFailure(t *testing.T) {
	c := newCluster(t, oneType, func(o *sim.Options) { o.Cloud.ListDelay = 20 * time.Minute })
	c.submit(work(3, 4, 30*time.Minute))
	c.await(3, container.Complete, 30*time.Minute+bootTime+time.Second)
	equal(t, "machines", len(c.Cloud.Machines()), 3)
	equal(t, "nodes ended", len(c.decided("terminate")), 0)
}

func TestWorkThatArrivesAsTheIdleTimerFiresGetsTheNodeOrANewOne(t *testing.T) {
	for offset, machines := range map[time.Duration]int{-time.Millisecond: 1, -time.Nanosecond: 1, 0: 2, time.Millisecond: 2} {
		t.Run(fmt.Sprint(offset), func(t *testing.T) {
			c := newCluster(t, oneType+"pool: {idle_timeout: 1m}")
			c.warm(1)
			c.RunFor(time.Minute + offset)
			id := c.submit(work(1, 4, time.Minute)).First
			c.await(2, container.Complete, 3*bootTime)
			equal(t, "attempts", c.container(id).Attempts, 1)
			equal(t, "machines", len(c.Cloud.Machines()), machines)
		})
	}
}

func TestFiveHundredNodesComeFromAnEmptyBucketThatAnotherTenantShares(t *testing.T) {
	account := cloud.NewLimiter(config.DefaultEC2().Cloud)
	c := newCluster(t, onEC2+"pool: {max_nodes: 500}", selling(c4("a", 0.2, false)), func(o *sim.Options) { o.Cloud.Limits = account })
	_, all := account.Room(c.Now(), cloud.OpLaunch)
	equal(t, "the tenant empties the bucket", account.Take(c.Now(), cloud.OpLaunch, all), true)
	c.submit(work(500, 4, time.Hour))
	// The bucket gains two instances a second, and the tenant takes a quarter of them.
	for range 600 {
		c.RunFor(2 * time.Second)
		account.Take(c.Now(), cloud.OpLaunch, 1)
	}
	equal(t, "busy nodes", c.nodes(worker.Busy), 500)
	equal(t, "machines", len(c.Cloud.Machines()), 500)
	if n := c.throttles(); n == 0 || n > 100 {
		t.Errorf("%d calls were throttled; want some, and far fewer than one a second", n)
	}
}

func TestFailedBootsThatFillThePoolAreOneStall(t *testing.T) {
	stalled, recovered := 0, 0
	c := newCluster(t, twoTypes+"pool: {max_nodes: 2, boot_timeout: 2m}", func(o *sim.Options) {
		o.BootTime = func(fake.Machine) time.Duration { return never }
		o.AfterStep = func(out *model.Output) error {
			stalled, recovered = stalled+len(out.Changes.Stalled), recovered+len(out.Changes.Recovered)
			return nil
		}
	})
	c.submit(work(5, 4, time.Minute))
	c.RunFor(2 * time.Hour)
	equal(t, "stalls begun", stalled, 1)
	equal(t, "stalls ended", recovered, 0)
}

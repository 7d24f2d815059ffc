package sim_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

func quota(cpus container.CPUs) func(*sim.Options) {
	return func(o *sim.Options) { o.Cloud.Quota = cpus * container.CPU }
}

func soldOut() error {
	return &cloud.Error{Class: cloud.NoCapacity, Code: "InsufficientInstanceCapacity", Message: "none left"}
}

func TestAQuotaIsFilledAndThenWaitedOut(t *testing.T) {
	c := newCluster(t, oneType, quota(40))
	c.submit(work(40, 4, 24*time.Hour))
	c.await(10, container.Running, bootTime+10*time.Second)
	c.RunFor(10 * time.Minute)
	c.expect(40, container.Locked, container.CloudQuota, "VcpuLimitExceeded", "next try at")
	equal(t, "stalls while the pool is at work", len(c.Summary().Stalls), 0)
	c.Cloud.SetQuota(1000 * container.CPU)
	c.await(40, container.Running, 3*time.Minute)
}

func TestIdleNodesThatHoldTheQuotaEndAtOnceInOneCall(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {idle_timeout: 1h}", quota(16))
	c.submit(work(8, 2, time.Second))
	c.await(8, container.Complete, 2*bootTime)
	c.submit(work(2, 8, time.Hour))
	c.await(2, container.Running, 2*bootTime)
	equal(t, "terminate calls", len(c.Cloud.Calls(cloud.OpTerminate)), 1)
}

func TestTheFallbackIsReachedPastManySoldOutFavourites(t *testing.T) {
	settings := "cloud: {max_ops_per_second: 1}\ninstance_types:\n"
	for i := range 100 { // trying them all takes longer than the longest bar
		settings += fmt.Sprintf("  - {name: t%d, arch: amd64, cpus: 2, memory: 4GiB, price: %g}\n", i, 0.1+float64(i)/1000)
	}
	c := newCluster(t, settings, faults(func(call fake.Call) error {
		if call.Op == cloud.OpLaunch && call.Offering.Type != "t99" {
			return soldOut()
		}
		return nil
	}))
	c.submit(work(1, 2, time.Hour))
	c.await(1, container.Running, 110*time.Second+bootTime)
	equal(t, "launch calls", c.launches(), 100)
}

func TestSmallWorkRunsBehindLargeWorkThatIsSoldOut(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 10}", faults(func(call fake.Call) error {
		if call.Offering.Type == "c8" {
			return soldOut()
		}
		return nil
	}))
	c.submit(work(5000, 8, time.Hour))
	c.submit(work(1, 1, time.Hour))
	c.await(1, container.Running, bootTime+5*time.Second)
	c.expect(5, container.Locked, container.CloudCapacity, "InsufficientInstanceCapacity")
	c.expect(5000, container.Queued, container.MaxNodes)
}

func TestLaunchesThatFailAreProbedAndHealUnaided(t *testing.T) {
	failing := true
	c := newCluster(t, oneType, faults(func(call fake.Call) error {
		if failing && call.Op == cloud.OpLaunch {
			return &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll, Code: "AuthFailure"}
		}
		return nil
	}))
	c.submit(work(20, 4, time.Hour))
	c.RunFor(10 * time.Minute)
	c.expect(20, container.Locked, container.CloudError, "AuthFailure")
	equal(t, "stall", c.Summary().Stalls[0].Code, container.CloudError)
	if calls := c.Cloud.Calls(cloud.OpLaunch); len(calls) < 10 || len(calls) > 25 || calls[len(calls)-1].Count != 1 {
		t.Errorf("%d launch calls in ten minutes; want probes of one instance, about a minute apart", len(calls))
	}
	failing = false
	c.await(20, container.Running, bootTime+65*time.Second)
	equal(t, "stalls", len(c.Summary().Stalls), 0)
}

func TestALaunchWhoseReplyIsLostIsNotDoubled(t *testing.T) {
	for name, fault := range map[string]error{"a broken connection": fmt.Errorf("connection reset"), "a hang": context.DeadlineExceeded} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oneType, faults(func(call fake.Call) error {
				if call.Op == cloud.OpLaunch {
					return fault
				}
				return nil
			}))
			c.submit(work(3, 4, time.Minute))
			c.awaitEmpty(time.Hour)
			equal(t, "machines", len(c.Cloud.Machines()), 3)
			equal(t, "adopted", len(c.decided("adopt")), 3)
		})
	}
}

func TestNodesThatNeverReportCostLittleAndAnotherTypeIsTried(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {boot_timeout: 2m}", func(o *sim.Options) {
		o.BootTime = func(m fake.Machine) time.Duration {
			if m.Request.Offering.Type == "c8" {
				return 1000 * time.Hour
			}
			return bootTime
		}
	})
	c.submit(work(10, 8, time.Hour))
	c.RunFor(time.Hour)
	c.expect(10, container.Locked, container.BootFailing, "pool.boot_timeout")
	if n := len(c.Cloud.Machines()); n > 10+30 {
		t.Errorf("%d machines in an hour; want one at a time after the first ten", n)
	}
	c.submit(work(8, 2, time.Minute))
	c.await(8, container.Complete, 10*time.Minute)
}

func TestTheRateAdaptsToAStricterCloud(t *testing.T) {
	strict := config.Default().Cloud
	strict.RateLimits.Launch = config.Bucket{Rate: 0.2, Burst: 1}
	c := newCluster(t, oneType, func(o *sim.Options) { o.Cloud.Limits = cloud.NewLimiter(strict) })
	throttled := false
	for range 60 {
		c.submit(work(1, 4, time.Hour))
		c.RunFor(time.Second)
		throttled = throttled || c.Summary().Reasons[container.CloudThrottled] > 0
	}
	c.await(60, container.Running, 2*bootTime)
	if !throttled || c.launches() > 45 {
		t.Errorf("the reason was cloud_throttled: %t; %d launch calls where the cloud allows 13", throttled, c.launches())
	}
}

func TestNoOperationStarvesUnderASharedBudget(t *testing.T) {
	c := newCluster(t, twoTypes+"cloud: {max_ops_per_second: 0.2}\npool: {idle_timeout: 10s, max_nodes: 1000}")
	c.submit(work(1, 2, time.Second))
	c.await(1, container.Complete, 2*bootTime)
	for range 120 { // from now on a launch is always wanted
		c.submit(work(1, 8, time.Hour))
		c.RunFor(time.Second)
	}
	equal(t, "nodes ended and seen gone", len(c.decided("gone")), 1)
}

func TestAQuotaThatIsTooSmallForOneTypeStillHoldsAnother(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 10}", quota(6))
	c.submit(work(1, 8, time.Hour))
	c.submit(work(100, 1, time.Hour))
	c.await(6, container.Running, 2*bootTime)
	c.RunFor(30 * time.Minute)
	equal(t, "machines", len(c.Cloud.Machines()), 3)
}

func TestLaunchesGoOnWhileListingFails(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 2}", faults(func(call fake.Call) error {
		if call.Op == cloud.OpList {
			return &cloud.Error{Class: cloud.Misconfigured, Code: "UnauthorizedOperation"}
		}
		return nil
	}))
	for burst := range 3 {
		c.submit(work(2, 4, time.Second))
		c.await(2*burst+2, container.Complete, 2*bootTime)
		c.RunFor(10 * time.Minute)
	}
}

func TestARepeatThatIsThrottledLeavesTheLaunchOpen(t *testing.T) {
	launches := 0
	c := newCluster(t, oneType, faults(func(call fake.Call) error {
		if call.Op == cloud.OpLaunch {
			if launches++; launches == 2 {
				return &cloud.Error{Class: cloud.Throttled}
			}
		}
		return nil
	}))
	c.submit(work(5, 4, time.Minute))
	c.Crash()
	c.Start()
	c.awaitEmpty(time.Hour)
	equal(t, "machines", len(c.Cloud.Machines()), 5)
}

func neverBoots(machines ...string) func(*sim.Options) {
	return func(o *sim.Options) {
		o.BootTime = func(m fake.Machine) time.Duration {
			if slices.Contains(machines, m.ID) {
				return 1000 * time.Hour
			}
			return bootTime
		}
	}
}

func TestAStragglerBarsNothing(t *testing.T) {
	c := newCluster(t, oneType, neverBoots("fake-000001"))
	c.submit(work(20, 4, time.Second))
	c.RunFor(15 * time.Minute)
	c.submit(work(50, 4, time.Hour))
	c.await(50, container.Running, bootTime+time.Second)
}

func TestAProbeThatIsHeldDoesNotBarItsTypeForEver(t *testing.T) {
	c := newCluster(t, oneType+"pool: {boot_timeout: 2m}", neverBoots("fake-000001", "fake-000002"))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(3 * time.Minute)
	must(t, c.Do(model.NodeCommand{Node: 2, Verb: model.HoldNode}).Err)
	c.await(1, container.Running, 10*time.Minute)
}

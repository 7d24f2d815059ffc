package sim_test

// These tests cover a cloud that refuses, throttles, or launches machines that never boot.

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestAQuotaIsFilledAndThenWaitedOut(t *testing.T) {
	c := newCluster(t, oneType, withQuota(40))
	c.submit(work(40, 4, 24*time.Hour))
	c.await(10, container.Running, bootTime+10*time.Second)
	c.RunFor(10 * time.Minute)
	c.expect(40, container.Locked, container.CloudQuota, "VcpuLimitExceeded")
	equal(t, "stalls while the pool is working", len(c.Summary().Stalls), 0)

	c.Cloud.SetQuota(1000 * container.CPU)
	c.await(40, container.Running, 3*time.Minute)
}

func TestIdleNodesThatHoldTheQuotaEndAtOnceInOneCall(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {idle_timeout: 1h}", withQuota(16))
	c.submit(work(8, 2, time.Second))
	c.await(8, container.Complete, 2*bootTime)
	c.submit(work(2, 8, time.Hour))
	c.await(2, container.Running, 2*bootTime)
	equal(t, "terminate calls", c.terminateCalls(), 1)
}

// Trying 100 types at one call a second takes longer than the maximum backoff.
// If berth went back to each cheap type as its backoff expired, it would never reach the last.
func TestTheFallbackIsReachedPastManySoldOutFavourites(t *testing.T) {
	settings := "cloud: {max_ops_per_second: 1}\ninstance_types:\n"
	for i := range 100 {
		price := 0.1 + float64(i)/1000
		settings += fmt.Sprintf("  - {name: t%d, arch: amd64, cpus: 2, memory: 4GiB, price: %g}\n", i, price)
	}
	allButTheLast := func(o cloud.Offering) bool { return o.Type != "t99" }
	c := newCluster(t, settings, refusingLaunches(soldOut(), allButTheLast))
	c.submit(work(1, 2, time.Hour))
	c.await(1, container.Running, 110*time.Second+bootTime)
	equal(t, "launch calls", c.launchCalls(), 100)
}

func TestSmallWorkRunsBehindLargeWorkThatIsSoldOut(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 10}", refusingLaunches(soldOut(), ofType("c8")))
	c.submit(work(5000, 8, time.Hour))
	c.submit(work(1, 1, time.Hour))
	c.await(1, container.Running, bootTime+5*time.Second)
	c.expect(5, container.Locked, container.CloudCapacity, "InsufficientInstanceCapacity")
	c.expect(5000, container.Locked, container.CloudCapacity, "InsufficientInstanceCapacity")
}

func TestLaunchesThatFailAreProbedAndHealUnaided(t *testing.T) {
	badCredentials := &outage{op: cloud.OpLaunch, err: authFailure()}
	c := newCluster(t, oneType, withOutage(badCredentials))
	c.submit(work(20, 4, time.Hour))
	c.RunFor(10 * time.Minute)
	c.expect(20, container.Locked, container.CloudError, "AuthFailure")
	equal(t, "stall", c.Summary().Stalls[0].Code, container.CloudError)
	calls := c.Cloud.Calls(cloud.OpLaunch)
	if len(calls) < 10 || len(calls) > 25 {
		t.Fatalf("%d launch calls in ten minutes; want probes about a minute apart", len(calls))
	}
	equal(t, "instances in the last probe", calls[len(calls)-1].Count, 1)

	badCredentials.over = true
	c.await(20, container.Running, bootTime+65*time.Second)
	equal(t, "stalls", len(c.Summary().Stalls), 0)
}

// With these errors the launch takes effect, but berth cannot know that.
func TestALaunchWhoseReplyIsLostIsNotDoubled(t *testing.T) {
	faults := map[string]error{
		"a broken connection": errors.New("connection reset"),
		"a hang":              context.DeadlineExceeded,
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oneType, failingAlways(cloud.OpLaunch, fault))
			c.submit(work(3, 4, time.Minute))
			c.awaitEmpty(time.Hour)
			equal(t, "machines", c.machineCount(), 3)
			equal(t, "adopted", len(c.decided(model.ActionAdopt)), 3)
		})
	}
}

func TestNodesThatNeverReportCostLittleAndAnotherTypeIsTried(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {boot_timeout: 2m}", typeNeverBoots("c8"))
	c.submit(work(10, 8, time.Hour))
	c.RunFor(time.Hour)
	c.expect(10, container.Locked, container.BootFailing, "pool.boot_timeout")
	if n := c.machineCount(); n > 10+30 {
		t.Errorf("%d machines in an hour; want one at a time after the first ten", n)
	}

	c.submit(work(8, 2, time.Minute))
	c.await(8, container.Complete, 10*time.Minute)
}

func TestTheRateAdaptsToAStricterCloud(t *testing.T) {
	strict := config.Default().Cloud
	strict.RateLimits.Launch = config.Bucket{Rate: 0.2, Burst: 1}
	c := newCluster(t, oneType, withCloudLimits(cloud.NewLimiter(strict)))
	reportedThrottling := false
	for range 60 {
		c.submit(work(1, 4, time.Hour))
		c.RunFor(time.Second)
		if c.Summary().Reasons[container.CloudThrottled] > 0 {
			reportedThrottling = true
		}
	}
	c.await(60, container.Running, 2*bootTime)
	equal(t, "some container waited with cloud_throttled", reportedThrottling, true)
	if c.launchCalls() > 45 {
		t.Errorf("%d launch calls, where the cloud allows 13", c.launchCalls())
	}
}

func TestNoOperationStarvesUnderASharedBudget(t *testing.T) {
	c := newCluster(t, twoTypes+"cloud: {max_ops_per_second: 0.2}\npool: {idle_timeout: 10s, max_nodes: 1000}")
	c.submit(work(1, 2, time.Second))
	c.await(1, container.Complete, 2*bootTime)

	// From now on a launch is always wanted. The idle node still needs one
	// token for its termination, and another for the listing that confirms it.
	for range 120 {
		c.submit(work(1, 8, time.Hour))
		c.RunFor(time.Second)
	}
	equal(t, "nodes confirmed gone", len(c.decided(model.ActionGone)), 1)
}

func TestAQuotaThatIsTooSmallForOneTypeStillHoldsAnother(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 10}", withQuota(6))
	c.submit(work(1, 8, time.Hour))
	c.submit(work(100, 1, time.Hour))
	c.await(6, container.Running, 2*bootTime)
	c.RunFor(30 * time.Minute)
	equal(t, "machines", c.machineCount(), 3)
}

func TestLaunchesGoOnWhileListingFails(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 2}", failingAlways(cloud.OpList, unauthorized()))
	for burst := 1; burst <= 3; burst++ {
		c.submit(work(2, 4, time.Second))
		c.await(2*burst, container.Complete, 2*bootTime)
		c.RunFor(10 * time.Minute)
	}
}

// The crash loses the reply to a launch that succeeded, so the next dispatcher
// repeats the call. If it took a throttled repeat to mean that the launch had
// failed, it would launch five more machines.
func TestAThrottledRetryLeavesTheLaunchOpen(t *testing.T) {
	calls := 0
	secondCall := func(cloud.Offering) bool {
		calls++
		return calls == 2
	}
	c := newCluster(t, oneType, refusingLaunches(&cloud.Error{Class: cloud.Throttled}, secondCall))
	c.submit(work(5, 4, time.Minute))
	c.restart()
	c.awaitEmpty(time.Hour)
	equal(t, "machines", c.machineCount(), 5)
}

func TestOneFailedBootAmongManyGoodOnesCausesNoBackoff(t *testing.T) {
	c := newCluster(t, oneType, machinesNeverBoot("fake-000001"))
	c.submit(work(20, 4, time.Second, ofKind("short")))
	c.RunFor(15 * time.Minute)
	c.submit(work(50, 4, time.Hour))
	c.await(50, container.Running, bootTime+time.Second)
}

// Node 2 is the probe that follows the first failed boot. An operator holds it to look at it.
func TestAProbeThatIsHeldDoesNotBackOffItsTypeForever(t *testing.T) {
	c := newCluster(t, oneType+"pool: {boot_timeout: 2m}", machinesNeverBoot("fake-000001", "fake-000002"))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(3 * time.Minute)
	must(t, c.commandNode(2, model.HoldNode))
	c.await(1, container.Running, 10*time.Minute)
}

package sim_test

// These tests cover what is particular to a cloud like EC2: its rate limits,
// the scopes of its errors, a catalogue that must be looked up, and volumes.

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestAThousandNodesLaunchWithinTenSecondsUnthrottled(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {max_nodes: 1000}", withOfferings(onDemandC4("a", 0.2)))
	began := c.Now()
	c.submit(work(1000, 4, time.Minute))
	if !c.RunUntil(10*time.Second, func() bool { return c.machineCount() == 1000 }) {
		t.Fatalf("only %d nodes after 10s", c.machineCount())
	}
	t.Logf("1,000 nodes after %s, in %d calls", c.Now().Sub(began), c.launchCalls())
	c.awaitEmpty(time.Hour)
	equal(t, "launch calls", c.launchCalls(), 10)
	equal(t, "throttled calls", c.throttledCalls(), 0)
}

// A launch of 100 instances would be throttled every time, however long berth waited.
func TestBatchesShrinkToWhatAnotherTenantLeaves(t *testing.T) {
	shared := config.DefaultEC2().Cloud
	shared.RateLimits.LaunchInstances.Burst = 20
	c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2)), withCloudLimits(cloud.NewLimiter(shared)))
	c.submit(work(100, 4, time.Hour))
	c.await(100, container.Running, 10*time.Minute)
	equal(t, "machines", c.machineCount(), 100)
}

// The cheapest offering is refused. The next launch must skip every offering
// in the error's scope, and take the cheapest that is outside it.
func TestARefusalBacksOffItsScopeAndNoMore(t *testing.T) {
	cheapest := spotC4("a", 0.1)
	otherSubnet := spotC4("a2", 0.11)
	otherZone := spotC4("b", 0.12)
	onDemand := onDemandC4("a", 0.2)
	otherImage := onDemandC4("a", 0.35)
	otherImage.Type = "d4"
	otherImage.Image.ID = "j"
	otherFamily := onDemandC4("a", 0.36)
	otherFamily.Type = "x4"
	otherFamily.Family = "X"

	all := []cloud.Offering{cheapest, otherSubnet, otherZone, onDemand, otherImage}
	oneZone := []cloud.Offering{cheapest, otherSubnet, onDemand, otherImage}
	onDemandOnly := []cloud.Offering{onDemand, otherImage, otherFamily}
	tests := map[string]struct {
		scope     cloud.Scope
		offerings []cloud.Offering // cheapest first
		fallback  cloud.Offering
	}{
		"an offering":                 {cloud.ScopeOffering, all, otherSubnet},
		"a subnet":                    {cloud.ScopeSubnet, all, otherSubnet},
		"a type in a zone and market": {cloud.ScopeTypeInZoneAndMarket, all, otherZone},
		"a type in a zone":            {cloud.ScopeTypeInZone, oneZone, otherImage},
		"a market":                    {cloud.ScopeMarket, all, onDemand},
		"a spot quota":                {cloud.ScopeFamily, all, onDemand},
		"an image":                    {cloud.ScopeImage, all, otherImage},
		"a family":                    {cloud.ScopeFamily, onDemandOnly, otherFamily},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			refusal := &cloud.Error{Class: cloud.Misconfigured, Scope: test.scope}
			isCheapest := func(o cloud.Offering) bool { return o == test.offerings[0] }
			c := newCluster(t, onEC2, withOfferings(test.offerings...), refusingLaunches(refusal, isCheapest))
			c.submit(work(1, 4, time.Hour, onSpot))
			c.await(1, container.Running, bootTime+2*time.Second)
			equal(t, "the fallback", c.Cloud.Machines()[0].Request.Offering, test.fallback)
			equal(t, "launch calls", c.launchCalls(), 2)
		})
	}
}

// The error seems to be about every offering, but a policy forbids only two subnets.
// If each probe tried the cheapest offering again, berth would never find the third.
func TestOneForbiddenOfferingDoesNotBackOffTheOthersForever(t *testing.T) {
	refusal := &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll, Code: "UnauthorizedOperation"}
	c := newCluster(t, onEC2,
		withOfferings(onDemandC4("a", 0.1), onDemandC4("b", 0.2), onDemandC4("c", 0.3)),
		refusingLaunches(refusal, func(o cloud.Offering) bool { return o.Subnet != "c" }))
	c.submit(work(50, 4, time.Hour))
	c.await(50, container.Running, bootTime+15*time.Second)
}

func TestOneDiskThatIsRefusedHoldsUpNoOtherWork(t *testing.T) {
	refusals := map[container.ReasonCode]*cloud.Error{
		container.CloudQuota: {Class: cloud.Quota, Scope: cloud.ScopeAll, Code: "VolumeLimitExceeded"},
		container.CloudError: {Class: cloud.Misconfigured, Code: "InvalidParameterValue"},
	}
	for reason, refusal := range refusals {
		maxVolume := 5000 * container.GiB
		tooLarge := func(o cloud.Offering) bool { return o.Volume.Size > maxVolume }
		c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2)), refusingLaunches(refusal, tooLarge))
		c.RunFor(time.Second)
		c.submit(work(1, 1, time.Hour, diskGiB(8000)))
		c.submit(work(5, 1, time.Hour, diskGiB(500)))
		c.await(5, container.Running, bootTime+5*time.Second)
		c.RunFor(time.Minute)
		c.expect(1, container.Locked, reason, refusal.Code)

		maxVolume *= 2
		c.await(6, container.Running, 3*bootTime)
	}
}

func TestRefusedLaunchesDoNotUseUpTheBucketOfInstances(t *testing.T) {
	calls := 0
	firstFiveCalls := func(cloud.Offering) bool {
		calls++
		return calls <= 5
	}
	c := newCluster(t, onEC2+"pool: {max_nodes: 1000}",
		withOfferings(onDemandC4("a", 0.2)),
		withCloudLimits(nil),
		refusingLaunches(&cloud.Error{Class: cloud.Throttled}, firstFiveCalls))
	c.submit(work(1000, 4, time.Hour))
	c.RunFor(15 * time.Second)
	equal(t, "machines", c.machineCount(), 1000)
}

// EC2 can accept a launch, and then terminate the instance because it cannot create its volume.
func TestALaunchThatFailsAfterSuccessIsClassedLikeARefusal(t *testing.T) {
	c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2), onDemandC4("b", 0.3)))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(time.Second)
	request := c.Cloud.Machines()[0].Request
	c.Do(model.Launched{Request: request, Instances: []cloud.Instance{{
		ID:      "fake-000001",
		State:   cloud.Terminated,
		Tags:    request.Tags,
		Refusal: &cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeAll, Code: "Client.VolumeLimitExceeded"},
	}}})
	c.expect(1, container.Locked, container.CloudQuota, "Client.VolumeLimitExceeded")
}

func TestOneNodeThatKeepsFailingToBootIsAStall(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {boot_timeout: 2m}", withOfferings(onDemandC4("a", 0.2)), withBootTime(never))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(4 * time.Minute)
	stallChanged := func() bool {
		stalls := c.Summary().Stalls
		return len(stalls) != 1 || stalls[0].Code != container.BootFailing
	}
	if c.RunUntil(time.Hour, stallChanged) {
		t.Errorf("want one boot_failing stall for the whole hour; the stalls are %+v", c.Summary().Stalls)
	}
}

func TestAnUnsupportedTypeIsNotProbedEveryMinute(t *testing.T) {
	unsupported := &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeTypeInZone, Lasting: true}
	c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2)), failingAlways(cloud.OpLaunch, unsupported))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(20 * time.Minute)
	equal(t, "launch calls", c.launchCalls(), 2)
}

// EC2 does not document these two behaviours, so berth must work with every combination.
func TestAQuotaIsFilledHoweverEC2CountsIt(t *testing.T) {
	for _, trimToQuota := range []bool{false, true} {
		for _, endingIsFree := range []bool{false, true} {
			c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2)), withQuota(52), func(o *sim.Options) {
				o.Cloud.TrimToQuota = trimToQuota
				o.Cloud.EndingIsFree = endingIsFree
			})
			c.submit(work(40, 4, time.Hour))
			c.await(13, container.Running, bootTime+15*time.Second)
			c.RunFor(time.Minute)
			c.expect(40, container.Locked, container.CloudQuota, "VcpuLimitExceeded")
		}
	}
}

func TestNothingIsLaunchedUntilTheCatalogLookupsSucceed(t *testing.T) {
	catalog := &fakeCatalog{offerings: []cloud.Offering{onDemandC4("a", 0.2)}, err: errors.New("no route to host")}
	c := newCluster(t, onEC2, withCatalog(catalog))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(10 * time.Minute)
	c.expect(1, container.Locked, container.CloudError, "no route to host")
	equal(t, "launch calls", c.launchCalls(), 0)
	equal(t, "decisions about failed lookups", len(c.decided(model.ActionLookupFailed)), 1)
	equal(t, "stalls", len(c.Summary().Stalls), 1)
	if catalog.lookups > 30 {
		t.Errorf("%d lookups in ten minutes, want at most 30", catalog.lookups)
	}

	catalog.err = nil
	c.await(1, container.Running, bootTime+31*time.Second)
}

// Work that fits no offering usually fails after an hour. It must not while a
// type that might hold it is missing from the catalogue.
func TestWorkThatAMissingTypeMayHoldWaitsWhileOtherWorkRuns(t *testing.T) {
	c := newCluster(t, onEC2, withCatalog(&fakeCatalog{
		offerings:   []cloud.Offering{onDemandC4("a", 0.2)},
		unavailable: []cloud.UnavailableType{{Problem: "the price of c8 is not known"}},
	}))
	c.RunFor(time.Second)
	c.submit(work(1, 8, time.Hour))
	c.submit(work(1, 4, 24*time.Hour))
	c.RunFor(2 * time.Hour)
	c.expect(1, container.Locked, container.CloudError, "the price of c8")
	c.expect(2, container.Running, "")
}

func TestVolumesAreSizedForTheWork(t *testing.T) {
	c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2)))
	c.RunFor(time.Second)
	c.submit(work(5, 2, time.Hour, diskGiB(400)))
	c.await(5, container.Running, bootTime+time.Second)
	c.submit(work(2, 4, time.Hour))
	c.await(7, container.Running, bootTime+time.Second)

	var sizes []container.Bytes
	for _, m := range c.Cloud.Machines() {
		sizes = append(sizes, m.Request.Offering.Volume.Size/container.GiB)
	}
	equalSlices(t, "GiB in each volume", sizes, 900, 900, 456, 100, 100)
	if c.Submit(work(1, 1, time.Hour, diskGiB(16*1024))).Err == nil {
		t.Error("a disk that no volume could hold was accepted")
	}
}

func TestVolumesCountAgainstMaxCost(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {max_cost_per_hour: 0.45}", withOfferings(onDemandC4("a", 0.2)))
	c.RunFor(time.Second)
	// One node has the CPUs for all four of these, but a volume for more than two costs too much.
	c.submit(work(4, 1, time.Hour, diskGiB(1000)))
	c.submit(work(1, 1, time.Hour, diskGiB(3000)))
	c.await(2, container.Running, bootTime+time.Second)
	c.RunFor(time.Minute)
	c.expect(3, container.Queued, container.MaxCost)
	c.expect(5, container.Queued, container.MaxCost, "with a volume of 3345GiB", "until that is raised")

	c.submit(work(3, 4, time.Hour))
	c.expect(8, container.Queued, container.MaxCost, "wait for room")
	if cost := c.Summary().CostPerHour; math.Abs(cost-0.4234) > 1e-9 {
		t.Errorf("the pool costs %g an hour, want 0.4234: 0.2 for the instance and the remainder for 2234GiB", cost)
	}
}

func TestAContainerPaysForEachAttemptThroughARestart(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {memory_overhead: 0}", withOfferings(onDemandC4("a", 0.39)))
	c.submit(work(1, 1, time.Hour, memoryGiB(4)))
	c.await(1, container.Running, 2*bootTime)
	c.RunFor(30 * time.Minute)
	c.Kill("fake-000001")
	c.RunFor(30 * time.Minute)
	c.restart()
	c.awaitEmpty(2 * time.Hour)
	if cost := c.container(1).Cost; math.Abs(cost-0.15) > 0.0001 {
		t.Errorf("an hour and a half on a quarter of a node at 0.4 an hour cost %g, want 0.15", cost)
	}
}

func TestAStoppedInstanceIsTerminated(t *testing.T) {
	c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2)))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(10 * time.Second)
	c.Cloud.Stop("fake-000001")
	c.RunFor(15 * time.Second)
	equal(t, "terminate calls", c.terminateCalls(), 1)
}

// The same burst is played again and again, with the crash one step later each
// time. Listings lag so far behind that they cannot help the next dispatcher.
func TestACrashAtAnyStepOfBatchedLaunchesAndTerminationsLeavesNoDuplicateAndNoLeak(t *testing.T) {
	const settings = "cloud: {driver: ec2, max_launch_batch: 1, ec2: {image_id: i}}\npool: {idle_timeout: 1s}\n" + oneType
	for crashAt := 1; ; crashAt++ {
		steps := 0
		countStepsThatTouchNodes := func(out *model.Output) {
			if len(out.Effects.Launches)+len(out.Effects.Terminates)+len(out.Changes.Nodes) > 0 {
				steps++
			}
		}
		c := newCluster(t, settings,
			withOfferings(onDemandC4("a", 0.2)),
			withListDelay(30*time.Second),
			withBootTime(2*time.Second),
			observingSteps(countStepsThatTouchNodes))
		c.submit(work(7, 4, 20*time.Second))
		if !c.RunUntil(10*time.Minute, func() bool { return steps >= crashAt }) {
			t.Logf("%d crashes", crashAt-1)
			equal(t, "the burst has at least ten steps", crashAt > 10, true)
			return
		}

		c.Crash()
		c.RunFor(3 * time.Second)
		c.Start()
		c.awaitEmpty(time.Hour)
		if c.machineCount() != 7 || c.count(container.Complete) != 7 {
			t.Fatalf("after a crash at step %d there were %d machines, and %+v", crashAt, c.machineCount(), c.Summary())
		}
	}
}

package sim_test

import (
	"context"
	"errors"
	"math"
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

// onEC2 has the EC2 driver's defaults. A market gives the offerings.
const onEC2 = "cloud: {driver: ec2, ec2: {image_id: i}}\n" + oneType

// A market is a surveyor that answers in one look-up.
type market struct {
	cloud.Catalog
	err     error // keeps the round from ending
	lookUps int
}

func (m *market) LookUp(context.Context) (*cloud.Catalog, error) {
	if m.lookUps++; m.err != nil {
		return nil, m.err
	}
	return &cloud.Catalog{Offerings: slices.Clone(m.Offerings), Gaps: m.Gaps}, nil
}

// c4 is an offering in a subnet whose name begins with its zone's. Its volume adds 0.01 to the price.
func c4(subnet string, price float64, spot bool) cloud.Offering {
	o := cloud.Offering{Type: "c4", Zone: subnet[:1], Subnet: subnet, Spot: spot, Arch: container.AMD64, Price: price, Image: cloud.Image{ID: "i"},
		Size: container.Resources{CPUs: 4 * container.CPU, Memory: 16 * container.GiB}}
	return o.WithVolume(cloud.Volume{Size: 100 * container.GiB, Price: 0.01, GiBPrice: 0.0001})
}

func (m *market) serve(o *sim.Options) {
	o.Surveyor, o.Cloud.Limits = m, cloud.NewLimiter(config.DefaultEC2().Cloud)
}

func selling(offerings ...cloud.Offering) func(*sim.Options) {
	return (&market{Catalog: cloud.Catalog{Offerings: offerings}}).serve
}

func refusing(err *cloud.Error, refused func(cloud.Offering) bool) func(*sim.Options) {
	return faults(func(call fake.Call) error {
		if call.Op == cloud.OpLaunch && refused(call.Offering) {
			return err
		}
		return nil
	})
}

func (c *cluster) throttles() (n int) {
	for _, call := range slices.Concat(c.Cloud.Calls(cloud.OpLaunch), c.Cloud.Calls(cloud.OpTerminate), c.Cloud.Calls(cloud.OpList)) {
		if call.Err != nil && cloud.Classify(call.Err).Class == cloud.Throttled {
			n++
		}
	}
	return n
}

func TestAThousandNodesLaunchWithinTenSecondsUnthrottled(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {max_nodes: 1000}", selling(c4("a", 0.2, false)))
	began := c.Now()
	c.submit(work(1000, 4, time.Minute))
	if !c.RunUntil(10*time.Second, func() bool { return len(c.Cloud.Machines()) == 1000 }) {
		t.Fatalf("%d nodes in 10s", len(c.Cloud.Machines()))
	}
	t.Logf("1,000 nodes after %s, in %d calls", c.Now().Sub(began), c.launches())
	c.awaitEmpty(time.Hour)
	equal(t, "launch calls", c.launches(), 10)
	equal(t, "throttled calls", c.throttles(), 0)
}

func TestBatchesShrinkToWhatAnotherTenantLeaves(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.2, false)), func(o *sim.Options) {
		shared := config.DefaultEC2().Cloud
		shared.RateLimits.LaunchInstances.Burst = 20
		o.Cloud.Limits = cloud.NewLimiter(shared)
	})
	c.submit(work(100, 4, time.Hour))
	c.await(100, container.Running, 10*time.Minute)
	equal(t, "machines", len(c.Cloud.Machines()), 100)
}

func TestARefusalBarsItsScopeAndNoMore(t *testing.T) {
	otherImage, otherFamily := c4("a", 0.35, false), c4("a", 0.36, false)
	otherImage.Type, otherImage.Image.ID, otherFamily.Type, otherFamily.Family = "d4", "j", "x4", "X"
	// By price: each scope that covers the first covers all that come before the one it must fall back to.
	ladder := []cloud.Offering{c4("a", 0.1, true), c4("a2", 0.11, true), c4("b", 0.12, true), c4("a", 0.2, false), otherImage}
	for name, test := range map[string]struct {
		scope     cloud.Scope
		offerings []cloud.Offering
		next      int
	}{
		"an offering":      {cloud.ScopeOffering, ladder, 1},
		"a subnet":         {cloud.ScopeSubnet, ladder, 1},
		"a zone's stock":   {cloud.ScopeStock, ladder, 2},
		"a type in a zone": {cloud.ScopeTypeInZone, slices.Delete(slices.Clone(ladder), 2, 3), 3},
		"a market":         {cloud.ScopeMarket, ladder, 3},
		"a spot quota":     {cloud.ScopeFamily, ladder, 3},
		"an image":         {cloud.ScopeImage, ladder, 4},
		"a family":         {cloud.ScopeFamily, []cloud.Offering{ladder[3], otherImage, otherFamily}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, onEC2, selling(test.offerings...),
				refusing(&cloud.Error{Class: cloud.Misconfigured, Scope: test.scope}, func(o cloud.Offering) bool { return o == test.offerings[0] }))
			c.submit(onSpot(work(1, 4, time.Hour)))
			c.await(1, container.Running, bootTime+2*time.Second)
			equal(t, "the fallback", c.Cloud.Machines()[0].Request.Offering, test.offerings[test.next])
			equal(t, "launch calls", c.launches(), 2)
		})
	}
}

func TestOneForbiddenOfferingDoesNotBarTheRestForEver(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.1, false), c4("b", 0.2, false), c4("c", 0.3, false)),
		refusing(&cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll, Code: "UnauthorizedOperation"}, func(o cloud.Offering) bool { return o.Subnet != "c" }))
	c.submit(work(50, 4, time.Hour))
	c.await(50, container.Running, bootTime+15*time.Second)
}

func TestOneDiskThatIsRefusedHoldsUpNoOtherWork(t *testing.T) {
	for _, err := range []*cloud.Error{{Class: cloud.Quota, Scope: cloud.ScopeAll, Code: "VolumeLimitExceeded"}, {Class: cloud.Misconfigured, Code: "InvalidParameterValue"}} {
		limit := 5000 * container.GiB
		c := newCluster(t, onEC2, selling(c4("a", 0.2, false)), refusing(err, func(o cloud.Offering) bool { return o.Volume.Size > limit }))
		c.RunFor(time.Second)
		c.submit(withDisk(work(1, 1, time.Hour), 8000))
		c.submit(withDisk(work(5, 1, time.Hour), 500))
		c.await(5, container.Running, bootTime+5*time.Second)
		c.RunFor(time.Minute)
		c.expect(1, container.Locked, refusalCode(err), err.Code)
		limit *= 2
		c.await(6, container.Running, 3*bootTime)
	}
}

func refusalCode(err *cloud.Error) container.ReasonCode {
	return map[cloud.Class]container.ReasonCode{cloud.Quota: container.CloudQuota, cloud.Misconfigured: container.CloudError}[err.Class]
}

func TestRefusedLaunchesDoNotUseUpTheBucketOfInstances(t *testing.T) {
	calls := 0
	c := newCluster(t, onEC2+"pool: {max_nodes: 1000}", selling(c4("a", 0.2, false)), func(o *sim.Options) { o.Cloud.Limits = nil },
		refusing(&cloud.Error{Class: cloud.Throttled}, func(cloud.Offering) bool { calls++; return calls <= 5 }))
	c.submit(work(1000, 4, time.Hour))
	c.RunFor(15 * time.Second)
	equal(t, "machines", len(c.Cloud.Machines()), 1000)
}

func TestALaunchThatFailsAfterSuccessIsClassedLikeARefusal(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.2, false), c4("b", 0.3, false)))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(time.Second)
	request := c.Cloud.Machines()[0].Request
	c.Do(model.Launched{Request: request, Instances: []cloud.Instance{{ID: "fake-000001", State: cloud.Terminated, Tags: request.Tags,
		Refusal: &cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeAll, Code: "Client.VolumeLimitExceeded"}}}})
	c.expect(1, container.Locked, container.CloudQuota, "Client.VolumeLimitExceeded")
}

func TestOneNodeThatKeepsFailingToBootIsAStall(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {boot_timeout: 2m}", selling(c4("a", 0.2, false)), func(o *sim.Options) {
		o.BootTime = func(fake.Machine) time.Duration { return 1000 * time.Hour }
	})
	c.submit(work(1, 4, time.Hour))
	c.RunFor(4 * time.Minute)
	unstalled := func() bool { s := c.Summary().Stalls; return len(s) != 1 || s[0].Code != container.BootFailing }
	if c.RunUntil(time.Hour, unstalled) {
		t.Errorf("the stalls are %+v", c.Summary().Stalls)
	}
}

func TestAnUnsupportedTypeIsNotProbedEveryMinute(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.2, false)),
		refusing(&cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeTypeInZone, Lasting: true}, func(cloud.Offering) bool { return true }))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(20 * time.Minute)
	equal(t, "launch calls", c.launches(), 2)
}

func TestAQuotaIsFilledHoweverEC2CountsIt(t *testing.T) {
	for _, habits := range [][2]bool{{false, false}, {false, true}, {true, false}, {true, true}} {
		c := newCluster(t, onEC2, selling(c4("a", 0.2, false)), quota(52), func(o *sim.Options) { o.Cloud.TrimToQuota, o.Cloud.EndingIsFree = habits[0], habits[1] })
		c.submit(work(40, 4, time.Hour))
		c.await(13, container.Running, bootTime+15*time.Second)
		c.RunFor(time.Minute)
		c.expect(40, container.Locked, container.CloudQuota, "VcpuLimitExceeded")
	}
}

func TestNothingIsLaunchedBeforeTheCatalogAndLookUpsHeal(t *testing.T) {
	m := &market{Catalog: cloud.Catalog{Offerings: []cloud.Offering{c4("a", 0.2, false)}}, err: errors.New("no route to host")}
	c := newCluster(t, onEC2, m.serve)
	c.submit(work(1, 4, time.Hour))
	c.RunFor(10 * time.Minute)
	c.expect(1, container.Locked, container.CloudError, "no route to host")
	if c.launches() > 0 || m.lookUps > 30 || len(c.decided("lookup_failed")) != 1 || len(c.Summary().Stalls) != 1 {
		t.Errorf("%d launches, %d look-ups, %v, and the stalls %v", c.launches(), m.lookUps, c.decided("lookup_failed"), c.Summary().Stalls)
	}
	m.err = nil
	c.await(1, container.Running, bootTime+31*time.Second)
}

func TestWorkThatAMissingTypeMayHoldWaitsForItAndTheRestRuns(t *testing.T) {
	m := &market{Catalog: cloud.Catalog{Offerings: []cloud.Offering{c4("a", 0.2, false)}, Gaps: []cloud.Gap{{Problem: "the price of c8 is not known"}}}}
	c := newCluster(t, onEC2, m.serve)
	c.RunFor(time.Second)
	c.submit(work(1, 8, time.Hour))
	c.submit(work(1, 4, 24*time.Hour))
	c.RunFor(2 * time.Hour)
	c.expect(1, container.Locked, container.CloudError, "the price of c8")
	c.expect(2, container.Running, "")
}

func withDisk(r container.Request, gib container.Bytes) container.Request {
	r.Resources.Disk = gib * container.GiB
	return r
}

func TestVolumesAreSizedForTheWork(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.2, false)))
	c.RunFor(time.Second)
	c.submit(withDisk(work(5, 2, time.Hour), 400))
	c.await(5, container.Running, bootTime+time.Second)
	c.submit(work(2, 4, time.Hour))
	c.await(7, container.Running, bootTime+time.Second)
	var sizes []container.Bytes
	for _, m := range c.Cloud.Machines() {
		sizes = append(sizes, m.Request.Offering.Volume.Size/container.GiB)
	}
	if !slices.Equal(sizes, []container.Bytes{900, 900, 456, 100, 100}) {
		t.Errorf("the volumes have %v GiB", sizes)
	}
	if err := c.Submit(withDisk(work(1, 1, time.Hour), 16<<10)).Err; err == nil {
		t.Error("a disk that no volume could hold was accepted")
	}
}

func TestVolumesCountAgainstMaxCost(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {max_cost_per_hour: 0.45}", selling(c4("a", 0.2, false)))
	c.RunFor(time.Second)
	c.submit(withDisk(work(4, 1, time.Hour), 1000)) // one node holds them all, and a volume for more than two costs too much
	c.submit(withDisk(work(1, 1, time.Hour), 3000))
	c.await(2, container.Running, bootTime+time.Second)
	c.RunFor(time.Minute)
	c.expect(3, container.Queued, container.MaxCost)
	c.expect(5, container.Queued, container.MaxCost, "with a volume of 3345GiB", "until that is raised")
	c.submit(work(3, 4, time.Hour))
	c.expect(8, container.Queued, container.MaxCost, "wait for a slot")
	if cost := c.Summary().CostPerHour; math.Abs(cost-0.4234) > 1e-9 {
		t.Errorf("the pool costs %g an hour, want 0.2 and 2234GiB", cost)
	}
}

func TestAContainerPaysForEachAttemptThroughARestart(t *testing.T) {
	c := newCluster(t, onEC2+"pool: {memory_overhead: 0}", selling(c4("a", 0.39, false)))
	quarter := work(1, 1, time.Hour)
	quarter.Resources.Memory = 4 * container.GiB
	c.submit(quarter)
	c.await(1, container.Running, 2*bootTime)
	c.RunFor(30 * time.Minute)
	c.Kill("fake-000001")
	c.RunFor(30 * time.Minute)
	c.Crash()
	c.Start()
	c.awaitEmpty(2 * time.Hour)
	if cost := c.container(1).Cost; math.Abs(cost-0.15) > 0.0001 {
		t.Errorf("an hour and a half on a quarter of 0.4 cost %g", cost)
	}
}

func TestAStoppedInstanceIsTerminated(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.2, false)))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(10 * time.Second)
	c.Cloud.Stop("fake-000001")
	c.RunFor(15 * time.Second)
	equal(t, "terminate calls", len(c.Cloud.Calls(cloud.OpTerminate)), 1)
}

func TestACrashAtAnyStepOfBatchedLaunchesAndTerminationsLeavesNoDuplicateAndNoLeak(t *testing.T) {
	for crashAt := 1; ; crashAt++ {
		steps := 0
		c := newCluster(t, "cloud: {driver: ec2, max_launch_batch: 1, ec2: {image_id: i}}\npool: {idle_timeout: 1s}\n"+oneType, selling(c4("a", 0.2, false)),
			func(o *sim.Options) {
				o.Cloud.ListDelay, o.BootTime = 30*time.Second, func(fake.Machine) time.Duration { return 2 * time.Second }
				o.AfterStep = func(out *model.Output) error {
					if e := out.Effects; len(e.Launches)+len(e.Terminates)+len(out.Changes.Nodes) > 0 {
						steps++
					}
					return checkReasons(out.Summary)
				}
			})
		c.submit(work(7, 4, 20*time.Second))
		if !c.RunUntil(10*time.Minute, func() bool { return steps >= crashAt }) {
			t.Logf("%d crashes", crashAt-1)
			equal(t, "enough steps", crashAt > 10, true)
			return
		}
		c.Crash()
		c.RunFor(3 * time.Second)
		c.Start()
		c.awaitEmpty(time.Hour)
		if len(c.Cloud.Machines()) != 7 || c.in(container.Complete) != 7 {
			t.Fatalf("after a crash at step %d there were %d machines, and %+v", crashAt, len(c.Cloud.Machines()), c.Summary())
		}
	}
}

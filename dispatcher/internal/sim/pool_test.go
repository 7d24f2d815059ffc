package sim_test

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

func TestThePoolGrowsAndShrinksToMinIdle(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 5, min_idle: 2}")
	c.RunFor(2 * bootTime)
	equal(t, "idle nodes before any work", c.nodes(worker.Idle), 2)
	c.submit(work(8, 4, 10*time.Minute))
	c.await(2, container.Running, time.Second)
	c.await(5, container.Running, 2*bootTime)
	c.expect(8, container.Queued, container.MaxNodes, "pool.max_nodes is 5")
	c.await(8, container.Complete, time.Hour)
	c.RunFor(time.Hour)
	equal(t, "idle nodes after it", c.nodes(worker.Idle), 2)
	equal(t, "machines ever launched", len(c.Cloud.Machines()), 5)
}

func TestALostNodeGivesANewAttemptOnlyOnceItIsGone(t *testing.T) {
	refuse := true
	c := newCluster(t, oneType, faults(func(call fake.Call) error {
		if refuse && call.Op == cloud.OpTerminate {
			return &cloud.Error{Class: cloud.Misconfigured, Code: "OperationNotPermitted"}
		}
		return nil
	}))
	c.submit(work(1, 1, 24*time.Hour))
	c.await(1, container.Running, 2*bootTime)
	c.CutOff(c.Runs[0].Machine, 48*time.Hour)
	c.RunFor(time.Minute)
	c.expect(1, container.Running, "")
	c.RunFor(time.Hour)
	c.expect(1, container.Locked, container.PreviousAttempt, "pool.lost_timeout")
	equal(t, "stall", c.Summary().Stalls[0].Code, container.PreviousAttempt)

	c.submit(work(1, 1, time.Second)) // one node that will not end holds up nothing else
	c.await(1, container.Complete, 2*bootTime)
	equal(t, "starts", len(c.Runs), 2)

	refuse = false
	c.await(1, container.Running, 5*time.Minute)
	equal(t, "attempts", c.container(1).Attempts, 2)
}

func TestAShortSilenceLosesNothing(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(1, 1, 30*time.Second))
	c.await(1, container.Running, 2*bootTime)
	c.CutOff(c.Runs[0].Machine, time.Minute)
	c.await(1, container.Complete, 2*time.Minute)
	got := c.container(1)
	equal(t, "attempts", got.Attempts, 1)
	equal(t, "its length, by the node's clock", got.EndedAt.Sub(got.StartedAt), 30*time.Second)
}

func TestNodesThatFallSilentTogetherGetLonger(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(5, 4, time.Hour))
	c.await(5, container.Running, 2*bootTime)
	for _, run := range c.Runs {
		c.CutOff(run.Machine, 10*time.Minute)
	}
	c.awaitEmpty(2 * time.Hour)
	equal(t, "starts", len(c.Runs), 5)
}

func TestAttemptsRunOut(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(1, 1, time.Hour))
	for attempt := range 3 {
		c.await(1, container.Running, 3*bootTime)
		c.Kill(c.Runs[attempt].Machine)
		c.await(0, container.Running, 5*time.Second)
	}
	c.expect(1, container.Failed, "", "max_attempts is 3")
	equal(t, "outcome", c.container(1).Outcome.Code, container.OutcomeAttemptsExhausted)
}

func TestABrokenNodeIsDrainedBeforeItEatsTheQueue(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 2}", func(o *sim.Options) {
		o.Broken = func(m fake.Machine) bool { return m.ID == "fake-000001" }
	})
	c.submit(work(100, 1, time.Second))
	c.await(100, container.Complete, time.Hour)
	equal(t, "drained for", c.decided("drain")[0].Reason, "node_failed")
}

func TestARestartLaunchesNothingAndLosesNothing(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(4, 4, time.Minute))
	c.submit(work(1, 4, time.Hour))
	c.await(5, container.Running, 2*bootTime)
	c.await(4, container.Complete, 2*time.Minute)
	c.Crash()
	c.RunFor(3 * time.Minute) // longer than pool.lost_timeout
	c.Start()
	c.submit(work(4, 4, time.Minute)) // before any agent has reconnected
	c.awaitEmpty(2 * time.Hour)
	equal(t, "complete", c.in(container.Complete), 9)
	equal(t, "starts", len(c.Runs), 9)
	equal(t, "machines", len(c.Cloud.Machines()), 5)
}

// The dispatcher dies after each step in turn of one whole burst.
func TestACrashAtAnyStepLeaksNothingAndRepeatsNothing(t *testing.T) {
	for crashAt, reached := 1, true; reached; crashAt++ {
		steps := 0
		c := newCluster(t, oneType+"pool: {idle_timeout: 10s}", func(o *sim.Options) {
			o.BootTime = func(fake.Machine) time.Duration { return 2 * time.Second }
			o.Cloud.ShutdownTime = time.Second
			o.AfterStep = func(*model.Output) error { steps++; return nil }
		})
		c.submit(work(3, 4, 5*time.Second))
		reached = c.RunUntil(30*time.Second, func() bool { return steps >= crashAt })
		c.Crash()
		c.RunFor(time.Second)
		c.Start()
		c.awaitEmpty(time.Hour)
		if c.in(container.Complete) != 3 || len(c.Runs) != 3 || len(c.Cloud.Machines()) != 3 {
			t.Fatalf("crash after step %d: %d complete, %d starts, %d machines; want 3 of each",
				crashAt, c.in(container.Complete), len(c.Runs), len(c.Cloud.Machines()))
		}
	}
}

func TestStraysAreEndedAndOthersInstancesAreNot(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(1, 1, time.Second))
	ours := c.Cloud.Machines()[0].Request
	stray, foreign := ours, ours
	stray.Token, stray.Tags.Launch = "stray", 99
	foreign.Token, foreign.Tags.Identity = "foreign", "another database"
	for _, req := range []cloud.LaunchRequest{stray, foreign} {
		_, err := c.Cloud.Launch(t.Context(), req)
		must(t, err)
	}
	c.RunFor(time.Hour)
	machines := c.Cloud.Machines()
	equal(t, "the stray is ended", machines[1].Ends.IsZero(), false)
	equal(t, "the other is left", machines[2].Ends.IsZero(), true)
	equal(t, "reports of the other", len(c.decided("ignore")), 1)
}

func TestOperatorsHoldDrainAndTerminate(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 1}")
	command := func(node container.NodeID, verb model.NodeVerb) error {
		return c.Do(model.NodeCommand{Node: node, Verb: verb, By: "olga"}).Err
	}
	c.submit(work(1, 1, time.Minute))
	equal(t, "a launching node is refused", errors.Is(command(1, model.HoldNode), model.ErrNodeState), true)
	c.await(1, container.Running, 2*bootTime)

	must(t, command(1, model.HoldNode))
	c.submit(work(2, 4, time.Hour))
	c.RunFor(time.Hour)
	equal(t, "idle nodes while held", c.nodes(worker.Idle), 1)
	c.expect(2, container.Queued, container.MaxNodes)

	must(t, command(1, model.ResumeNode))
	c.await(1, container.Running, time.Second)
	must(t, command(1, model.DrainNode))
	c.await(2, container.Complete, 2*time.Hour)
	c.await(1, container.Running, 5*time.Minute)
	equal(t, "the node after the drain", c.container(3).Node, 2)

	must(t, command(2, model.TerminateNode))
	c.awaitEmpty(2 * time.Hour)
	equal(t, "attempts after the termination", c.container(3).Attempts, 2)
	equal(t, "a gone node is refused", errors.Is(command(2, model.DrainNode), model.ErrNoSuchNode), true)
}

func TestALargeContainerGetsItsTurnAmongSmallOnes(t *testing.T) {
	for name, settings := range map[string]string{"on a node that fits it": oneType, "on a new node": twoTypes} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, settings+"pool: {max_nodes: 1}")
			c.submit(work(1, 1, 3*time.Minute))
			c.RunFor(2 * bootTime)
			large := c.submit(work(1, 4, time.Minute)).First
			for range 30 {
				c.submit(work(1, 1, 50*time.Second))
				c.RunFor(20 * time.Second)
			}
			c.expect(large, container.Complete, "")
			equal(t, "reserved for", c.decided("reserve")[0].First, large)
			c.awaitEmpty(time.Hour)
		})
	}
}

func TestAFarDearerNodeDrains(t *testing.T) {
	c := newCluster(t, `instance_types:
  - {name: tiny, arch: amd64, cpus: 2, memory: 8GiB, price: 0.05}
  - {name: huge, arch: amd64, cpus: 64, memory: 256GiB, price: 3}`)
	c.submit(work(1, 60, time.Minute))
	for range 60 { // a trickle that would otherwise keep the huge node for ever
		c.submit(work(1, 1, 90*time.Second))
		c.RunFor(time.Minute)
	}
	equal(t, "the huge node has ended", c.Cloud.Machines()[0].Ends.IsZero(), false)
	equal(t, "passed over", c.decided("pass_over")[0].Type, "huge")
}

func TestWorkThatNothingFitsAnyMoreFailsAfterAnHour(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 0}")
	c.submit(work(2, 8, time.Minute))
	c.Crash()
	c.config.InstanceTypes, c.config.Pool.MaxNodes = c.config.InstanceTypes[:1], 1
	c.Start()
	c.submit(work(1, 1, time.Minute))
	c.RunFor(59 * time.Minute)
	c.expect(1, container.Queued, container.Unsatisfiable, "cpus 8")
	c.expect(3, container.Complete, "")
	c.await(2, container.Failed, 2*time.Minute)
	equal(t, "outcome", c.container(2).Outcome.Code, container.OutcomeUnsatisfiable)
}

func TestAReportedSizeCorrectsTheModelForGood(t *testing.T) {
	c := newCluster(t, oneType+"pool: {memory_overhead: 0.25}")
	c.submit(work(1, 1, time.Second))
	c.awaitEmpty(time.Hour) // its agent reported 12GiB
	c.Crash()
	c.config.Pool.MemoryOverhead = 0
	c.Start()
	large := work(1, 1, time.Second)
	large.Resources.Memory = 13 * container.GiB
	if err := c.Submit(large).Err; err == nil || err.Error() != "containers[0].resources.memory: 13GiB is more than any "+
		"instance type has (the most is 12GiB); ask for less, or add a larger type to instance_types" {
		t.Errorf("got %v", err)
	}
}

func TestALargeContainerGetsItsTurnUnderEveryLimit(t *testing.T) {
	for name, test := range map[string]struct {
		settings string
		quota    container.CPUs
		cpus     int
	}{
		"max_cpus":          {twoTypes + "pool: {max_cpus: 8}", 0, 8},
		"max_cost_per_hour": {twoTypes + "pool: {max_cost_per_hour: 0.5}", 0, 8},
		"an owner's limit":  {oneType + "owners: {ann: {max_cpus: 4}}", 0, 4},
		"a quota":           {oneType, 4, 4},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.settings, quota(test.quota))
			for i := range 8 { // so that they never all end at once
				c.submit(work(1, 1, time.Duration(200+17*i)*time.Second))
			}
			c.RunFor(2 * bootTime)
			large := work(1, test.cpus, time.Minute)
			large.Priority = 9
			id := c.submit(large).First
			c.submit(work(100, 1, 190*time.Second))
			c.RunFor(20 * time.Minute)
			c.expect(id, container.Complete, "")
			c.awaitEmpty(3 * time.Hour)
			if n := len(c.Cloud.Machines()); n > 10 {
				t.Errorf("%d machines were launched", n)
			}
		})
	}
}

func TestAFaultOnEveryNodeDoesNotEatTheQueue(t *testing.T) {
	broken := true
	c := newCluster(t, oneType, func(o *sim.Options) { o.Broken = func(fake.Machine) bool { return broken } })
	c.submit(work(400, 1, time.Minute))
	c.RunFor(10 * time.Minute)
	c.expect(300, container.Locked, container.BootFailing, "the machine is broken")
	equal(t, "stall", c.Summary().Stalls[0].Code, container.BootFailing)
	broken = false
	c.awaitEmpty(time.Hour)
	if c.in(container.Complete) < 380 {
		t.Errorf("the containers ended as %v", c.Summary().Containers)
	}
}

func TestWorkThatFitsAgainIsNotFailedOnItsStoredReason(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 0}")
	c.submit(work(1, 8, time.Minute))
	all := c.config.InstanceTypes
	for _, types := range []int{1, 2} {
		c.Crash()
		c.RunFor(2 * time.Hour)
		c.config.InstanceTypes, c.config.Pool.MaxNodes = all[:types], 1
		c.Start()
	}
	c.await(1, container.Complete, time.Hour)
}

func TestALargePoolAsksOnlyAboutWhatChangesAndStillFindsStrays(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 200}")
	c.submit(work(120, 4, 24*time.Hour))
	c.await(120, container.Running, 2*bootTime)
	before := len(c.Cloud.Calls(cloud.OpList))
	c.Kill(c.Runs[0].Machine)
	c.RunFor(time.Second)
	equal(t, "instances that the next listing names", c.Cloud.Calls(cloud.OpList)[before].Only, 1)
	c.RunFor(2 * bootTime)
	equal(t, "starts", len(c.Runs), 121)

	stray := c.Cloud.Machines()[0].Request
	stray.Token, stray.Count, stray.Tags.Launch = "another", 1, 1000
	c.Cloud.Grant(stray)
	c.submit(work(1, 4, time.Hour)) // its boot brings listings that name it alone
	c.RunFor(time.Minute + time.Second)
	if c.Cloud.Machines()[121].Ends.IsZero() {
		t.Error("the stray has outlived cloud.sync_interval")
	}
}

func TestWorkRunsOnlyInItsZones(t *testing.T) {
	c := newCluster(t, oneType, func(o *sim.Options) {
		for i, zone := range []string{"us-east-1a", "us-east-1b"} {
			offering := cloud.Offerings(o.Config.InstanceTypes)[0]
			offering.Zone, offering.Price = zone, float64(1+i)
			o.Offerings = append(o.Offerings, offering)
		}
	})
	in := func(zones ...string) container.Request {
		r := work(1, 1, time.Hour)
		r.Zones = zones
		return r
	}
	c.submit(in("us-east-1"))
	c.await(1, container.Running, 2*bootTime)
	c.submit(in("us-east-1b", "us-west-2a"))
	c.Crash()
	c.Start()
	c.await(2, container.Running, 2*bootTime)
	machines := c.Cloud.Machines()
	equal(t, "zones", machines[0].Request.Offering.Zone+" "+machines[1].Request.Offering.Zone, "us-east-1a us-east-1b")
	equal(t, "refused", c.Submit(in("us-east-1c", "us-east")).Err != nil, true)
}

func TestABusyNodeKeepsItsGraceWhenTheIdleOnesThatFellSilentWithItAreEnded(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(1, 4, time.Hour))
	c.warm(3)
	for _, m := range c.Cloud.Machines() {
		c.CutOff(m.ID, 10*time.Minute)
	}
	c.await(4, container.Complete, 2*time.Hour)
	equal(t, "attempts", c.container(1).Attempts, 1)
}

package sim_test

// These tests cover the life of nodes: launching, losing, draining and terminating them, and restarts in between.

import (
	"strings"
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
	equal(t, "idle nodes before any work", c.nodeCount(worker.Idle), 2)

	c.submit(work(8, 4, 10*time.Minute))
	c.await(2, container.Running, time.Second)
	c.await(5, container.Running, 2*bootTime)
	c.expect(8, container.Queued, container.MaxNodes, "pool.max_nodes is 5")
	c.await(8, container.Complete, time.Hour)

	c.RunFor(time.Hour)
	equal(t, "idle nodes after the work", c.nodeCount(worker.Idle), 2)
	equal(t, "machines", c.machineCount(), 5)
}

// The silent node may still be running the container. Until the cloud confirms
// that it is gone, a second attempt could run at the same time as the first.
func TestALostNodeGivesANewAttemptOnlyOnceItIsGone(t *testing.T) {
	cannotTerminate := &outage{
		op:  cloud.OpTerminate,
		err: &cloud.Error{Class: cloud.Misconfigured, Code: "OperationNotPermitted"},
	}
	c := newCluster(t, oneType, withOutage(cannotTerminate))
	c.submit(work(1, 1, 24*time.Hour))
	c.await(1, container.Running, 2*bootTime)
	c.CutOff(c.Runs[0].Machine, 48*time.Hour)
	c.RunFor(time.Minute)
	c.expect(1, container.Running, "")
	c.RunFor(time.Hour)
	c.expect(1, container.Locked, container.PreviousAttempt, "pool.lost_timeout")
	equal(t, "stall", c.Summary().Stalls[0].Code, container.PreviousAttempt)

	// One node that cannot be terminated holds up no other work.
	c.submit(work(1, 1, time.Second))
	c.await(1, container.Complete, 2*bootTime)
	equal(t, "starts", len(c.Runs), 2)

	cannotTerminate.over = true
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
	equal(t, "its duration, by the node's clock", got.EndedAt.Sub(got.StartedAt), 30*time.Second)
}

// When most nodes fall silent together, the network is the likelier cause.
func TestNodesThatFallSilentTogetherGetALongerTimeout(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(5, 4, time.Hour))
	c.await(5, container.Running, 2*bootTime)
	for _, run := range c.Runs {
		c.CutOff(run.Machine, 10*time.Minute)
	}
	c.awaitEmpty(2 * time.Hour)
	equal(t, "starts", len(c.Runs), 5)
}

func TestABusyNodeKeepsTheLongerTimeoutWhenTheIdleNodesThatFellSilentWithItAreTerminated(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(1, 4, time.Hour))
	c.warmUp(3)
	for _, m := range c.Cloud.Machines() {
		c.CutOff(m.ID, 10*time.Minute)
	}
	c.await(4, container.Complete, 2*time.Hour)
	equal(t, "attempts", c.container(1).Attempts, 1)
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

// A node that fails every start at once always has room, so it would be given
// one container after another until all had used up their attempts.
func TestABrokenNodeIsDrainedBeforeItEatsTheQueue(t *testing.T) {
	isFirst := func(m fake.Machine) bool { return m.ID == "fake-000001" }
	c := newCluster(t, oneType+"pool: {max_nodes: 2}", withBrokenMachines(isFirst))
	c.submit(work(100, 1, time.Second))
	c.await(100, container.Complete, time.Hour)
	equal(t, "the cause of the drain", c.decided(model.ActionDrain)[0].Reason, "node_failed")
}

func TestAFaultOnEveryNodeFailsFewContainers(t *testing.T) {
	broken := true
	c := newCluster(t, oneType, withBrokenMachines(func(fake.Machine) bool { return broken }))
	c.submit(work(400, 1, time.Minute))
	c.RunFor(10 * time.Minute)
	c.expect(300, container.Locked, container.BootFailing, "it could not run c-1, whose timeline has the error")

	// The engine's error may name another owner's image, so only an admin may see it.
	stall := c.Summary().Stalls[0]
	equal(t, "the error is public", strings.Contains(stall.Message+stall.Fix, "the machine is broken"), false)
	equal(t, "private", stall.Private, "n-1 reports: the machine is broken")
	equal(t, "for admins only", stall.FromConsole, true)
	equal(t, "stall", c.Summary().Stalls[0].Code, container.BootFailing)

	broken = false
	c.awaitEmpty(time.Hour)
	if c.count(container.Complete) < 380 {
		t.Errorf("want at least 380 complete; the containers ended as %v", c.Summary().Containers)
	}
}

func TestARestartLaunchesNothingAndLosesNothing(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(4, 4, time.Minute))
	c.submit(work(1, 4, time.Hour))
	c.await(5, container.Running, 2*bootTime)
	c.await(4, container.Complete, 2*time.Minute)

	c.Crash()
	c.RunFor(3 * time.Minute) // This is longer than pool.lost_timeout.
	c.Start()
	c.submit(work(4, 4, time.Minute)) // No agent has reconnected yet.
	c.awaitEmpty(2 * time.Hour)
	equal(t, "complete", c.count(container.Complete), 9)
	equal(t, "starts", len(c.Runs), 9)
	equal(t, "machines", c.machineCount(), 5)
}

// The same burst is played again and again, with the crash one step later each time.
func TestACrashAtAnyStepLeaksNothingAndRepeatsNothing(t *testing.T) {
	for crashAt := 1; ; crashAt++ {
		steps := 0
		c := newCluster(t, oneType+"pool: {idle_timeout: 10s}",
			withBootTime(2*time.Second),
			observingSteps(func(*model.Output) { steps++ }),
			func(o *sim.Options) { o.Cloud.ShutdownTime = time.Second })
		c.submit(work(3, 4, 5*time.Second))
		reachedStep := c.RunUntil(30*time.Second, func() bool { return steps >= crashAt })

		c.Crash()
		c.RunFor(time.Second)
		c.Start()
		c.awaitEmpty(time.Hour)
		if c.count(container.Complete) != 3 || len(c.Runs) != 3 || c.machineCount() != 3 {
			t.Fatalf("crash after step %d: %d complete, %d starts, %d machines; want 3 of each",
				crashAt, c.count(container.Complete), len(c.Runs), c.machineCount())
		}
		if !reachedStep {
			return
		}
	}
}

func TestOrphanedInstancesAreTerminatedAndForeignOnesAreNot(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(1, 1, time.Second))
	ours := c.Cloud.Machines()[0].Request

	orphan := ours
	orphan.Token = "orphan"
	orphan.Tags.Launch = 99
	foreign := ours
	foreign.Token = "foreign"
	foreign.Tags.Identity = foreignIdentity
	for _, request := range []cloud.LaunchRequest{orphan, foreign} {
		_, err := c.Cloud.Launch(t.Context(), request)
		must(t, err)
	}

	c.RunFor(time.Hour)
	machines := c.Cloud.Machines()
	equal(t, "the orphan was terminated", wasTerminated(machines[1]), true)
	equal(t, "the foreign instance was terminated", wasTerminated(machines[2]), false)
	equal(t, "reports of the foreign instance", len(c.decided(model.ActionIgnore)), 1)
}

func TestALargePoolListsOnlyWhatChangesAndStillFindsOrphans(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 200}")
	c.submit(work(120, 4, 24*time.Hour))
	c.await(120, container.Running, 2*bootTime)
	nextListing := len(c.Cloud.Calls(cloud.OpList))
	c.Kill(c.Runs[0].Machine)
	c.RunFor(time.Second)
	equal(t, "instances that the next listing names", c.Cloud.Calls(cloud.OpList)[nextListing].Only, 1)
	c.RunFor(2 * bootTime)
	equal(t, "starts", len(c.Runs), 121)

	orphan := c.Cloud.Machines()[0].Request
	orphan.Token = "orphan"
	orphan.Count = 1
	orphan.Tags.Launch = 1000
	c.Cloud.Grant(orphan)
	// The listings for this new node name only its instance. They must not put off the full listing.
	c.submit(work(1, 4, time.Hour))
	c.RunFor(time.Minute + time.Second)
	if !wasTerminated(c.Cloud.Machines()[121]) {
		t.Error("the orphaned instance has outlived cloud.sync_interval")
	}
}

func TestOperatorsHoldDrainAndTerminate(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 1}")
	c.submit(work(1, 1, time.Minute))
	errorIs(t, "holding a node that is launching", c.commandNode(1, model.HoldNode), model.ErrNodeState)
	c.await(1, container.Running, 2*bootTime)

	must(t, c.commandNode(1, model.HoldNode))
	c.submit(work(2, 4, time.Hour))
	c.RunFor(time.Hour)
	equal(t, "idle nodes while held", c.nodeCount(worker.Idle), 1)
	c.expect(2, container.Queued, container.MaxNodes)

	must(t, c.commandNode(1, model.ResumeNode))
	c.await(1, container.Running, time.Second)
	must(t, c.commandNode(1, model.DrainNode))
	c.await(2, container.Complete, 2*time.Hour)
	c.await(1, container.Running, 5*time.Minute)
	equal(t, "the node after the drain", c.container(3).Node, 2)

	must(t, c.commandNode(2, model.TerminateNode))
	c.awaitEmpty(2 * time.Hour)
	equal(t, "attempts after the termination", c.container(3).Attempts, 2)
	errorIs(t, "draining a node that is gone", c.commandNode(2, model.DrainNode), model.ErrNoSuchNode)
}

func TestANodeThatIsFarTooExpensiveForItsWorkDrains(t *testing.T) {
	c := newCluster(t, `instance_types:
  - {name: tiny, arch: amd64, cpus: 2, memory: 8GiB, price: 0.05}
  - {name: huge, arch: amd64, cpus: 64, memory: 256GiB, price: 3}`)
	c.submit(work(1, 60, time.Minute))
	for range 60 { // This trickle would keep the huge node busy forever.
		c.submit(work(1, 1, 90*time.Second))
		c.RunFor(time.Minute)
	}
	equal(t, "the huge node was terminated", wasTerminated(c.Cloud.Machines()[0]), true)
	equal(t, "the type that was passed over", c.decided(model.ActionPassOver)[0].Type, "huge")
}

func TestWorkThatNoLongerFitsAnyTypeFailsAfterAnHour(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 0}")
	c.submit(work(2, 8, time.Minute))
	c.config.InstanceTypes = c.config.InstanceTypes[:1]
	c.config.Pool.MaxNodes = 1
	c.restart()

	c.submit(work(1, 1, time.Minute))
	c.RunFor(59 * time.Minute)
	c.expect(1, container.Queued, container.Unsatisfiable, "cpus 8")
	c.expect(3, container.Complete, "")
	c.await(2, container.Failed, 2*time.Minute)
	equal(t, "outcome", c.container(2).Outcome.Code, container.OutcomeUnsatisfiable)
}

// The last dispatcher finds a reason of "unsatisfiable" that is two hours old.
// It must look at its own types before it fails the container.
func TestWorkThatFitsAgainIsNotFailedOnItsStoredReason(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 0}")
	c.submit(work(1, 8, time.Minute))
	allTypes := c.config.InstanceTypes
	for _, typeCount := range []int{1, 2} {
		c.Crash()
		c.RunFor(2 * time.Hour)
		c.config.InstanceTypes = allTypes[:typeCount]
		c.config.Pool.MaxNodes = 1
		c.Start()
	}
	c.await(1, container.Complete, time.Hour)
}

func TestTheSizeThatAnAgentReportedIsRememberedForItsType(t *testing.T) {
	c := newCluster(t, oneType+"pool: {memory_overhead: 0.25}")
	c.submit(work(1, 1, time.Second))
	c.awaitEmpty(time.Hour) // The agent reported 12GiB.

	c.config.Pool.MemoryOverhead = 0 // By the settings alone, the type now has 16GiB.
	c.restart()
	const want = "containers[0].resources.memory: 13GiB does not fit: c4 has 12GiB usable as its nodes report, " +
		"out of 16GiB; ask for less, or add a larger type to instance_types"
	if err := c.Submit(work(1, 1, time.Second, memoryGiB(13))).Err; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestWorkRunsOnlyInItsZones(t *testing.T) {
	c := newCluster(t, oneType, func(o *sim.Options) {
		for i, zone := range []string{"us-east-1a", "us-east-1b"} {
			offering := cloud.Offerings(o.Config.InstanceTypes)[0]
			offering.Zone = zone
			offering.Price = float64(1 + i)
			o.Offerings = append(o.Offerings, offering)
		}
	})
	c.submit(work(1, 1, time.Hour, inZones("us-east-1"))) // A region allows all its zones.
	c.await(1, container.Running, 2*bootTime)
	c.submit(work(1, 1, time.Hour, inZones("us-east-1b", "us-west-2a")))
	c.restart()
	c.await(2, container.Running, 2*bootTime)

	machines := c.Cloud.Machines()
	equal(t, "the first machine's zone", machines[0].Request.Offering.Zone, "us-east-1a")
	equal(t, "the second machine's zone", machines[1].Request.Offering.Zone, "us-east-1b")
	if c.Submit(work(1, 1, time.Hour, inZones("us-east-1c", "us-east"))).Err == nil {
		t.Error("a request for zones that have no offering was accepted")
	}
}

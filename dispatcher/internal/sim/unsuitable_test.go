package sim_test

// These tests cover the work that some nodes cannot run, because their agents are too old or they lack a mount.
// The world stops with an error if an agent is ever given work that it lacks a capability for.

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// mounting allows only one attempt, so a test fails if an unsuitable node is counted as one.
func mounting(r *container.Request) {
	r.Mounts = []container.Mount{{Name: "reference"}}
	r.MaxAttempts = 1
}

func offeringReference(o *sim.Options) {
	o.Config.Mounts = map[string]config.Mount{"reference": {Path: "/mnt/reference"}}
}

// A rollout decides which machines are bad: all of them until it is fixed, and then those that were up before.
type rollout struct {
	isFixed bool
	bad     map[string]bool
}

func newRollout() *rollout { return &rollout{bad: map[string]bool{}} }

func (r *rollout) isBad(m fake.Machine) bool {
	if !r.isFixed {
		r.bad[m.ID] = true
	}
	return r.bad[m.ID]
}

func (r *rollout) ofAgents(o *sim.Options) { o.OldAgent = r.isBad }

func (r *rollout) ofFolders(o *sim.Options) {
	o.LacksFolder = func(m fake.Machine, _ string) bool { return r.isBad(m) }
}

// upgrade stands for a new dispatcher, whose new nodes run its own agent.
func (c *cluster) upgrade(r *rollout) {
	r.isFixed = true
	c.restart()
}

func TestWorkGetsNewNodesBesideIdleNodesWithOlderAgents(t *testing.T) {
	agents := newRollout()
	c := newProductionCluster(t, "idle_timeout: 1h", offeringReference, agents.ofAgents)
	c.warmUp(100)
	old := c.machineCount()
	c.upgrade(agents)

	group := c.submit(work(100, 4, time.Hour, mounting))
	c.RunFor(10 * time.Second)
	c.expect(group.First, container.Locked, container.NodeBooting, "nodes with an older agent cannot run it", "mounts")

	// The queue's needs are stored too, and the booting nodes are still counted on.
	launched := c.machineCount()
	c.restart()
	c.await(100, container.Running, bootTime)
	equal(t, "machines", c.machineCount(), launched)
	equal(t, "idle nodes", c.nodeCount(worker.Idle), old)

	c.submit(work(100, 4, time.Hour))
	c.await(200, container.Running, time.Second)
}

func TestAgentsAreKnownBeforeTheyReconnect(t *testing.T) {
	oneIsOld := func(o *sim.Options) { o.OldAgent = func(m fake.Machine) bool { return m.ID == "fake-000001" } }
	c := newProductionCluster(t, "idle_timeout: 1h", offeringReference, oneIsOld)
	c.submit(work(2, 32, time.Second, onTypes("c.32"), ofKind("warm-up")))
	c.await(2, container.Complete, 2*bootTime)
	c.CutOff("fake-000001", 5*time.Second)
	c.CutOff("fake-000002", 5*time.Second)
	c.restart()
	c.RunFor(time.Second)

	// One container counts on the node that will do, and the other gets a new one.
	c.submit(work(2, 32, time.Hour, mounting, onTypes("c.32")))
	c.RunFor(time.Second)
	equal(t, "machines", c.machineCount(), 3)
	c.await(2, container.Running, 2*bootTime)
}

func TestFullPoolOfOlderAgentsMakesRoomWithoutStoppingWork(t *testing.T) {
	for name, backlog := range map[string]int{"that falls idle": 0, "that stays busy": 2000} {
		t.Run(name, func(t *testing.T) {
			agents := newRollout()
			c := newProductionCluster(t, "max_nodes: 50, idle_timeout: 1h", offeringReference, agents.ofAgents)
			c.submit(work(50+backlog, 32, 10*time.Minute, onTypes("c.32")))
			c.await(50, container.Running, 2*bootTime)
			c.upgrade(agents)

			group := c.submit(work(1, 4, time.Hour, mounting, func(r *container.Request) { r.Priority = 1 }))
			c.RunFor(time.Minute)
			c.expect(group.First, container.Queued, container.MaxNodes, "nodes with an older agent cannot run it")

			c.RunFor(10*time.Minute + bootTime)
			c.expect(group.First, container.Running, "")
			equal(t, "complete containers", c.count(container.Complete), 50)
			equal(t, "terminated nodes", len(c.decided(model.ActionTerminate)), 1)
		})
	}
}

func TestOlderAgentsKeepMakingWayForBetterRankedWork(t *testing.T) {
	agents := newRollout()
	c := newProductionCluster(t, "max_nodes: 20, idle_timeout: 1h", offeringReference, agents.ofAgents)
	c.submit(work(2000, 32, 5*time.Minute, onTypes("c.32")))
	c.await(20, container.Running, 2*bootTime)
	c.upgrade(agents)
	c.RunFor(time.Second) // The catalogue is looked up in this time.

	group := c.submit(work(10, 32, 10*time.Hour, mounting, onTypes("c.32"), func(r *container.Request) { r.Priority = 1 }))
	c.RunFor(time.Hour)
	c.expect(group.First+9, container.Running, "")
	equal(t, "terminated nodes", len(c.decided(model.ActionTerminate)), 10)
}

func TestLaunchesStopWhenNewNodesAreUnsuitableToo(t *testing.T) {
	tests := map[string]struct {
		defect      func(*rollout) option
		reason, fix string
	}{
		"older agents": {func(r *rollout) option { return r.ofAgents }, "runs an older agent, which does not support mounts", "agents.amd64"},
		"no folder":    {func(r *rollout) option { return r.ofFolders }, "/mnt/reference does not exist", "mounts.reference.path"},
	}
	for name, test := range tests {
		for _, count := range []int{1, 400} {
			t.Run(name, func(t *testing.T) {
				machines := newRollout()
				announcements := 0
				countStalls := observingSteps(func(out *model.Output) { announcements += len(out.Changes.Stalled) })
				c := newProductionCluster(t, "max_nodes: 200", offeringReference, test.defect(machines), countStalls)
				c.submit(work(count, 8, time.Minute, mounting))
				c.RunFor(bootTime / 2)
				first := c.machineCount()

				// The probes come after 0 s, 15 s, 1, 4 and 16 minutes, and then once an hour.
				c.RunFor(3 * time.Hour)
				equal(t, "probes", c.machineCount()-first, 7)
				c.expect(1, container.Locked, container.UnsuitableNodes, test.reason)
				stalls := c.Summary().Stalls
				if len(stalls) != 1 || stalls[0].Count != count || !strings.Contains(stalls[0].Fix, test.fix) {
					t.Errorf("the stalls are %+v; want one of %d containers, whose fix names %s", stalls, count, test.fix)
				}
				equal(t, "announcements of a stall", announcements, 1)

				c.submit(work(1, 4, time.Second))
				c.await(1, container.Complete, 2*bootTime)

				machines.isFixed = true
				c.await(count+1, container.Complete, time.Hour+10*time.Minute)
				equal(t, "stalls", len(c.Summary().Stalls), 0)
			})
		}
	}
}

func TestFullPoolIsNotEmptiedForWorkThatNoNewNodeCouldRun(t *testing.T) {
	c := newProductionCluster(t, "max_nodes: 20, idle_timeout: 2h", offeringReference, newRollout().ofFolders)
	c.submit(work(20, 32, time.Second, mounting, onTypes("c.32")))
	c.RunFor(time.Hour)
	equal(t, "nodes replaced by probes", len(c.decided(model.ActionTerminate)), 5)
	equal(t, "idle nodes", c.nodeCount(worker.Idle), 20)
}

func TestWorkMovesOffTheFewNodesThatLackAFolder(t *testing.T) {
	lacking := []string{"fake-000001", "fake-000007"}
	lacks := func(o *sim.Options) {
		o.LacksFolder = func(m fake.Machine, _ string) bool { return slices.Contains(lacking, m.ID) }
	}
	c := newProductionCluster(t, "idle_timeout: 1h", offeringReference, lacks)
	c.submit(work(50, 32, time.Hour, mounting, onTypes("c.32")))
	c.await(50, container.Running, 4*bootTime)
	equal(t, "machines", c.machineCount(), 52)

	// The agents say what they lack when they reconnect, so nothing is sent to them to find out again.
	c.restart()
	c.RunFor(time.Minute)
	next := c.submit(work(1, 32, time.Hour, mounting)).First
	c.RunFor(time.Second)
	equal(t, "attempts", c.container(next).Attempts, 0)

	lacking = nil
	c.await(51, container.Running, 2*time.Second)
}

func TestAttemptIsTakenBackFromAnAgentThatWasReplacedByAnOlderOne(t *testing.T) {
	replaced := ""
	agents := func(o *sim.Options) { o.OldAgent = func(m fake.Machine) bool { return m.ID == replaced } }
	c := newProductionCluster(t, "idle_timeout: 1h", offeringReference, agents)
	c.warmUp(1)

	// The container is placed, and the order is lost with the connection.
	id := c.submit(work(1, 1, time.Hour, mounting)).First
	equal(t, "attempts", c.container(id).Attempts, 1)
	replaced = "fake-000001"
	c.CutOff(replaced, time.Second)

	c.await(1, container.Running, 2*bootTime)
	equal(t, "it runs on", c.Runs[1].Machine, "fake-000002")
}

func TestWorkWaitsOnceItsMountIsWithdrawn(t *testing.T) {
	c := newProductionCluster(t, "idle_timeout: 1h", offeringReference)
	c.warmUp(1)
	placed := c.submit(work(1, 4, time.Hour, mounting)).First
	c.CutOff("fake-000001", time.Second)
	queued := c.submit(work(1, 4, time.Hour, mounting)).First

	c.config.Mounts["reference"] = config.Mount{Path: "/mnt/reference", Owners: []string{"bob"}}
	c.restart()
	c.RunFor(2 * bootTime)
	for _, id := range []container.ID{placed, queued} {
		c.expect(id, container.Queued, container.Unsatisfiable, "no longer offer to ann", "mounts.reference")
	}

	c.config.Mounts["reference"] = config.Mount{Path: "/mnt/reference"}
	c.restart()
	c.await(2, container.Running, 2*bootTime)
}

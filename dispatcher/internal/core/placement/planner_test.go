package placement_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/placement"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// The scheduler's own tests cover what it decides. These cover what the planner
// tells it about the pool, what is remembered between passes, and what is logged.

type fixture struct {
	*coretest.Cluster
	t       *testing.T
	planner *placement.Planner
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Cluster: coretest.NewCluster(), t: t}
	f.planner = placement.Load(f.Step, f.Config, f.Pool, advertisedSize, false)
	return f
}

func advertisedSize(o cloud.Offering) container.Resources { return o.Size }

// usual has 4 CPUs.
func usual() cloud.Offering { return coretest.OnDemand("m.4", "a") }

func cpus(n container.CPUs) container.Resources {
	return container.Resources{CPUs: n * container.CPU, Memory: container.GiB}
}

func waiting(each container.Resources, ids ...container.ID) scheduler.Class {
	return scheduler.Class{Owner: "ann", Needs: container.Needs{Resources: each, Arch: container.AMD64}, Waiting: ids}
}

// plan makes a pass in which the whole catalog can be launched. It does not carry the plan out.
func (f *fixture) plan(classes ...scheduler.Class) scheduler.Plan {
	snapshot := scheduler.Snapshot{Classes: classes, Budget: scheduler.Budget{Calls: 10, Instances: 100}}
	for _, o := range coretest.Catalog().Offerings {
		snapshot.Offers = append(snapshot.Offers, scheduler.Offer{Offering: o, Usable: o.Size})
	}
	return f.planner.Plan(snapshot)
}

// wantPlan checks what a pass would do for one container with 1 CPU.
func (f *fixture) wantPlan(want string) {
	f.t.Helper()
	plan := f.plan(waiting(cpus(1), 1))
	var got string
	switch {
	case len(plan.Starts) > 0:
		got = "start on " + plan.Starts[0].Node.String()
	case len(plan.Launches) > 0:
		got = "launch"
	default:
		got = "wait: " + string(plan.Waits[0][0].Reason.Code)
	}
	coretest.Equal(f.t, "plan", got, want)
}

func TestWorkWaitsForANodeThatIsComing(t *testing.T) {
	f := newFixture(t)
	f.wantPlan("launch")

	node := f.BootingNode(usual())
	f.wantPlan("wait: node_booting")

	f.Connect(node)
	f.wantPlan("start on n-1")
}

func TestWorkIsToldWhyTheOutcomeOfItsLaunchIsUnknown(t *testing.T) {
	f := newFixture(t)
	node := f.LaunchingNode(usual())
	f.wantPlan("wait: launching")

	f.Pool.Launched(f.Step.Now, node.Launch, nil, &cloud.Error{Class: cloud.OutcomeUnknown})
	f.wantPlan("wait: cloud_error")
}

func TestANodeThatHasNotJoinedIsCountedAtItsPredictedSize(t *testing.T) {
	f := newFixture(t)
	tooSmall := func(cloud.Offering) container.Resources { return container.Resources{CPUs: container.CPU / 2} }
	f.planner = placement.Load(f.Step, f.Config, f.Pool, tooSmall, false)
	node := f.BootingNode(usual())
	f.wantPlan("launch")

	f.Connect(node)
	f.wantPlan("start on n-1")
}

func TestAHeldNodeGetsNoWork(t *testing.T) {
	f := newFixture(t)
	node := f.ReadyNode(usual())
	f.wantPlan("start on n-1")

	f.Pool.Hold(node)
	f.wantPlan("launch")

	f.Pool.Resume(f.Step.Now, node)
	f.wantPlan("start on n-1")
}

// Otherwise every restart of the dispatcher would launch a second pool.
func TestADisconnectedNodeIsCountedOnForTenSeconds(t *testing.T) {
	f := newFixture(t)
	f.Disconnect(f.ReadyNode(usual()))
	f.wantPlan("wait: node_booting")
	coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(10*time.Second))

	f.StepAt(10 * time.Second)
	f.wantPlan("launch")
}

func TestATerminatingNodeCountsAgainstTheLimitsUntilItIsPresumedGone(t *testing.T) {
	f := newFixture(t)
	f.Config.Pool.MaxNodes = 1
	node := f.ReadyNode(usual())
	f.Terminate(node)
	f.Disconnect(node)
	f.Pool.Terminated(f.Step.Now, []string{node.Instance}, nil)
	f.wantPlan("wait: max_nodes")

	f.Step.Now = f.Pool.PresumedGone(node)
	f.wantPlan("launch")
}

func TestNothingStartsDuringATakeOver(t *testing.T) {
	f := newFixture(t)
	f.planner = placement.Load(f.Step, f.Config, f.Pool, advertisedSize, true)
	f.ReadyNode(usual())
	f.wantPlan("wait: previous_attempt")

	f.planner.EndTakeOver()
	f.wantPlan("start on n-1")
}

func TestAPassWithNoWorkIsSkippedUntilThePoolChangesOrANodeTimesOut(t *testing.T) {
	f := newFixture(t)
	f.plan()
	coretest.Equal(t, "skipped with nothing changed", f.planner.SkipIdlePass(), true)

	f.ReadyNode(usual())
	coretest.Equal(t, "skipped with a new node", f.planner.SkipIdlePass(), false)
	f.plan()

	f.StepAt(time.Minute)
	coretest.Equal(t, "skipped before the idle timeout", f.planner.SkipIdlePass(), true)
	coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(5*time.Minute))

	f.StepAt(5 * time.Minute)
	coretest.Equal(t, "skipped at the idle timeout", f.planner.SkipIdlePass(), false)
	coretest.Equal(t, "terminations", f.plan().Ends, []scheduler.Termination{{Node: 1}})
}

func TestNoPassIsSkippedWhileIdleNodesMustBeKept(t *testing.T) {
	f := newFixture(t)
	f.Config.Pool.MinIdle = 1
	coretest.Equal(t, "launches", len(f.plan().Launches), 1)
	coretest.Equal(t, "skipped", f.planner.SkipIdlePass(), false)
}

func TestStartsAreLoggedOnceForEachNode(t *testing.T) {
	f := newFixture(t)
	idle := f.ReadyNode(usual())
	busy := f.ReadyNode(usual())
	f.Pool.Assign(f.Step.Now, busy, 1, cpus(1))
	f.StepAt(time.Second)
	justJoined := f.ReadyNode(usual())

	f.planner.RecordStarts([]scheduler.Start{
		{Container: 5, Node: idle.ID},
		{Container: 6, Node: busy.ID},
		{Container: 2, Node: idle.ID},
		{Container: 7, Node: justJoined.ID},
	})

	var got []string
	for _, d := range f.Step.Out.Changes.Decisions {
		got = append(got, fmt.Sprintf("%s (%s) for %s to %s: %s", d.Action, d.Reason, d.First, d.Last, d.Message))
	}
	coretest.Equal(t, "decisions", got, []string{
		"reuse (idle_node) for c-2 to c-5: n-1 had room for 2 containers",
		"reuse (free_slot) for c-6 to c-6: n-2 had room for 1 container",
		"place (new_node) for c-7 to c-7: n-3 had room for 1 container",
	})
}

func TestABusyNodeIsPassedOverAfterItHasBeenTooExpensiveForAnIdleTimeout(t *testing.T) {
	f := newFixture(t)
	large := f.ReadyNode(coretest.OnDemand("r.64", "a"))
	f.Pool.Assign(f.Step.Now, large, 9, cpus(1))
	f.wantPlan("start on n-1")

	f.StepAt(4 * time.Minute)
	f.wantPlan("start on n-1")

	f.StepAt(5 * time.Minute)
	f.wantPlan("launch")
}

func TestPassingOverAndReservingAreLoggedOnlyWhenTheyBegin(t *testing.T) {
	f := newFixture(t)
	node := f.ReadyNode(usual())
	logged := func(plan scheduler.Plan) []string {
		f.planner.RecordExceptions(&plan)
		var actions []string
		for _, d := range f.Step.Take().Changes.Decisions {
			actions = append(actions, d.Action)
		}
		return actions
	}
	plan := scheduler.Plan{
		PassedOver: []container.NodeID{node.ID},
		Reserved:   &scheduler.Reservation{Node: node.ID, Container: 1},
	}
	both := []string{model.ActionPassOver, model.ActionReserve}

	coretest.Equal(t, "when they begin", logged(plan), both)
	coretest.Equal(t, "while they last", logged(plan), nil)
	coretest.Equal(t, "when they end", logged(scheduler.Plan{}), nil)
	coretest.Equal(t, "when they begin again", logged(plan), both)
}

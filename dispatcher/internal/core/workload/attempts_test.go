package workload_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// runningFixture returns a fixture in which c-1 runs its first attempt on n-1.
func runningFixture(t *testing.T, r container.Request) (*fixture, *worker.Node) {
	f := newFixture(t)
	f.submit(r)
	node := f.newNode()
	f.run(1, node)
	return f, node
}

// order returns an order for the agent of n-1.
func order(kind model.OrderKind, a wire.Attempt) model.Order {
	return model.Order{Session: 1, Kind: kind, Attempt: a}
}

func TestAnAttemptFromItsPlacementToItsExit(t *testing.T) {
	f := newFixture(t)
	node := f.newNode()
	f.submit(container.Request{Count: 2})

	f.StepAt(time.Second)
	f.work.Attempts.Begin(2, node)
	out := f.wantChanges("c-2 locked (starting)")
	start := model.Order{Session: 1, Kind: model.OrderStart, Attempt: attempt(2, 1), Group: 1, Offset: 1, Resources: defaultResources()}
	coretest.Equal(t, "orders", out.Effects.Orders, []model.Order{start})
	coretest.Equal(t, "containers on the node", node.Containers, []container.ID{2})
	coretest.Equal(t, "CPUs accounted for", f.accounts.began, container.CPU)
	f.wantQueues(queue(1))

	f.StepAt(3 * time.Second)
	effect := f.work.Attempts.HandleReport(node, wire.Report{Attempt: attempt(2, 1), Started: f.Step.Now})
	out = f.wantChanges("c-2 running")
	coretest.Equal(t, "effect", effect, workload.ReportEffect{Started: true, Class: 1})
	coretest.Equal(t, "time from queued to running", out.Measurements.Starts, []time.Duration{3 * time.Second})

	f.StepAt(time.Hour + time.Second)
	f.report(node, attempt(2, 1), wire.Result{Ending: wire.Exited, ExitCode: new(0)})
	out = f.wantChanges("c-2 complete (exit)")
	coretest.Equal(t, "orders", out.Effects.Orders, []model.Order{order(model.OrderForget, attempt(2, 1))})
	coretest.Equal(t, "cost of a quarter of the node for an hour", out.Changes.Transitions[0].Cost, 0.05)
	coretest.Equal(t, "the node's state", node.State, worker.Idle)
	coretest.Equal(t, "ended attempts", f.accounts.ended, []model.EndedAttempt{{
		Kind:  model.ChargeWork,
		Owner: "ann",
		Group: 1,
		CPUs:  container.CPU,
		Bill:  model.Bill{Rate: 0.05, Placed: coretest.At(time.Second)},
		Ended: f.Step.Now,
	}})
}

// A container that is at fault fails, and one whose node is at fault is tried again.
func TestWhatEachEndingDoesToTheContainerAndItsNode(t *testing.T) {
	for ending, want := range map[wire.Ending]struct {
		change string
		node   worker.State
	}{
		wire.Exited:      {"c-1 failed (exit)", worker.Idle},
		wire.OutOfMemory: {"c-1 failed (out_of_memory)", worker.Idle},
		wire.TimedOut:    {"c-1 failed (timeout)", worker.Idle},
		wire.BadImage:    {"c-1 failed (image_error)", worker.Idle},
		wire.BadInput:    {"c-1 failed (input_error)", worker.Idle},
		wire.BadOutput:   {"c-1 failed (output_error)", worker.Idle},
		wire.Interrupted: {"c-1 queued", worker.Idle},
		wire.NodeFailed:  {"c-1 queued", worker.Terminating},
		wire.DiskFull:    {"c-1 queued", worker.Terminating},
		wire.ShutDown:    {"c-1 queued", worker.Terminating},
	} {
		t.Run(string(ending), func(t *testing.T) {
			f, node := runningFixture(t, container.Request{})
			f.report(node, attempt(1, 1), wire.Result{Ending: ending, ExitCode: new(1)})
			f.wantChanges(want.change)
			coretest.Equal(t, "the node's state", node.State, want.node)
		})
	}
}

func TestALostAttemptIsRetriedFromItsOldPlaceUntilMaxAttempts(t *testing.T) {
	f, node := runningFixture(t, container.Request{Count: 3, MaxAttempts: 2})
	f.wantQueues(queue(2, 3))

	f.StepAt(time.Hour)
	f.Terminate(node)
	f.work.Attempts.LoseAll(node)
	out := f.wantChanges("c-1 queued")
	coretest.Equal(t, "note", out.Changes.Transitions[0].Note, "attempt 1 was lost: n-1 is gone (an operator asked)")
	f.wantQueues(queue(1, 2, 3))

	node = f.newNode()
	f.work.Attempts.Begin(1, node)
	f.StepAt(2 * time.Hour)
	f.work.Attempts.LoseAll(node)
	out = f.wantChanges("c-1 failed (attempts_exhausted)")
	coretest.Equal(t, "cost of both attempts", out.Changes.Transitions[0].Cost, 0.10)
	coretest.Equal(t, "the first charge", f.accounts.ended[0].Kind, model.ChargeLost)
	coretest.Equal(t, "the second charge", f.accounts.ended[1].Kind, model.ChargeLost)
}

func TestSpotInterruptionsUseNoAttemptAndTheSecondMovesWorkOnDemand(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Spot: new(true), MaxAttempts: 1})
	interrupt := func() container.Needs {
		node := f.ReadyNode(coretest.Spot("m.4", "a"))
		f.work.Attempts.Begin(1, node)
		f.Pool.Reclaim(f.Step.Now, node, coretest.At(2*time.Minute))
		f.work.Attempts.LoseAll(node)
		return f.wantQueues(queue(1))[0].Needs
	}
	coretest.Equal(t, "may use spot after one interruption", interrupt().Spot, true)
	coretest.Equal(t, "may use spot after two", interrupt().Spot, false)
}

func TestAttemptsLostDuringATakeOverAreNotCounted(t *testing.T) {
	f := newFixture(t)
	f.load(model.Stored{TakingOver: true})
	f.submit(container.Request{MaxAttempts: 1})
	node := f.newNode()
	f.run(1, node)
	f.work.Attempts.LoseAll(node)
	f.wantChanges("c-1 queued")

	f.work.Attempts.EndTakeOver()
	f.work.Attempts.Begin(1, node)
	f.work.Attempts.LoseAll(node)
	f.wantChanges("c-1 locked (starting)", "c-1 failed (attempts_exhausted)")
}

func TestAContainerThatFilledADiskIsRetriedWithMore(t *testing.T) {
	f, node := runningFixture(t, container.Request{})
	f.report(node, attempt(1, 1), wire.Result{Ending: wire.DiskFull, Disk: 80 * container.GiB})
	coretest.Equal(t, "disk", f.wantQueues(queue(1))[0].Needs.Disk, 160*container.GiB)
}

func TestANodeCannotStartContainersOnlyIfItFailedBeforeTheStart(t *testing.T) {
	f, node := runningFixture(t, container.Request{Count: 2})
	f.work.Attempts.Begin(2, node)

	started := f.report(node, attempt(1, 1), wire.Result{Ending: wire.NodeFailed, Started: f.Step.Now})
	coretest.Equal(t, "after the start", started.NodeCannotStart, false)
	neverStarted := f.report(node, attempt(2, 1), wire.Result{Ending: wire.NodeFailed})
	coretest.Equal(t, "before the start", neverStarted.NodeCannotStart, true)
}

func TestTheResultOfAnOldAttemptIsOnlyAcknowledged(t *testing.T) {
	f, node := runningFixture(t, container.Request{})
	f.report(node, attempt(1, 1), wire.Result{Ending: wire.Interrupted})
	f.work.Attempts.Begin(1, node)
	f.Step.Take()

	f.report(node, attempt(1, 1), wire.Result{Ending: wire.Exited, ExitCode: new(0)})
	out := f.wantChanges()
	coretest.Equal(t, "orders", out.Effects.Orders, []model.Order{order(model.OrderForget, attempt(1, 1))})
}

func TestACancelledContainerKeepsRunningUntilItsNodeConfirms(t *testing.T) {
	f, node := runningFixture(t, container.Request{})
	f.change(model.Cancel, 1)
	out := f.wantChanges("c-1 running, cancelling")
	coretest.Equal(t, "orders", out.Effects.Orders, []model.Order{order(model.OrderStop, attempt(1, 1))})
	coretest.Equal(t, "cancelled a second time", f.change(model.Cancel, 1), 0)

	f.report(node, attempt(1, 1), wire.Result{Ending: wire.Stopped})
	f.wantChanges("c-1 cancelled (cancelled)")
}

// The container may still be running, and two attempts must never run at once.
func TestAContainerOnAnUnreachableNodeIsNotRetriedUntilTheNodeIsGone(t *testing.T) {
	f, node := runningFixture(t, container.Request{})
	f.Disconnect(node)
	f.work.Attempts.WaitIfUnreachable(node)
	f.wantChanges()

	f.Terminate(node)
	f.work.Attempts.WaitIfUnreachable(node)
	f.wantChanges("c-1 locked (previous_attempt)")
	f.wantQueues()

	f.work.Attempts.LoseAll(node)
	f.wantQueues(queue(1))
}

func TestAReconnectedAgentGetsTheOrdersThatItMissed(t *testing.T) {
	f, node := runningFixture(t, container.Request{Count: 4})
	f.run(2, node)
	f.run(3, node)
	f.Disconnect(node)
	f.change(model.Cancel, 2)
	f.work.Attempts.Begin(4, node)
	f.Step.Take()

	// The agent has lost c-3, never heard of c-4, and has a c-9 that it should not.
	f.Connect(node)
	current, unknown := f.work.Attempts.Reconcile(node, []wire.Attempt{attempt(1, 1), attempt(2, 1), attempt(9, 1)})

	coretest.Equal(t, "current attempts", current, []wire.Attempt{attempt(1, 1), attempt(2, 1)})
	coretest.Equal(t, "unknown attempts", unknown, []wire.Attempt{attempt(9, 1)})
	out := f.wantChanges("c-3 queued")
	coretest.Equal(t, "orders", out.Effects.Orders, []model.Order{
		order(model.OrderStop, attempt(2, 1)),
		order(model.OrderStop, attempt(9, 1)),
		{Session: 1, Kind: model.OrderStart, Attempt: attempt(4, 1), Group: 1, Offset: 3, Resources: defaultResources()},
	})
}

func TestADownloadUpdatesTheReasonEveryFiveSecondsAndAlwaysCountsAsProgress(t *testing.T) {
	f := newFixture(t)
	node := f.newNode()
	f.submit(container.Request{})
	f.work.Attempts.Begin(1, node)
	reportPull := func(at time.Duration, bytes int64) {
		f.StepAt(at)
		phase := fmt.Sprintf("pulled %d bytes", bytes)
		f.work.Attempts.HandleReport(node, wire.Report{Attempt: attempt(1, 1), Phase: phase, Moved: bytes})
	}

	reportPull(time.Second, 100)
	f.wantChanges("c-1 locked (starting)")

	reportPull(5*time.Second, 200)
	f.wantChanges()
	want := []model.StartingContainer{{
		ID:           1,
		Class:        1,
		Node:         1,
		Owner:        "ann",
		LastProgress: coretest.At(5 * time.Second),
		Message:      "it is on n-1: pulled 100 bytes",
	}}
	coretest.Equal(t, "starting", slices.Collect(f.work.Starting()), want)

	reportPull(6*time.Second, 300)
	coretest.Equal(t, "reason", f.work.ReasonOf(1).Message, "it is on n-1: pulled 300 bytes")
}

func TestTimesFromAWrongNodeClockAreCorrected(t *testing.T) {
	f := newFixture(t)
	node := f.newNode()
	f.submit(container.Request{})
	f.work.Attempts.Begin(1, node)

	f.StepAt(time.Minute)
	f.report(node, attempt(1, 1), wire.Result{
		Ending:  wire.TimedOut,
		Started: coretest.At(-time.Hour),
		Ended:   coretest.At(time.Hour),
	})
	status := f.wantChanges("c-1 failed (timeout)").Changes.Transitions[0]
	coretest.Equal(t, "started", status.Started, node.Created)
	coretest.Equal(t, "ended", status.Ended, f.Step.Now)
}

func TestAContainerWithAnUnreadableRequestLeavesItsNodeAndItsQueue(t *testing.T) {
	f := newFixture(t)
	node := f.newNode()
	f.submit(container.Request{Count: 2})
	f.work.Attempts.Begin(1, node)
	f.Step.Take()

	f.work.Attempts.Quarantine(model.RequestUnreadable{Node: node.ID, Attempt: attempt(1, 1), Err: errors.New("bad JSON")})
	f.wantChanges("c-1 pending (set_aside)")
	f.wantQueues(queue(2))
	coretest.Equal(t, "the node's state", node.State, worker.Idle)
}

func TestStoppingANodesContainersChangesNothingUntilItReports(t *testing.T) {
	f, node := runningFixture(t, container.Request{Count: 2})
	f.run(2, node)

	f.work.Attempts.StopAll(node)
	want := []model.Order{order(model.OrderStop, attempt(1, 1)), order(model.OrderStop, attempt(2, 1))}
	coretest.Equal(t, "orders", f.wantChanges().Effects.Orders, want)

	f.report(node, attempt(1, 1), wire.Result{Ending: wire.Stopped})
	f.wantChanges("c-1 queued")
}

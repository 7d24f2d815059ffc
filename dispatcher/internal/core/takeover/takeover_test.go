package takeover_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/takeover"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

type fixture struct {
	*coretest.Cluster
	t        *testing.T
	takeOver *takeover.TakeOver
	node     *worker.Node
}

// newFixture begins a take-over of a pool with one connected node.
func newFixture(t *testing.T) *fixture {
	c := coretest.NewCluster()
	node := c.ReadyNode(coretest.OnDemand("m.4", "a"))
	return &fixture{Cluster: c, t: t, takeOver: takeover.New(c.Step, c.Pool), node: node}
}

// wantBlocked checks that time alone does not finish the take-over.
func (f *fixture) wantBlocked() {
	f.t.Helper()
	for range 2 {
		coretest.Equal(f.t, "finished", f.takeOver.TryFinish(), false)
		coretest.Equal(f.t, "output", f.Step.Out, model.Output{})
		f.Step.Now = f.Step.Now.Add(time.Minute)
	}
}

// wantFinishedAfterASecond checks that nothing is left to wait for but the quiet time.
func (f *fixture) wantFinishedAfterASecond() {
	f.t.Helper()
	end := f.Step.Now.Add(time.Second)
	coretest.Equal(f.t, "finished at once", f.takeOver.TryFinish(), false)
	coretest.Equal(f.t, "output", f.Step.Out, model.Output{Wake: end})

	f.Step.Now = end
	coretest.Equal(f.t, "finished after a second", f.takeOver.TryFinish(), true)
	coretest.Equal(f.t, "stored as finished", f.Step.Out.Changes.TookOver, true)
}

func TestWaitsForAListing(t *testing.T) {
	f := newFixture(t)
	f.wantBlocked()

	f.List()
	f.wantFinishedAfterASecond()
}

func TestWaitsForASilentNodeToConnect(t *testing.T) {
	f := newFixture(t)
	f.List()
	f.Disconnect(f.node)
	f.wantBlocked()

	f.Connect(f.node)
	f.wantFinishedAfterASecond()
}

func TestWaitsForATerminatingNodeToBeGone(t *testing.T) {
	f := newFixture(t)
	f.List()
	f.Terminate(f.node)
	f.wantBlocked()

	f.List(f.node)
	f.wantFinishedAfterASecond()
}

func TestDoesNotWaitForABootingNode(t *testing.T) {
	f := newFixture(t)
	f.List()
	f.BootingNode(coretest.OnDemand("m.4", "a"))
	f.wantFinishedAfterASecond()
}

func TestWaitsForEveryUnknownAttemptToEnd(t *testing.T) {
	f := newFixture(t)
	f.List()
	first := wire.Attempt{Container: 1, Number: 1}
	second := wire.Attempt{Container: 2, Number: 1}
	f.takeOver.WaitForAttempts(f.node.ID, []wire.Attempt{first, second})

	f.takeOver.AttemptEnded(f.node.ID, first)
	f.takeOver.AttemptEnded(f.node.ID+1, second) // another node's word does not count
	f.wantBlocked()

	f.takeOver.AttemptEnded(f.node.ID, second)
	f.wantFinishedAfterASecond()
}

func TestAnUnknownAttemptEndsWithItsNode(t *testing.T) {
	f := newFixture(t)
	f.takeOver.WaitForAttempts(f.node.ID, []wire.Attempt{{Container: 1, Number: 1}})
	f.List(f.node)
	f.wantFinishedAfterASecond()
}

func TestTheQuietTimeStartsAgainAfterADisconnection(t *testing.T) {
	f := newFixture(t)
	f.List()
	f.takeOver.TryFinish()

	f.StepAt(500 * time.Millisecond)
	f.Disconnect(f.node)
	f.wantBlocked()

	f.Connect(f.node)
	f.wantFinishedAfterASecond()
}

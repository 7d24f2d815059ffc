package workload_test

import (
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// expectRefusal has the engine of a new node refuse a container's first attempt, and checks what that costs.
func (f *fixture) expectRefusal(id container.ID, wantDrained, wantEvidence bool) {
	f.t.Helper()
	node := f.newNode()
	f.work.Attempts.Begin(id, node)
	effect := f.report(node, attempt(id, 1), wire.Result{Ending: wire.NodeFailed, Refused: true})
	coretest.Equal(f.t, "drained", node.State != worker.Idle, wantDrained)
	coretest.Equal(f.t, "evidence", effect.NodeCannotStart, wantEvidence)
}

func TestOneOwnersRefusedRequestCostsOneNodeAndIsNoEvidence(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Count: 3})
	f.expectRefusal(1, true, false)
	f.expectRefusal(2, false, false)
	f.expectRefusal(3, false, false)
}

func TestRefusalsOfTwoOwnersAreEvidence(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{}, container.Request{Owner: "bob", Count: 2})
	f.expectRefusal(1, true, false)
	f.expectRefusal(2, true, true)
	f.expectRefusal(3, true, true)
}

func TestARefusalOfARequestThatHasStartedIsEvidence(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Count: 2})
	f.run(1, f.newNode())
	f.expectRefusal(2, true, true)
}

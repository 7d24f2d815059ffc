// Package takeover decides when it is safe to start work after a backup has
// replaced a live database ("berth restore --take-over").
//
// The nodes may be running attempts that began after the backup was made. The
// database shows those containers as waiting, and starting one now would run it
// twice at once. So nothing starts until every node has either stopped such
// attempts or is gone.
package takeover

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// quietTime gives agents time to discard the attempts that were stopped. The
// restored database will use the same attempt numbers again, and an agent does
// not start an attempt that it already knows.
const quietTime = time.Second

// A TakeOver tracks one take-over until it is complete.
type TakeOver struct {
	step *step.State
	pool *worker.Pool

	stopping   []unknownAttempt
	quietSince time.Time // zero while some node is not accounted for
}

// An unknownAttempt is one that a node has and the database does not.
type unknownAttempt struct {
	node    container.NodeID
	attempt wire.Attempt
}

// New begins a take-over.
func New(s *step.State, pool *worker.Pool) *TakeOver {
	return &TakeOver{step: s, pool: pool}
}

// WaitForAttempts holds the take-over until these attempts, which the node has
// been told to stop, have ended.
func (t *TakeOver) WaitForAttempts(node container.NodeID, attempts []wire.Attempt) {
	for _, attempt := range attempts {
		t.stopping = append(t.stopping, unknownAttempt{node: node, attempt: attempt})
	}
}

// AttemptEnded notes that a node has reported the result of an attempt.
func (t *TakeOver) AttemptEnded(node container.NodeID, attempt wire.Attempt) {
	ended := unknownAttempt{node: node, attempt: attempt}
	t.stopping = slices.DeleteFunc(t.stopping, func(a unknownAttempt) bool { return a == ended })
}

// TryFinish records the take-over as complete if it is, and reports whether it did.
func (t *TakeOver) TryFinish() bool {
	if !t.allNodesAccountedFor() {
		t.quietSince = time.Time{}
		return false
	}
	if t.quietSince.IsZero() {
		t.quietSince = t.step.Now
	}
	if t.step.WakeIfFuture(t.quietSince.Add(quietTime)) {
		return false
	}
	t.step.Out.Changes.TookOver = true
	return true
}

func (t *TakeOver) allNodesAccountedFor() bool {
	// Only a listing reveals the instances that were launched after the backup.
	if !t.pool.HasListed() {
		return false
	}
	for _, node := range t.pool.Unsettled() {
		silent := node.InService() && node.Session == 0
		if silent || node.State == worker.Terminating {
			return false
		}
	}
	mayStillRun := func(a unknownAttempt) bool { return t.pool.Node(a.node) != nil }
	return !slices.ContainsFunc(t.stopping, mayStillRun)
}

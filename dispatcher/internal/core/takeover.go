package core

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// takeOverPause lets the agents forget what they were told to, before an attempt of the same name is made.
const takeOverPause = time.Second

// A takeOver is the time after a backup has taken the place of a live database. The nodes may be
// running attempts that the backup knows nothing of, so nothing starts until all of those are known to be over.
type takeOver struct {
	unknown []stranger // that have been told to stop
	settled time.Time  // since when they are
}

// A stranger is an attempt that a node has, and the database has not.
type stranger struct {
	wire.Attempt
	node container.NodeID
}

func (t *takeOver) reason() container.Reason {
	return container.Reason{Code: container.PreviousAttempt, Message: "a backup has taken over, and a node may still be running an attempt that it does not know of"}
}

// finishTakeOver ends it once the cloud has been listed, and each node is gone or has stopped what it should not run.
func (c *Core) finishTakeOver() {
	t := c.takeOver
	if t == nil {
		return
	}
	unheard := func(n *worker.Node) bool { return n.State == worker.Terminating || n.InService() && n.Session == 0 }
	stopping := func(s stranger) bool { return c.pool.Node(s.node) != nil }
	if !c.pool.HasListed() || slices.ContainsFunc(c.pool.Unsettled(), unheard) || slices.ContainsFunc(t.unknown, stopping) {
		t.settled = time.Time{}
		return
	}
	if t.settled.IsZero() {
		t.settled = c.now
	}
	if c.passed(t.settled.Add(takeOverPause)) {
		c.takeOver, c.scratch.nodes, c.marks.rest, c.output.Changes.TookOver = nil, nil, nil, true
	}
}

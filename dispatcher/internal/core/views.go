package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// reconnectGrace is how long a node whose agent has no connection is counted
// on, so that a restart of the dispatcher does not launch a second pool.
const reconnectGrace = 10 * time.Second

// viewNodes returns the pool as the scheduler sees it. The view of a settled
// node stands from one pass to the next, until the node changes.
func (c *Core) viewNodes() []scheduler.Node {
	views, stale := c.scratch.nodes, c.pool.Revised()
	if views == nil {
		views, stale = []scheduler.Node{}, slices.Clone(c.pool.Nodes())
	}
	for _, n := range append(stale, c.pool.Unsettled()...) {
		i, had := slices.BinarySearchFunc(views, n.ID, func(v scheduler.Node, id container.NodeID) int { return cmp.Compare(v.ID, id) })
		switch gone := c.pool.PresumedGone(n); {
		case n.State == worker.Terminated || !gone.IsZero() && c.passed(gone):
			if had {
				views = slices.Delete(views, i, i+1)
			}
		case had:
			views[i] = c.view(n)
		default:
			views = slices.Insert(views, i, c.view(n))
		}
	}
	c.scratch.nodes = views
	return views
}

func (c *Core) view(n *worker.Node) scheduler.Node {
	view := scheduler.Node{ID: n.ID, Offering: n.Offering, Size: n.Size, Used: n.Used, Containers: len(n.Containers), IdleSince: n.Since}
	if view.Phase, view.Awaited = c.phase(n); n.Joined.IsZero() {
		view.Size = c.usable(n.Offering)
	}
	return view
}

// phase returns what a node is good for and, if it is coming, what to tell those who wait for it.
func (c *Core) phase(n *worker.Node) (scheduler.Phase, container.Reason) {
	switch {
	case n.State == worker.Terminating:
		return scheduler.Leaving, container.Reason{}
	case n.Held || n.State == worker.Draining:
		return scheduler.Closed, container.Reason{}
	case n.Session != 0 && c.takeOver != nil:
		return scheduler.Coming, c.takeOver.reason()
	case n.Session != 0:
		return scheduler.Ready, container.Reason{}
	case n.State == worker.Booting:
		return scheduler.Coming, container.Reason{Code: container.NodeBooting, Message: "a node of type " + n.Offering.String() + " is booting"}
	case n.State == worker.Launching:
		if doubt := c.pool.Doubt(n); doubt != nil {
			return scheduler.Coming, refusal(n.Offering, doubt)
		}
		return scheduler.Coming, scheduler.Launching(n.Offering)
	case !c.passed(c.pool.SilentSince(n).Add(reconnectGrace)):
		return scheduler.Coming, container.Reason{Code: container.NodeBooting, Message: "a node that has room for it is reconnecting"}
	default:
		return scheduler.Closed, container.Reason{}
	}
}

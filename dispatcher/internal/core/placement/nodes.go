package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// reconnectGrace is how long the scheduler still counts on a node whose agent is
// not connected. Without it, a restart of the dispatcher would launch a second pool.
const reconnectGrace = 10 * time.Second

// refreshNodes brings the scheduler's view of the pool up to date.
//
// Most nodes of a large pool are connected and unchanged, and their entries are
// kept. It visits only the nodes that have changed, and those that are coming,
// going or silent, whose entries also depend on the time.
func (p *Planner) refreshNodes() []scheduler.Node {
	changed := p.pool.Revised()
	if p.nodes == nil {
		p.nodes = []scheduler.Node{}
		changed = p.pool.Nodes()
	}
	for _, node := range changed {
		p.refreshNode(node)
	}
	for _, node := range p.pool.Unsettled() {
		p.refreshNode(node)
	}
	return p.nodes
}

func (p *Planner) refreshNode(node *worker.Node) {
	gone := node.State == worker.Terminated
	if presumedGone := p.pool.PresumedGone(node); !gone && !presumedGone.IsZero() {
		gone = !p.step.WakeIfFuture(presumedGone)
	}

	i, found := slices.BinarySearchFunc(p.nodes, node.ID, func(n scheduler.Node, id container.NodeID) int {
		return cmp.Compare(n.ID, id)
	})
	switch {
	case gone && found:
		p.nodes = slices.Delete(p.nodes, i, i+1)
	case !gone && found:
		p.nodes[i] = p.describe(node)
	case !gone:
		p.nodes = slices.Insert(p.nodes, i, p.describe(node))
	}
}

func (p *Planner) describe(node *worker.Node) scheduler.Node {
	size := node.Size
	if node.Joined.IsZero() {
		size = p.usableSize(node.Offering)
	}
	phase, reason := p.phaseOf(node)
	return scheduler.Node{
		ID:         node.ID,
		Offering:   node.Offering,
		Phase:      phase,
		Size:       size,
		Used:       node.Used,
		Mounted:    node.Mounted,
		Containers: len(node.Containers),
		IdleSince:  node.Since,
		Unused:     node.State == worker.Idle && node.Since.Equal(node.Joined),
		Launched:   node.Created,
		Awaited:    reason,

		Lacks:         node.Lacks(),
		MissingMounts: node.MissingMounts,
	}
}

// phaseOf returns whether a node can take work. For one that will soon, it also
// returns the reason to give the containers that wait for it.
func (p *Planner) phaseOf(node *worker.Node) (scheduler.Phase, container.Reason) {
	connected := node.Session != 0
	switch {
	case node.State == worker.Terminating:
		return scheduler.Leaving, container.Reason{}
	case node.Held || node.State == worker.Draining:
		return scheduler.Closed, container.Reason{}
	case connected && p.takingOver:
		return scheduler.Coming, explain.TakeOverInProgress()
	case connected:
		return scheduler.Ready, container.Reason{}
	case node.Joined.IsZero() && p.IsUnreliable != nil && p.IsUnreliable(node):
		return scheduler.Closed, container.Reason{}
	case node.State == worker.Booting:
		return scheduler.Coming, explain.NodeBooting(node.Offering)
	case node.State == worker.Launching:
		if err := p.pool.LaunchError(node); err != nil {
			return scheduler.Coming, explain.LaunchRefused(node.Offering, err)
		}
		return scheduler.Coming, scheduler.Launching(node.Offering)
	}

	// The node has joined before, and its agent is disconnected.
	if p.step.WakeIfFuture(p.pool.SilentSince(node).Add(reconnectGrace)) {
		return scheduler.Coming, explain.NodeReconnecting()
	}
	return scheduler.Closed, container.Reason{}
}

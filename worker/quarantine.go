package worker

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// Quarantine takes nodes out of use if their stored state cannot be read, so
// that one damaged row does not stop the dispatcher. It applies to the nodes in
// damaged, and to those that have yet to join and whose launch is unreadable.
//
// Call it after assigning the stored containers to their nodes. A node then
// drains, and its containers run on. A node that has no instance yet is dropped;
// if its instance appears later, it is terminated as an orphan.
func (p *Pool) Quarantine(now time.Time, damaged []container.NodeID) {
	for _, n := range p.nodes {
		needsLaunch := n.State == Launching || n.State == Booting
		if slices.Contains(damaged, n.ID) {
			p.quarantineNode(now, n, unreadableNodeCause())
		} else if needsLaunch && p.findLaunch(n.Launch) == nil {
			p.quarantineNode(now, n, unreadableLaunchCause())
		}
	}
	p.removeTerminatedNodes()
}

func (p *Pool) quarantineNode(now time.Time, n *Node, cause Cause) {
	if n.State != Launching {
		p.Drain(now, n, cause)
		return
	}

	if l := p.findLaunch(n.Launch); l != nil {
		l.unfilled = slices.DeleteFunc(l.unfilled, func(other *Node) bool { return other == n })
	}
	n.Cause = cause
	p.setState(now, n, Terminated)
	p.notify(Notice{Kind: NodeDropped, Node: n})
}

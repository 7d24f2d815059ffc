package worker

// A pool reports what has changed in three ways, each for a different reader:
// Flush for the database, Notices for code that has to react, and Revised for
// code that keeps its own view of the nodes.

import (
	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// Changes is what the caller has to store to bring the database up to date with a [Pool].
type Changes struct {
	// Launches lists the new launches.
	Launches []Launch

	// Nodes lists the records that are new or have changed.
	Nodes []Record

	// Dropped lists the nodes that were asked for, but will never have an instance.
	Dropped []container.NodeID
}

// Flush returns what has to be stored since it was last called.
func (p *Pool) Flush() Changes {
	changes := Changes{Launches: p.newLaunches}
	for _, n := range p.dirty {
		n.inDirty = false
		if n.State == Terminated && n.Instance == "" {
			changes.Dropped = append(changes.Dropped, n.ID)
		} else {
			changes.Nodes = append(changes.Nodes, n.Record)
		}
	}
	p.dirty = nil
	p.newLaunches = nil
	return changes
}

// markDirty notes that a node's Record has changed, and has to be stored.
func (p *Pool) markDirty(n *Node) {
	p.markRevised(n)
	if !n.inDirty {
		n.inDirty = true
		p.dirty = append(p.dirty, n)
	}
}

// Revision returns a number that increases whenever the record, the session or the load of any node changes.
func (p *Pool) Revision() int { return p.revision }

// Revised returns the nodes whose record, session or load has changed since it was last called.
func (p *Pool) Revised() []*Node {
	revised := p.revised
	for _, n := range revised {
		n.inRevised = false
	}
	p.revised = nil
	return revised
}

// markRevised notes that a node's record, session or load has changed.
func (p *Pool) markRevised(n *Node) {
	p.revision++
	if !n.inRevised {
		n.inRevised = true
		p.revised = append(p.revised, n)
	}
}

// A Notice is an event in the life of a node or a launch that the caller may have to react to.
type Notice struct {
	Kind NoticeKind

	// Node is set for BootFailed, and for the kinds whose names begin with Node.
	Node *Node

	// Launch is set for LaunchDelivered and LaunchFailed, and for BootFailed if the launch is known.
	Launch *Launch

	// Err is set for LaunchFailed. It is also set for BootFailed if the cloud
	// rejected the launch after it had named the instance.
	Err *cloud.Error

	// Text is the instance's id for ForeignInstance, and the size that the agent reported for NodeReady.
	Text string
}

// A NoticeKind says what a [Notice] is about.
type NoticeKind int

const (
	// LaunchDelivered means that the cloud has named the first instance of a launch.
	LaunchDelivered NoticeKind = iota
	// LaunchFailed means that a launch is over, and has given no instance.
	LaunchFailed
	// NodeAdopted means that a node's instance was found in a listing, and not in the reply to its launch.
	NodeAdopted
	// NodeReady means that a node's agent has joined.
	NodeReady
	// BootFailed means that a booting node will never join. NodeEnding follows.
	BootFailed
	// NodeDraining means that a node has begun to drain.
	NodeDraining
	// NodeEnding means that a node has begun to terminate.
	NodeEnding
	// NodeGone means that a node's instance no longer runs, so its containers can safely run elsewhere.
	NodeGone
	// NodeDropped means that a node was quarantined before it had an instance.
	NodeDropped
	// ForeignInstance means that an instance has this cluster's name, but the
	// identity of another database. The pool leaves it alone.
	ForeignInstance
)

// Notices returns, in order, what has happened since it was last called.
func (p *Pool) Notices() []Notice {
	notices := p.notices
	p.notices = nil
	return notices
}

func (p *Pool) notify(n Notice) { p.notices = append(p.notices, n) }

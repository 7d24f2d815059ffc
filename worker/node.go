// Package worker is the pool: the life cycle of each node, from the launch that
// asks for it until the cloud says that it is gone.
//
// It is a state machine. It is told the time and what happened, and [Pool.Flush]
// tells what changed; it reads no clock and does no I/O.
package worker

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// A State is where a node is in its life.
type State string

// The states, in the order that a node meets them.
const (
	Launching   State = "launching" // asked for; the cloud has named no instance yet
	Booting     State = "booting"   // its agent has not yet reported
	Idle        State = "idle"
	Busy        State = "busy"
	Draining    State = "draining" // it takes no more work, and ends when it has none
	Terminating State = "terminating"
	Terminated  State = "terminated"
)

// States returns every state, in order.
func States() []State {
	return []State{Launching, Booting, Idle, Busy, Draining, Terminating, Terminated}
}

// A Cause says why a node drains or ends.
type Cause struct{ Code, Message string }

// The codes of the causes that, on a spot node, mean that the cloud has taken it back.
const (
	causeNotice   = "spot_interruption"
	causeShutdown = "shutting_down"
	causeEnded    = "instance_ended"
	causeLost     = "lost"
)

// A Record is what is stored of a node.
type Record struct {
	ID       container.NodeID
	Launch   int64 // 0 for a stray
	Instance string
	Offering cloud.Offering
	State    State
	Held     bool                // kept alive, and free of new work, by an operator
	Size     container.Resources // as its agent reported; zero until then
	KeyHash  string              // of its agent's key; empty until it joins
	Cause    Cause
	Created  time.Time
	Joined   time.Time
	Since    time.Time // when it entered State
}

// A Node is a node that is not yet gone. Only its [Pool] changes it.
type Node struct {
	Record
	Session    int64     // its agent's connection; 0 if there is none
	Heard      time.Time // when its agent was last heard, while it has no Session
	Containers []container.ID
	Used       container.Resources

	dirty        bool
	revised      bool      // it is in Pool.revised
	endDue       time.Time // when to ask, or ask again, for its termination
	endTaken     time.Time // when the cloud accepted that, or last listed it afterwards
	excused      bool      // it fell silent with most of the pool, and no agent has been heard from since
	endFailures  int
	endBatch     int       // the most instances that its termination may name; 0 until one is refused
	shortfall    string    // why its agent has been turned away
	seenIn       int       // the last listing that had it
	missingSince time.Time // the first of the listings that have lacked it since
}

// InService reports whether the node has joined, and is not being ended.
func (n *Node) InService() bool { return n.State == Idle || n.State == Busy || n.State == Draining }

// Reclaimed reports whether n is a spot node that is going, or has gone, unasked.
// The notice is not certain to come, so one that just vanishes counts too.
func (n *Node) Reclaimed() bool {
	return n.Offering.Spot && slices.Contains([]string{causeNotice, causeShutdown, causeEnded, causeLost}, n.Cause.Code)
}

// WillTerminate reports whether n will end whatever berth or an operator does.
func (n *Node) WillTerminate() bool {
	return n.State == Terminating || n.Cause.Code == causeNotice || n.Cause.Code == causeShutdown
}

// PresumedGone returns from when a node need not count against the pool's
// limits, or zero. The cloud has agreed to end it, and no listing has shown it
// since; so listings that fail do not stop launches. Its containers still wait for proof.
func (p *Pool) PresumedGone(n *Node) time.Time {
	if n.endTaken.IsZero() || n.Session != 0 {
		return time.Time{}
	}
	return n.endTaken.Add(2 * p.missingGrace(n))
}

func (p *Pool) setState(now time.Time, n *Node, state State) {
	was, wasSettled := n.State, n.settled()
	if was == state {
		return
	}
	n.State, n.Since = state, now
	p.touch(n)
	if was == Idle {
		p.idle--
	} else if state == Idle {
		p.idle++
	}
	p.census.current = p.census.current && wasSettled && n.settled()
	p.ended = p.ended || state == Terminated
}

func (p *Pool) setSession(n *Node, session int64) {
	n.Session, p.census.current = session, false
	p.revise(n)
}

// Revision grows with each change to the record, the session or the load of any node.
func (p *Pool) Revision() int { return p.revision }

// Revised returns the nodes that have changed in that way since it was last called.
func (p *Pool) Revised() []*Node {
	revised := p.revised
	for _, n := range revised {
		n.revised = false
	}
	p.revised = nil
	return revised
}

func (p *Pool) revise(n *Node) {
	if p.revision++; !n.revised {
		n.revised, p.revised = true, append(p.revised, n)
	}
}

func (p *Pool) touch(n *Node) {
	if p.revise(n); !n.dirty {
		n.dirty, p.dirty = true, append(p.dirty, n)
	}
}

// Assign puts a container on a node.
func (p *Pool) Assign(now time.Time, n *Node, id container.ID, need container.Resources) {
	n.Containers, n.Used = append(n.Containers, id), n.Used.Plus(1, need)
	p.settle(now, n)
}

// Release takes a container off a node.
func (p *Pool) Release(now time.Time, n *Node, id container.ID, need container.Resources) {
	n.Containers = slices.DeleteFunc(n.Containers, func(other container.ID) bool { return other == id })
	n.Used = n.Used.Plus(-1, need)
	p.settle(now, n)
}

// settle brings the state of a node in line with its load.
func (p *Pool) settle(now time.Time, n *Node) {
	p.revise(n)
	switch empty := len(n.Containers) == 0; {
	case n.State == Draining && empty && !n.Held:
		p.StartTermination(now, n, n.Cause)
	case n.State == Busy && empty:
		p.setState(now, n, Idle)
	case n.State == Idle && !empty:
		p.setState(now, n, Busy)
	}
}

// Hold keeps a node alive, and free of new work.
func (p *Pool) Hold(n *Node) {
	n.Held = true
	p.touch(n)
}

// Drain lets a node finish its work, and then ends it.
func (p *Pool) Drain(now time.Time, n *Node, cause Cause) {
	switch n.State {
	case Booting:
		p.StartTermination(now, n, cause)
	case Idle, Busy:
		n.Cause = cause
		p.setState(now, n, Draining)
		p.notify(Notice{Kind: NodeDraining, Node: n})
		p.settle(now, n)
	default:
	}
}

// Reclaim drains a node that the cloud has said it will take back.
func (p *Pool) Reclaim(now time.Time, n *Node, at time.Time) {
	p.doom(now, n, Cause{causeNotice, "the cloud gave notice that it takes this spot node back at " + at.UTC().Format(time.RFC3339)})
}

// ShuttingDown drains a node whose agent has been told to stop.
func (p *Pool) ShuttingDown(now time.Time, n *Node) {
	p.doom(now, n, Cause{causeShutdown, "its agent was told to stop"})
}

// doom drains a node, even one that drains already for a cause that could be undone.
func (p *Pool) doom(now time.Time, n *Node, cause Cause) {
	if !n.WillTerminate() {
		p.setState(now, n, Busy)
		p.Drain(now, n, cause)
	}
}

// Resume undoes Hold and Drain.
func (p *Pool) Resume(now time.Time, n *Node) {
	n.Held = false
	p.touch(n)
	if n.State == Draining {
		n.Cause = Cause{}
		p.setState(now, n, Busy)
		p.settle(now, n)
	}
}

// StartTermination makes the termination of a node that has an instance due. Its containers
// stay on it until its agent reports them over, or it is gone.
func (p *Pool) StartTermination(now time.Time, n *Node, cause Cause) {
	if n.State == Terminating || n.State == Terminated {
		return
	}
	n.Cause, n.endDue = cause, now
	p.setState(now, n, Terminating)
	p.notify(Notice{Kind: NodeEnding, Node: n})
}

package worker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// When at least this many nodes, and most of all, are silent at once, the
	// fault is probably on the dispatcher's side, and busy ones get longer.
	massSilence      = 3
	massSilenceGrace = 10 // times pool.lost_timeout
)

// Stored is what a [Pool] starts from.
type Stored struct {
	Identity   string             // of the database; it tells our instances from others'
	Nodes      []Record           // those not terminated, in order of id
	Launches   []Launch           // those that Nodes refer to and that can be read, in order of id
	Damaged    []container.NodeID // the Nodes whose offering or size cannot be read
	LastNode   container.NodeID
	LastLaunch int64
}

// Changes is what has to be stored of a [Pool].
type Changes struct {
	Launches []Launch
	Nodes    []Record
	Dropped  []container.NodeID // asked for, and never given
}

// A Notice is a turn in the life of a node or a launch that others act on.
type Notice struct {
	Kind   NoticeKind
	Node   *Node        // of the Node and Boot kinds
	Launch *Launch      // of the Launch kinds
	Err    *cloud.Error // of LaunchFailed, and of BootFailed if the cloud refused the instance after all
	Text   string       // of ForeignInstance: its id; of NodeReady: the size that it reports
}

// A NoticeKind is the kind of a [Notice].
type NoticeKind int

// The kinds of notice.
const (
	LaunchDelivered NoticeKind = iota // the cloud named one instance or more
	LaunchFailed
	NodeAdopted // a listing, not a reply, named its instance
	NodeReady
	BootFailed // NodeEnding follows
	NodeDraining
	NodeEnding
	NodeGone
	NodeDropped     // it had no instance yet, and is set aside
	ForeignInstance // it has our cluster's name and another identity, and is left alone
)

// A Pool is the nodes of one cluster.
type Pool struct {
	cluster, identity string
	limits            config.Pool
	cloud             config.Cloud

	nodes      []*Node // in order of id
	byInstance map[string]*Node
	launches   []*Launch // in order of id
	open       []*Launch // those of them that may have unfilled nodes
	lastNode   container.NodeID
	lastLaunch int64
	census     census
	revision   int
	idle       int  // how many nodes are
	ended      bool // some node is terminated

	listening time.Time // deadlines count from here at the earliest
	listing   listing

	dirty   []*Node
	revised []*Node
	changes Changes
	notices []Notice
}

// NewPool returns a pool that begins to listen now. No agent is connected to
// it, and the outcome of every unanswered launch is unknown.
func NewPool(now time.Time, c *config.Config, s Stored) *Pool {
	p := &Pool{cluster: c.Cluster, identity: s.Identity, limits: c.Pool, cloud: c.Cloud,
		byInstance: map[string]*Node{}, lastNode: s.LastNode, lastLaunch: s.LastLaunch,
		listening: now, listing: listing{due: now, expected: now, foreign: map[string]bool{}}}
	for _, l := range s.Launches {
		l.calls, l.repeatDue = 1, now
		p.launches, p.open = append(p.launches, &l), append(p.open, &l)
	}
	for _, r := range s.Nodes {
		n := &Node{Record: r, Heard: now, endDue: now}
		if p.nodes = append(p.nodes, n); n.State == Idle {
			p.idle++
		}
		if n.Instance != "" {
			p.byInstance[n.Instance] = n
		}
		if l := p.launch(n.Launch); l != nil {
			l.alive++
			if n.State == Launching {
				l.unfilled = append(l.unfilled, n)
			}
		}
	}
	return p
}

// Nodes returns the nodes in order of id. The caller must not change the slice.
func (p *Pool) Nodes() []*Node { return p.nodes }

// Node returns the node with the given id, or nil if it is gone.
func (p *Pool) Node(id container.NodeID) *Node {
	if i, ok := slices.BinarySearchFunc(p.nodes, id, func(n *Node, id container.NodeID) int { return cmp.Compare(n.ID, id) }); ok {
		return p.nodes[i]
	}
	return nil
}

func (p *Pool) add(now time.Time, r Record) *Node {
	p.lastNode++
	r.ID, r.Created, r.Since = p.lastNode, now, now
	n := &Node{Record: r}
	p.nodes, p.census.current = append(p.nodes, n), false
	p.touch(n)
	return n
}

// forget removes the nodes that are terminated, and the launches that have no others.
func (p *Pool) forget() {
	if !p.ended {
		return
	}
	p.ended, p.census.current = false, false
	p.nodes = slices.DeleteFunc(p.nodes, func(n *Node) bool {
		if n.State != Terminated {
			return false
		}
		delete(p.byInstance, n.Instance)
		if l := p.launch(n.Launch); l != nil {
			l.alive--
		}
		return true
	})
	p.launches = slices.DeleteFunc(p.launches, func(l *Launch) bool { return l.alive == 0 })
}

func (p *Pool) notify(n Notice) { p.notices = append(p.notices, n) }

// Notices returns what has happened since it was last called.
func (p *Pool) Notices() []Notice {
	notices := p.notices
	p.notices = nil
	return notices
}

// Flush returns what has changed since it was last called.
func (p *Pool) Flush() Changes {
	changes := p.changes
	for _, n := range p.dirty {
		if n.dirty = false; n.State == Terminated && n.Instance == "" {
			changes.Dropped = append(changes.Dropped, n.ID)
		} else {
			changes.Nodes = append(changes.Nodes, n.Record)
		}
	}
	p.dirty, p.changes = nil, Changes{}
	return changes
}

// RestartDeadlines restarts every deadline, after a time in which nobody was listening.
func (p *Pool) RestartDeadlines(now time.Time) { p.listening = now }

// SilentSince returns when the silence of a node with no Session began to count.
func (p *Pool) SilentSince(n *Node) time.Time { return p.counted(n.Heard) }

func (p *Pool) counted(from time.Time) time.Time {
	if from.Before(p.listening) {
		return p.listening
	}
	return from
}

// Expire acts on the deadlines that have passed.
func (p *Pool) Expire(now time.Time) {
	p.open = slices.DeleteFunc(p.open, func(l *Launch) bool { return len(l.unfilled) == 0 })
	for _, l := range p.open {
		if !now.Before(p.launchDeadline(l)) {
			p.fail(now, l, cmp.Or(l.Doubt, &cloud.Error{Message: "the cloud did not answer"}))
		}
	}
	together := p.silentTogether()
	for _, n := range p.Unsettled() {
		n.excused = n.Session == 0 && (n.excused || together)
		switch deadline, ok := p.deadline(n); {
		case !ok || now.Before(deadline):
		case n.State == Booting:
			p.failBoot(now, n, Cause{"boot_timeout", fmt.Sprintf("%s within pool.boot_timeout (%s)", cmp.Or(n.shortfall, "no agent reported"), p.limits.BootTimeout)}, nil)
		default:
			p.StartTermination(now, n, Cause{causeLost, fmt.Sprintf("its agent was silent for longer than pool.lost_timeout (%s)", p.limits.LostTimeout)})
		}
	}
}

// NextDeadline returns when Expire will next have work; zero for never.
func (p *Pool) NextDeadline() time.Time {
	var next time.Time
	for _, l := range p.open {
		if len(l.unfilled) > 0 {
			next = earliest(next, p.launchDeadline(l))
		}
	}
	for _, n := range p.Unsettled() {
		if deadline, ok := p.deadline(n); ok {
			next = earliest(next, deadline)
		}
	}
	return next
}

// deadline returns by when the agent of n must be heard, if it must.
func (p *Pool) deadline(n *Node) (time.Time, bool) {
	busy := len(n.Containers) > 0
	switch {
	case n.Session != 0, n.Held && !busy:
		return time.Time{}, false
	case n.State == Booting:
		return p.joinDeadline(n), true
	case busy && n.excused:
		return p.SilentSince(n).Add(massSilenceGrace * time.Duration(p.limits.LostTimeout)), n.InService()
	default:
		return p.SilentSince(n).Add(time.Duration(p.limits.LostTimeout)), n.InService()
	}
}

func (p *Pool) failBoot(now time.Time, n *Node, cause Cause, refusal *cloud.Error) {
	p.notify(Notice{Kind: BootFailed, Node: n, Err: refusal})
	p.StartTermination(now, n, cause)
}

// earliest treats the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// backoff doubles from a second to about a minute.
func backoff(failures int) time.Duration { return time.Second << min(max(failures-1, 0), 6) }

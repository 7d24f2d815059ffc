package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

// Stored is the state from the database that a [Pool] starts from.
type Stored struct {
	// Identity identifies the database. Instances are tagged with it, so that
	// two clusters with the same name never terminate each other's.
	Identity string

	// Nodes lists the nodes that are not terminated, in order of id.
	Nodes []Record

	// Launches lists the readable launches that Nodes refer to, in order of id.
	Launches []Launch

	// Damaged lists those of Nodes whose offering or size could not be read. See [Pool.Quarantine].
	Damaged []container.NodeID

	// LastNode and LastLaunch are the highest ids that have been used.
	LastNode   container.NodeID
	LastLaunch int64
}

// A Pool holds the nodes of one cluster. The package comment says how to use it.
type Pool struct {
	cluster     string
	identity    string
	poolConfig  config.Pool
	cloudConfig config.Cloud

	nodes      []*Node // in order of id
	byInstance map[string]*Node
	lastNode   container.NodeID

	// launches holds, in order of id, every launch that still has a node.
	// pendingLaunches holds those that may still be waiting for an instance.
	launches        []*Launch
	pendingLaunches []*Launch
	lastLaunch      int64

	// These save a scan of all the nodes in every step.
	cachedSummary      summary
	idleCount          int
	hasTerminatedNodes bool

	// deadlinesFrom is the earliest time from which a timeout counts. See [Pool.RestartDeadlines].
	deadlinesFrom time.Time

	listing listingState
	fetched locality.Index

	// These hold what the caller has not yet collected. See changes.go.
	newLaunches []Launch
	dirty       []*Node
	revised     []*Node
	revision    int
	notices     []Notice
}

// NewPool returns a pool that carries on from stored state.
//
// Nothing is known of what happened while no dispatcher was running. So no
// agent is connected, every timeout starts again from now, and a listing and
// every unfinished launch or termination are due at once.
func NewPool(now time.Time, c *config.Config, s Stored) *Pool {
	p := &Pool{
		cluster:       c.Cluster,
		identity:      s.Identity,
		poolConfig:    c.Pool,
		cloudConfig:   c.Cloud,
		byInstance:    map[string]*Node{},
		lastNode:      s.LastNode,
		lastLaunch:    s.LastLaunch,
		deadlinesFrom: now,
		listing:       listingState{due: now, changeExpectedAt: now, reportedForeign: map[string]bool{}},
	}
	for _, l := range s.Launches {
		// The request may or may not have been sent, so assume that it was.
		l.calls = 1
		l.repeatDue = now
		p.addLaunch(&l)
	}
	for _, r := range s.Nodes {
		p.restoreNode(now, r)
	}
	return p
}

func (p *Pool) restoreNode(now time.Time, r Record) {
	n := &Node{Record: r, Heard: now, termination: terminationState{due: now}}
	p.nodes = append(p.nodes, n)
	if n.State == Idle {
		p.idleCount++
	}
	if n.Instance != "" {
		p.byInstance[n.Instance] = n
	}
	if l := p.findLaunch(n.Launch); l != nil {
		l.liveNodes++
		if n.State == Launching {
			l.unfilled = append(l.unfilled, n)
		}
	}
}

// Nodes returns the nodes in order of id. The caller must not change the slice.
func (p *Pool) Nodes() []*Node { return p.nodes }

// Node returns the node with the given id, or nil if it is gone.
func (p *Pool) Node(id container.NodeID) *Node {
	i, found := slices.BinarySearchFunc(p.nodes, id, func(n *Node, id container.NodeID) int {
		return cmp.Compare(n.ID, id)
	})
	if !found {
		return nil
	}
	return p.nodes[i]
}

// addNode adds a new node, and gives it the next id.
func (p *Pool) addNode(now time.Time, r Record) *Node {
	p.lastNode++
	r.ID = p.lastNode
	r.Created = now
	r.Since = now

	n := &Node{Record: r}
	p.nodes = append(p.nodes, n)
	p.invalidateSummary()
	p.markDirty(n)
	return n
}

// removeTerminatedNodes removes the terminated nodes, and the launches that
// have no nodes left. It is a separate step so that a loop over the nodes can
// terminate some of them.
func (p *Pool) removeTerminatedNodes() {
	if !p.hasTerminatedNodes {
		return
	}
	p.hasTerminatedNodes = false
	p.invalidateSummary()

	kept := p.nodes[:0]
	for _, n := range p.nodes {
		if n.State != Terminated {
			kept = append(kept, n)
			continue
		}
		delete(p.byInstance, n.Instance)
		p.fetched.Forget(n.ID)
		if l := p.findLaunch(n.Launch); l != nil {
			l.liveNodes--
		}
	}
	clear(p.nodes[len(kept):]) // Let the removed nodes be garbage collected.
	p.nodes = kept

	p.launches = slices.DeleteFunc(p.launches, func(l *Launch) bool { return l.liveNodes == 0 })
}

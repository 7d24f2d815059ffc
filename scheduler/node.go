package scheduler

import (
	"cmp"

	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

// A node is the working state of a [Node], or of a node that is only planned.
type node struct {
	*Node
	free  container.Resources // what is left after the work given in this pass
	slots int                 // how many more containers pool.max_containers_per_node allows
	given int                 // how many containers this pass has started or covered on it

	// sharedInputs is those whose disk has been taken out of free. Only [node.countSharedInputs] may change it.
	sharedInputs *locality.Mounted

	beingReplaced bool // it takes no work; see replace.go
}

// give takes room on the node for count containers of a class.
func (n *node) give(count int, c *class) {
	n.free = n.free.Plus(-count, c.ownResources())
	n.countSharedInputs(count, c.SharedInputs)
	n.slots -= count
	n.given += count
}

// load fills the node from the front of a backlog, and appends what it took to
// taken. If accept is not nil, it takes only the classes that accept allows.
func (n *node) load(backlog, taken []demand, accept func(*class) bool) []demand {
	skipped := 0
	for _, d := range backlog {
		if n.isFull() || skipped > maxSkippedClasses {
			break
		}
		count := 0
		if need := &d.class.Needs; need.CPUs <= n.free.CPUs && need.Memory <= n.free.Memory {
			count = min(d.count, n.roomFor(d.class))
		}
		if count == 0 || accept != nil && !accept(d.class) {
			skipped++
			continue
		}
		n.give(count, d.class)
		taken = append(taken, demand{class: d.class, count: count})
	}
	return taken
}

// isFull reports whether the node has no room for any container, however small.
func (n *node) isFull() bool { return n.slots <= 0 || n.free.CPUs <= 0 || n.free.Memory <= 0 }

func (n *node) hasGPUs() bool { return n.Size.GPUs > 0 }

// isIdle reports whether the node has no containers, and has been given none in this pass.
func (n *node) isIdle() bool { return n.Containers == 0 && n.given == 0 }

// compareFreeRoom orders nodes for best fit: the one with the least free room comes first.
//
// Best fit fills the nodes that are nearly full, which keeps large gaps for
// large containers and lets surplus nodes go idle. For example, if one node has
// 2 CPUs free and another has 8, a 2-CPU container goes to the first, and an
// 8-CPU container still fits the second.
//
// GPUs are compared first, so that work which needs none takes a GPU node last.
func compareFreeRoom(a, b *node) int {
	if a.free.GPUs != b.free.GPUs {
		return cmp.Compare(a.free.GPUs, b.free.GPUs)
	}
	if a.free.CPUs != b.free.CPUs {
		return cmp.Compare(a.free.CPUs, b.free.CPUs)
	}
	return cmp.Or(
		cmp.Compare(a.free.Memory, b.free.Memory),
		cmp.Compare(a.Offering.Price, b.Offering.Price),
		cmp.Compare(a.ID, b.ID),
	)
}

// filterNodes returns a new slice of the nodes that keep accepts. In a busy
// pool those are few, so this is cheaper than to clone and delete.
func filterNodes(nodes []*node, keep func(*node) bool) []*node {
	var kept []*node
	for _, n := range nodes {
		if keep(n) {
			kept = append(kept, n)
		}
	}
	return kept
}

package scheduler

import (
	"cmp"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// A node is the working state of a [Node], or of a node that is only planned.
type node struct {
	*Node
	free  container.Resources // what is left after the work given in this pass
	slots int                 // how many more containers pool.max_containers_per_node allows
	given int                 // how many containers this pass has started or covered on it
}

// give takes room on the node for count containers of a class.
func (n *node) give(count int, c *class) {
	n.free = n.free.Plus(-count, c.Needs.Resources)
	n.slots -= count
	n.given += count
}

// isFull reports whether the node has no room for any container, however small.
func (n *node) isFull() bool { return n.slots <= 0 || n.free.CPUs <= 0 || n.free.Memory <= 0 }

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

// A nodeSet is a set of nodes that still have room, to be filled by best fit.
type nodeSet struct {
	nodes []*node

	// maxFree is an upper bound on what any one node has free of each resource.
	// A class that needs more is turned away without a search, which matters
	// when there are very many classes. The bound stays true as nodes fill up,
	// and refresh makes it exact again.
	maxFree container.Resources
}

// newNodeSet returns the set of the given nodes that are not full.
func newNodeSet(nodes []*node) *nodeSet {
	s := &nodeSet{nodes: filterNodes(nodes, func(n *node) bool { return !n.isFull() })}
	s.refresh()
	return s
}

// refresh drops the nodes that have become full, and recomputes maxFree.
func (s *nodeSet) refresh() {
	s.nodes = slices.DeleteFunc(s.nodes, (*node).isFull)
	s.maxFree = container.Resources{}
	for _, n := range s.nodes {
		s.maxFree = s.maxFree.Max(n.free)
	}
}

func (s *nodeSet) remove(n *node) {
	if i := slices.Index(s.nodes, n); i >= 0 {
		s.nodes = slices.Delete(s.nodes, i, i+1)
	}
}

// mayHaveRoomFor returns false if it is certain that no node in the set has room for the class.
func (s *nodeSet) mayHaveRoomFor(c *class) bool { return s.maxFree.Holds(c.Needs.Resources) }

// bestFit returns the node with the least free room that fits a container of
// the class, or nil. It skips the nodes that the class has passed over.
func (s *nodeSet) bestFit(c *class) *node {
	if !s.mayHaveRoomFor(c) {
		return nil
	}
	var best *node
	for _, n := range s.nodes {
		// This loop is most of the cost of placement. In a busy pool, most nodes
		// are short of CPUs, and that is much quicker to test than the whole fit.
		if n.free.CPUs < c.Needs.CPUs {
			continue
		}
		if best != nil && compareFreeRoom(n, best) >= 0 {
			continue
		}
		if n.hasRoomFor(c) && !slices.Contains(c.tooExpensive, n) {
			best = n
		}
	}
	if best == nil {
		// The bound was too loose to save this search. An exact one may save the next.
		s.refresh()
	}
	return best
}

// fill gives up to wanted containers of a class to the nodes, in order of best
// fit. It calls onGive for each node that takes any.
func (s *nodeSet) fill(c *class, wanted int, onGive func(n *node, count int)) {
	if wanted == 0 || !s.mayHaveRoomFor(c) {
		return
	}
	slices.SortFunc(s.nodes, compareFreeRoom)
	for _, n := range s.nodes {
		count := min(n.roomFor(c), wanted)
		if count > 0 {
			n.give(count, c)
			onGive(n, count)
			wanted -= count
		}
	}
	s.refresh()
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

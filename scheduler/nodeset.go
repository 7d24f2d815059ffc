package scheduler

import (
	"cmp"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// A nodeSet is a set of nodes that still have room, to be filled by best fit.
type nodeSet struct {
	nodes  []*node
	sorted bool // nodes is in the order of compareFreeRoom

	// bounds are upper bounds on free room: each node's free room fits within some
	// entry. A class that fits no entry is rejected without a search, which matters
	// when there are very many classes. The bounds stay true as nodes fill up.
	bounds []container.Resources
	// boundsAreExact is true if each entry is the free room of a real node.
	boundsAreExact bool
}

// newNodeSet returns the set of the given nodes that are not full.
func newNodeSet(nodes []*node) *nodeSet {
	s := &nodeSet{nodes: filterNodes(nodes, func(n *node) bool { return !n.isFull() })}
	var maxFree container.Resources
	for _, n := range s.nodes {
		maxFree = maxFree.Max(n.free)
	}
	s.bounds = []container.Resources{maxFree}
	return s
}

// tightenBounds makes the bounds exact. It is called after a search has found too
// little room, so that the next such search may be skipped.
func (s *nodeSet) tightenBounds() {
	if s.boundsAreExact {
		return
	}
	s.boundsAreExact = true
	s.bounds = s.bounds[:0]
	for _, n := range slices.Backward(s.nodes) {
		if !s.mayHaveRoom(&n.free) {
			s.bounds = append(slices.DeleteFunc(s.bounds, n.free.Holds), n.free)
		}
	}
}

// mayHaveRoom returns false if it is certain that no node in the set has that much room.
func (s *nodeSet) mayHaveRoom(need *container.Resources) bool {
	for i := range s.bounds {
		if s.bounds[i].Holds(*need) {
			return true
		}
	}
	return false
}

func (s *nodeSet) remove(n *node) {
	if i := slices.Index(s.nodes, n); i >= 0 {
		s.nodes = slices.Delete(s.nodes, i, i+1)
	}
}

// giveOne takes room on one of the nodes for a container of a class.
func (s *nodeSet) giveOne(n *node, c *class) {
	n.give(1, c)
	s.sorted = false
	s.boundsAreExact = false
	if n.isFull() {
		s.remove(n)
	}
}

// bestFit returns the node with the least free room that fits a container of
// the class, or nil. It skips the nodes that the class has passed over.
func (s *nodeSet) bestFit(c *class) *node {
	if !s.mayHaveRoom(new(c.ownResources())) {
		return nil
	}
	var best *node
	for _, n := range s.nodes {
		// This loop is most of the cost of placement. In a busy pool, most nodes
		// are short of room, and that is much quicker to test than the whole fit.
		if n.free.CPUs < c.Needs.CPUs || n.free.Memory < c.Needs.Memory {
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
		s.tightenBounds()
	}
	return best
}

// fill gives up to wanted containers of a class to the nodes, in order of best
// fit. It calls onGive for each node that takes any.
func (s *nodeSet) fill(c *class, wanted int, onGive func(n *node, count int)) {
	if wanted == 0 || !s.mayHaveRoom(new(c.ownResources())) {
		return
	}
	if !s.sorted {
		slices.SortFunc(s.nodes, compareFreeRoom)
		s.sorted = true
	}

	// The nodes before this one have too few GPUs or CPUs.
	i, _ := slices.BinarySearchFunc(s.nodes, c, compareWithNeeds)
	for ; i < len(s.nodes) && wanted > 0; i++ {
		n := s.nodes[i]
		if n.free.Memory < c.Needs.Memory {
			continue
		}
		count := min(n.roomFor(c), wanted)
		if count == 0 {
			continue
		}
		n.give(count, c)
		onGive(n, count)
		wanted -= count
		s.boundsAreExact = false

		// The node has less room now, so it belongs nearer the front.
		place, _ := slices.BinarySearchFunc(s.nodes[:i], n, compareFreeRoom)
		copy(s.nodes[place+1:], s.nodes[place:i])
		s.nodes[place] = n
	}
	if wanted > 0 {
		s.tightenBounds()
	}
}

// compareWithNeeds compares a node's free room with a class's needs, by the first two keys of compareFreeRoom.
func compareWithNeeds(n *node, c *class) int {
	return cmp.Or(cmp.Compare(n.free.GPUs, c.Needs.GPUs), cmp.Compare(n.free.CPUs, c.Needs.CPUs))
}

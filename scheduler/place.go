package scheduler

import (
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// placeOnReadyNodes gives each free slot to the best-ranked container that fits
// it. Rank is taken anew after every start, so owners and classes interleave.
func (p *planner) placeOnReadyNodes() {
	if len(p.owners) == 0 {
		return
	}
	p.open = newShelf(p.ready)
	owners := slices.Clone(p.owners)
	for len(owners) > 0 && (len(p.open.nodes) > 0 || p.reserved.class == nil) {
		o := owners[0]
		c := o.classes[0]
		more := p.placeNext(c) && c.rest() > 0
		o.classes = requeue(o.classes, more, compareClasses)
		owners = requeue(owners, len(o.classes) > 0, compareOwners)
	}
	// A dear node that other work has made busy costs the rest nothing more.
	p.placeOnDearNodes(func(n *node) bool { return n.given > 0 })
}

// requeue moves the head of a ranked list to its new place, or drops it.
func requeue[T any](ranked []T, keep bool, compare func(a, b T) int) []T {
	head, rest := ranked[0], ranked[1:]
	if !keep {
		return rest
	}
	ahead, _ := slices.BinarySearchFunc(rest, head, compare)
	copy(ranked, rest[:ahead])
	ranked[ahead] = head
	return ranked
}

// placeNext starts the first container of c, and reports whether it could.
func (p *planner) placeNext(c *class) bool {
	if c.wanted() == 0 {
		return false
	}
	for {
		n := p.open.bestFit(c)
		switch {
		case n == nil:
			p.reserveFor(c)
			return false
		case p.tooDear(n, c):
			if c.shuns = append(c.shuns, n); !slices.Contains(p.passedOver, n) {
				p.passedOver = append(p.passedOver, n)
			}
		default:
			p.start(c, n)
			if n.give(1, c); n.full() {
				p.open.remove(n)
			}
			return true
		}
	}
}

func (p *planner) start(c *class, n *node) {
	p.plan.Starts = append(p.plan.Starts, Start{Class: c.index, Container: c.next(), Node: n.ID})
	c.started++
	c.owner.use += c.Needs.CPUs
}

// countNodesOnTheirWay promises the room on coming nodes to the work that
// placement would give it to, so that nothing is launched for it twice.
func (p *planner) countNodesOnTheirWay() {
	if len(p.coming) == 0 {
		return
	}
	coming := newShelf(p.coming)
	for _, c := range p.ranked {
		coming.spread(c, c.wanted(), func(n *node, count int) {
			c.cover(count)
			c.wait(count, n.Awaited)
		})
	}
}

// A shelf is the nodes that still have room.
type shelf struct {
	nodes []*node
	most  container.Resources // no node has more free of any resource
}

func newShelf(nodes []*node) *shelf {
	s := &shelf{nodes: where(nodes, func(n *node) bool { return !n.full() })}
	s.restock()
	return s
}

// where returns the nodes to keep. In a busy pool they are few, so it copies no others.
func where(nodes []*node, keep func(*node) bool) (kept []*node) {
	for _, n := range nodes {
		if keep(n) {
			kept = append(kept, n)
		}
	}
	return kept
}

func (s *shelf) restock() {
	s.nodes = slices.DeleteFunc(s.nodes, (*node).full)
	s.most = container.Resources{}
	for _, n := range s.nodes {
		s.most = s.most.Max(n.free)
	}
}

func (s *shelf) remove(n *node) {
	if i := slices.Index(s.nodes, n); i >= 0 {
		s.nodes = slices.Delete(s.nodes, i, i+1)
	}
}

// spread gives so many of a class to the nodes at once, the tightest first, and tells each gift.
func (s *shelf) spread(c *class, wanted int, tell func(n *node, count int)) {
	if wanted == 0 || !s.most.Holds(c.Needs.Resources) {
		return
	}
	slices.SortFunc(s.nodes, tighter)
	for _, n := range s.nodes {
		if count := min(n.fits(c), wanted); count > 0 {
			n.give(count, c)
			tell(n, count)
			wanted -= count
		}
	}
	s.restock()
}

func (s *shelf) bestFit(c *class) *node {
	if !s.most.Holds(c.Needs.Resources) {
		return nil
	}
	var best *node
	for _, n := range s.nodes {
		if (best == nil || tighter(n, best) < 0) && n.fits(c) > 0 && !slices.Contains(c.shuns, n) {
			best = n
		}
	}
	if best == nil {
		s.restock() // a tighter bound spares later classes this search
	}
	return best
}

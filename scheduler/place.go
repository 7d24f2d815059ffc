package scheduler

import (
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// placeOnReadyNodes gives each free slot to the best-ranked container that fits
// it. Rank is taken anew after every start, so owners and classes interleave.
func (p *planner) placeOnReadyNodes() {
	open := newShelf(p.ready)
	owners := slices.Clone(p.owners)
	for len(owners) > 0 && len(open.nodes) > 0 {
		o := owners[0]
		c := o.classes[0]
		more := p.placeNext(c, open) && c.rest() > 0
		o.classes = requeue(o.classes, more, compareClasses)
		owners = requeue(owners, len(o.classes) > 0, compareOwners)
	}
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
func (p *planner) placeNext(c *class, open *shelf) bool {
	if c.wanted() == 0 {
		return false
	}
	for {
		n := open.bestFit(c)
		switch {
		case n == nil:
			p.reserveFor(c, open)
			return false
		case p.tooDear(n, c):
			p.passedOver = append(p.passedOver, n)
			open.remove(n)
		default:
			p.start(c, n)
			if n.full() {
				open.remove(n)
			}
			return true
		}
	}
}

func (p *planner) start(c *class, n *node) {
	p.plan.Starts = append(p.plan.Starts, Start{Class: c.index, Container: c.next(), Node: n.ID})
	c.started++
	c.owner.use += c.Needs.CPUs
	n.give(1, c)
}

// countNodesOnTheirWay promises the room on coming nodes to the work that
// placement would give it to, so that nothing is launched for it twice.
func (p *planner) countNodesOnTheirWay() {
	coming := newShelf(p.coming)
	for _, c := range p.ranked {
		if len(coming.nodes) == 0 {
			return
		}
		if c.wanted() == 0 || !coming.most.Holds(c.Needs.Resources) {
			continue
		}
		slices.SortFunc(coming.nodes, tighter)
		for _, n := range coming.nodes {
			count := min(n.fits(c), c.wanted())
			n.give(count, c)
			c.cover(count)
			c.wait(count, n.Awaited)
		}
		coming.restock()
	}
}

// A shelf is the nodes that still have room.
type shelf struct {
	nodes []*node
	most  container.Resources // no node has more free of any resource
}

func newShelf(nodes []*node) *shelf {
	s := &shelf{nodes: slices.Clone(nodes)}
	s.restock()
	return s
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

func (s *shelf) bestFit(c *class) *node {
	if !s.most.Holds(c.Needs.Resources) {
		return nil
	}
	var best *node
	for _, n := range s.nodes {
		if (best == nil || tighter(n, best) < 0) && n.fits(c) > 0 {
			best = n
		}
	}
	if best == nil {
		s.restock() // a tighter bound spares later classes this search
	}
	return best
}

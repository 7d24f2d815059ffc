package scheduler

import (
	"cmp"
	"slices"
)

// reserveFor keeps one node from lower-ranked work if c, which fits no free
// slot, has no other prospect. Without that, small containers would take each
// slot as it came free, and a large one would wait for ever.
//
// It picks the node that is closest to having room. Failing any that is large
// enough, it picks one whose end would leave room to launch for c.
func (p *planner) reserveFor(c *class, open *shelf) {
	if p.reserved != nil || !p.satisfiable(c) || p.hasProspect(c) {
		return
	}
	n := p.closestToFree(c, func(n *node) bool { return n.Offering.Suits(c.Needs) && n.Size.Holds(c.Needs.Resources) })
	if n == nil {
		n = p.closestToFree(c, func(n *node) bool { return p.standsInTheWay(n, c) })
	}
	if n != nil {
		p.reserved, p.reservedFor = n, c.next()
		open.remove(n)
	}
}

// hasProspect reports whether a node for c is coming, can be launched, or is
// standing by at too high a price.
func (p *planner) hasProspect(c *class) bool {
	fits := func(n *node) bool { return n.fits(c) > 0 }
	return p.canLaunch(c, p.room.plus(p.leaving)) || slices.ContainsFunc(p.coming, fits) || slices.ContainsFunc(p.passedOver, fits)
}

func (p *planner) canLaunch(c *class, within room) bool {
	for i := range p.Offers {
		if o := &p.Offers[i]; o.holds(c) && !o.barred() && within.fits(&o.Offering) > 0 {
			return true
		}
	}
	return false
}

// standsInTheWay reports whether ending n would bring a launch for c nearer.
func (p *planner) standsInTheWay(n *node, c *class) bool {
	return p.canLaunch(c, roomOf(p.Pool)) || p.holdsQuotaFor(n, c)
}

func (p *planner) closestToFree(c *class, eligible func(*node) bool) *node {
	shortfall := func(n *node) float64 {
		need := c.Needs.Resources
		return max(lacking(need.CPUs, n.free.CPUs), lacking(need.Memory, n.free.Memory),
			lacking(need.Disk, n.free.Disk), lacking(need.GPUs, n.free.GPUs))
	}
	var best *node
	for _, n := range p.ready {
		closer := best == nil || cmp.Or(
			cmp.Compare(shortfall(n), shortfall(best)),
			cmp.Compare(n.Containers+n.given, best.Containers+best.given),
		) < 0
		if closer && eligible(n) {
			best = n
		}
	}
	return best
}

// lacking returns the share of need that is not free.
func lacking[T ~int | ~int64](need, free T) float64 {
	if need <= free {
		return 0
	}
	return float64(need-free) / float64(need)
}

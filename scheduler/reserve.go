package scheduler

import (
	"cmp"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// A reservation is what is kept from lower-ranked work for the best-ranked
// container that has no other prospect. Without it, small containers would take
// each slot as it came free, and a large one would wait for ever.
type reservation struct {
	class     *class
	container container.ID
	node      *node // nil if the nodes that are leaving will make enough room
	room      bool  // no node is large enough, so what the limits and the quota leave is kept too
}

// reserveFor makes the pass's one reservation, if c, which fits no free slot, needs it.
//
// It keeps the node that is closest to having room. If none is large enough, it
// keeps one in order to end it; later passes do the same with others, until the
// limits have room for a launch.
func (p *planner) reserveFor(c *class) {
	if p.reserved.class != nil || !p.satisfiable(c) {
		return
	}
	overQuota := p.overQuota(c)
	if p.hasProspect(c) && overQuota == nil { // a probe of the quota is no prospect yet
		return
	}
	p.gatherSpentNodes()
	r := reservation{class: c, container: c.next()}
	largeEnough := func(n *node) bool { return n.Offering.Suits(c.Needs) && n.Size.Holds(c.Needs.Resources) }
	switch {
	case p.canLaunch(c, p.room.plus(p.leaving)):
		r.room = true
	case slices.ContainsFunc(p.ready, largeEnough):
		r.node = p.closestToFree(c, largeEnough)
	case overQuota != nil:
		r.node, r.room = p.closestToFree(c, func(n *node) bool { return overQuota.SharesQuota(n.Offering) }), true
	case slices.ContainsFunc(p.coming, largeEnough):
		// It is promised to others, and can be reserved once it is ready.
	case p.canLaunch(c, roomOf(p.Pool).plus(p.closed)):
		r.node, r.room = p.closestToFree(c, func(*node) bool { return true }), true
	default:
		return // nothing that berth could keep would help it
	}
	if p.reserved = r; r.node != nil {
		p.open.remove(r.node)
	}
}

// hasProspect reports whether a node for c is coming, can be launched, or is
// standing by at too high a price.
func (p *planner) hasProspect(c *class) bool {
	fits := func(n *node) bool { return n.fits(c) > 0 }
	return p.canLaunch(c, p.room) || slices.ContainsFunc(p.coming, fits) || slices.ContainsFunc(p.passedOver, fits)
}

// overQuota returns an offer for c that the pool's own nodes keep from its
// quota, if nothing else can be launched for c.
func (p *planner) overQuota(c *class) *Offer {
	for i := range p.Offers {
		o := &p.Offers[i]
		if o.Bar == nil || o.Bar.Within < o.Size.CPUs || !o.holds(c.Needs) {
			continue
		}
		holdsQuota := func(n Node) bool { return n.Phase != Closed && o.SharesQuota(n.Offering) }
		if slices.ContainsFunc(p.Nodes, holdsQuota) && !p.canLaunch(c, p.room) {
			return o
		}
	}
	return nil
}

// canLaunch does not count on an offer that has failed lately, even if it may be probed.
func (p *planner) canLaunch(c *class, within room) bool {
	for i := range p.Offers {
		if o := &p.Offers[i]; o.holds(c.Needs) && o.Bar == nil && within.fits(o.sizedFor(c.Needs.Disk)) > 0 {
			return true
		}
	}
	return false
}

// launchable returns the classes that may use the room which the limits leave, by rank.
func (p *planner) launchable() []*class {
	if p.reserved.room {
		return p.ranked[:slices.Index(p.ranked, p.reserved.class)+1]
	}
	return p.ranked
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

package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// explain gives a reason to every container that has neither a slot nor a lock,
// and completes the plan.
func (p *planner) explain() Plan {
	p.plan.Waits = make([][]Wait, len(p.classes))
	limits := map[*Offer]container.Reason{}
	var plain []Wait // the last that was all of a class's; the next class often has the same
	for _, c := range p.ranked {
		if len(c.waits) == 0 && c.rest() > 0 {
			if wait := (Wait{Count: c.rest(), Reason: p.whyQueued(c, limits)}); plain == nil || plain[0] != wait {
				plain = []Wait{wait}
			}
			p.plan.Waits[c.index] = plain
			continue
		}
		// The front of the class is served first, so it gets what is nearest.
		slices.SortStableFunc(c.waits, func(a, b Wait) int { return cmp.Compare(distance(a.Reason.Code), distance(b.Reason.Code)) })
		if c.rest() > 0 {
			c.waits = append(c.waits, Wait{Count: c.rest(), Reason: p.whyQueued(c, limits)})
		}
		p.plan.Waits[c.index] = c.waits
	}
	if r := p.reserved; r.node != nil && p.withheld(r.node) {
		p.plan.Reserved = &Reservation{Node: r.node.ID, Container: r.container}
	}
	for _, n := range p.passedOver {
		if p.withheld(n) {
			p.plan.PassedOver = append(p.plan.PassedOver, n.ID)
		}
	}
	return p.plan
}

// withheld reports whether a ready node is left with room for work that waits.
func (p *planner) withheld(n *node) bool {
	return slices.ContainsFunc(p.ranked, func(c *class) bool { return c.started < len(c.Waiting) && n.fits(c) > 0 })
}

func distance(code container.ReasonCode) int {
	switch code {
	case container.NodeBooting:
		return 0
	case container.Launching:
		return 1
	case container.RateLimited, container.CloudThrottled:
		return 2
	default:
		return 3
	}
}

// whyQueued explains the rest of a class. limits remembers the reasons already worded.
func (p *planner) whyQueued(c *class, limits map[*Offer]container.Reason) container.Reason {
	switch limit := c.owner.limit; {
	case !p.satisfiable(c) && p.Unlisted.Code != "":
		return p.Unlisted
	case !p.satisfiable(c):
		return container.Reason{Code: container.Unsatisfiable, Message: fmt.Sprintf(
			"no instance type holds %s on %s; add one to instance_types", c.Needs.Resources, c.Needs.Arch)}
	case limit > 0 && c.Needs.CPUs > limit:
		return container.Reason{Code: container.Unsatisfiable, Message: fmt.Sprintf(
			"it needs %s CPUs, and owners.%s.max_cpus is %s; raise that", c.Needs.CPUs, c.Owner, limit)}
	case c.wanted() == 0:
		return ownerLimit(c)
	case p.reserved.node != nil && p.reserved.node.fits(c) > 0:
		return container.Reason{Code: container.Reserved, Message: fmt.Sprintf(
			"the only room for it is on %s, which is kept for %s, a larger container that is ahead of it",
			p.reserved.node.ID, p.reserved.container)}
	}
	o := p.smallestFor(c)
	switch room := p.room.fits(o.sizedFor(c.Needs.Disk)) > 0; {
	case room && p.reserved.room && c != p.reserved.class:
		return container.Reason{Code: container.Reserved, Message: fmt.Sprintf(
			"the room that the pool's limits or the quota leave is kept for %s, a larger container that is ahead of it", p.reserved.container)}
	case room && c.owner.limit > 0:
		return ownerLimit(c) // better-ranked work of the owner's is waiting for what the limit leaves
	}
	if c.Needs.Disk > o.Size.Disk {
		return p.limitOn(o.sizedFor(c.Needs.Disk))
	}
	if _, worded := limits[o]; !worded {
		limits[o] = p.limitOn(&o.Offering)
	}
	return limits[o]
}

func ownerLimit(c *class) container.Reason {
	return container.Reason{Code: container.OwnerLimit, Message: fmt.Sprintf(
		"owners.%s.max_cpus is %s, and that owner's other work takes it up or is ahead", c.Owner, c.owner.limit)}
}

// smallestFor returns the offer for a satisfiable class that comes nearest to
// being within the limits.
func (p *planner) smallestFor(c *class) *Offer {
	var best *Offer
	allowed := func(o *Offer) int { return min(1, roomOf(p.Pool).fits(o.sizedFor(c.Needs.Disk))) }
	for i := range p.Offers {
		if o := &p.Offers[i]; o.holds(c.Needs) && (best == nil || cmp.Or(allowed(best)-allowed(o), cmp.Compare(o.Size.CPUs, best.Size.CPUs)) < 0) {
			best = o
		}
	}
	return best
}

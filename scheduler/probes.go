package scheduler

// This file plans the launches that find out whether a fault has passed, and
// measures what avoiding a fault costs. backoff.go explains backoffs.

import (
	"cmp"
	"math"
	"slices"
)

// planProbes plans probes for the work that has no healthy offer.
// planned is how many groups of nodes this pass has already planned.
func (p *planner) planProbes(planned int) []nodeGroup {
	if len(p.index.toProbe) == 0 {
		return nil
	}
	var groups []nodeGroup
	waiting := slices.Clone(p.classesAllowedToLaunch())
	for _, b := range p.index.toProbe {
		// A thousand backoffs can be ready, so stop once the probes exceed the budget of calls.
		// One probe over the budget is kept: it shows that work is waiting for the rate limit.
		waiting = slices.DeleteFunc(waiting, func(c *class) bool { return c.eligible() == 0 })
		if len(waiting) == 0 || len(groups) > 0 && planned+len(groups) > p.Budget.Calls {
			break
		}
		offers := p.index.offersToProbe[b]
		if slices.ContainsFunc(waiting, func(c *class) bool { return anyFits(offers, c) }) {
			groups = append(groups, p.planProbe(b)...)
		}
	}
	return groups
}

func anyFits(offers []*Offer, c *class) bool {
	return slices.ContainsFunc(offers, func(o *Offer) bool { return o.fits(&c.Needs) })
}

// planProbe plans nodes under a backoff that is ready to probe, for the work that has no node yet.
func (p *planner) planProbe(b *Backoff) []nodeGroup {
	allowed := p.offersUnder(b)
	if !b.CheapProbe {
		return p.planNodes(allowed, false)
	}
	backlog := p.backlog(p.classesAllowedToLaunch(), allowed, p.headroom)
	if len(backlog) == 0 {
		return nil
	}
	probe := p.cheapProbeFor(backlog[0].class, allowed)
	return p.planNodes(allowed.only(func(o *Offer) bool { return o == probe }), false)
}

// cheapProbeFor returns the allowed offer for a class with the lowest Preference, which is
// the one whose result tells the most. The price breaks ties. It returns nil if none fits.
func (p *planner) cheapProbeFor(c *class, allowed allowance) *Offer {
	var best *Offer
	for _, o := range p.offersFromSmallest(c) {
		if !o.Usable.Holds(c.Needs.Resources) || allowed(o, 0) <= 0 || !p.headroom.allows(o.withDisk(c.Needs.Disk)) {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(o.Preference, best.Preference), cmp.Compare(o.Price, best.Price)) < 0 {
			best = o
		}
	}
	return best
}

// launchRetests adds one node for each backoff that asks for a retest. A retest is a probe
// that no work waits for, so its failure delays nothing. It is made only if the pass
// has launched other nodes, so that an idle cluster does not pay for tests.
func (p *planner) launchRetests(launched []nodeGroup) {
	if len(launched) == 0 || p.plan.Starved {
		return
	}
	for _, b := range p.index.toProbe {
		// A retest must not take the last place in the pool from work that is yet to come.
		if !b.Retest || p.headroom.nodes < 2 || p.Budget.Calls == 0 || p.Budget.Instances == 0 {
			continue
		}
		o := p.cheapProbeFor(launched[0].load[0].class, p.offersUnder(b))
		if o == nil {
			continue
		}
		p.headroom.subtract(1, &o.Offering)
		p.plannedUnder[b]++
		p.Budget.Calls--
		p.Budget.Instances--
		p.plan.Launches = append(p.plan.Launches, Launch{Offering: o.Offering, Count: 1, Retest: true})
	}
}

// compareWithUsualPrice works out what a group's work would have cost with no backoffs.
// If that would have used an offer that is backed off, it sets the launch's Avoided and UsualPrice.
func (p *planner) compareWithUsualPrice(l *Launch, g *nodeGroup) {
	// A probe is chosen for what it tests, so a high price is not the cost of avoiding a fault.
	isProbe := g.offer.Bar != nil && !g.offer.Bar.Failed.IsZero()
	if !p.index.hasBackoffs || len(g.load) == 0 || isProbe {
		return
	}
	everyOffer := func(*Offer, int) int { return math.MaxInt }
	usual := p.pack(g.load, unlimited(), everyOffer, saveMoney)
	for _, other := range usual.groups {
		if other.offer.Bar != nil && other.offer.Bar != g.offer.Bar {
			l.Avoided = other.offer.Bar.Reason
			l.UsualPrice = max(usual.price, g.growthValue)
			return
		}
	}
}

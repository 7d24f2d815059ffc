package scheduler

// This file launches the idle nodes that pool.min_idle asks for.

import "slices"

// planSpareNodes returns the nodes still needed to reach pool.min_idle. They are of
// the cheapest offer that fits a default container. It returns none while real
// work is kept waiting by a limit or a quota, which spare nodes would compete for.
func (p *planner) planSpareNodes() []nodeGroup {
	missing := p.Pool.MinIdle - countIdle(p.ready)
	if missing <= 0 || slices.ContainsFunc(p.ranked, p.waitsForLimitOrQuota) {
		return nil
	}
	list := p.index.listFor(&p.Spare)
	o := p.cheapestSpare(list, func(*Offer) bool { return true })
	if o == nil {
		return nil
	}

	// Work is counted against the smallest coming nodes first. If only untouched
	// ones were spare, each pass would replace those, until the pool was full of them.
	for _, n := range p.coming {
		if n.isIdle() {
			missing--
		} else if n.slots > 0 && fitsOn(&p.Spare, &n.Offering, &n.free) {
			missing -= int(n.free.CPUs / o.Usable.CPUs)
		}
	}

	// While work keeps arriving, spare nodes are what it lands on, so they have to grow like any others.
	if share := p.growthShareFor(list); share.value > 0 && len(p.ranked) > 0 && missing > 0 {
		maxPrice := p.maxPriceOf(share, list, p.canLaunchSpare)
		larger := p.cheapestSpare(list, func(o *Offer) bool {
			return share.countIn(o) >= 1 && o.weightedPrice()/share.countIn(o) <= maxPrice
		})
		if larger == nil {
			return nil // The launches for the work itself will choose better.
		}
		missing = roundUp(float64(missing) * float64(o.Usable.CPUs) / float64(larger.Usable.CPUs))
		o = larger
	}

	offering := o.withDisk(p.Spare.Disk)
	count := min(missing, p.headroom.maxNodesOf(offering), p.launchableOffers()(o, 0))
	if count <= 0 {
		return nil
	}
	return []nodeGroup{{offer: o, offering: offering, count: count}}
}

// cheapestSpare returns the cheapest offer that could be a spare node and that keep accepts, or nil.
func (p *planner) cheapestSpare(list *offerList, keep func(*Offer) bool) *Offer {
	var best *Offer
	for _, o := range list.offers {
		if p.canLaunchSpare(o) && keep(o) && (best == nil || o.weightedPrice() < best.weightedPrice()) {
			best = o
		}
	}
	return best
}

func (p *planner) canLaunchSpare(o *Offer) bool {
	return o.fits(&p.Spare) && p.launchableOffers()(o, 0) > 0 && p.headroom.allows(o.withDisk(p.Spare.Disk))
}

func countIdle(nodes []*node) int {
	count := 0
	for _, n := range nodes {
		if n.isIdle() {
			count++
		}
	}
	return count
}

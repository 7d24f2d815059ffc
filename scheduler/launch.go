package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// launchForTheRest plans new nodes for the work that has no slot in sight.
// Work for which the cloud will give nothing just now is locked all the same,
// as far as the limits allow.
func (p *planner) launchForTheRest() {
	wanted := p.claim(p.trusted())
	for _, bar := range p.probes() {
		wanted = append(wanted, p.claim(p.under(bar))...)
	}
	p.launch(wanted)
	p.placeOnDearNodes(func(*node) bool { return true }) // nothing cheaper can be had for the rest
	for _, b := range p.claim(p.refused()) {
		b.lock(b.nodes, b.offer.Bar.Reason)
	}
	if len(wanted) == 0 {
		p.launch(p.claimSpares())
	}
}

// claim plans nodes for the backlog, and counts them against the limits and bars.
func (p *planner) claim(from supply) []batch {
	if p.room.nodes <= 0 || !p.anyOffer(from) {
		return nil
	}
	best := p.bestPacking(p.backlog(), p.room, from)
	for _, b := range best.batches {
		p.room.add(-b.nodes, b.offering)
		p.barUse[b.offer.Bar] += b.nodes
		for _, s := range b.load {
			s.class.cover(b.nodes * s.count)
		}
	}
	if best.complete || len(best.batches) == 0 {
		return best.batches
	}
	return append(best.batches, p.claim(from)...) // what was skipped may fit the room that is left
}

// bestPacking packs the backlog in several ways, since each is greedy, and returns the best.
func (p *planner) bestPacking(backlog []share, within room, from supply) packing {
	best := p.pack(backlog, within, from, ofNodes)
	if !best.complete && (p.Pool.MaxCPUs > 0 || p.Pool.MaxCostPerHour > 0) {
		for _, sparing := range []thrift{ofCPUs, ofMoney} {
			if other := p.pack(backlog, within, from, sparing); !best.beats(other) {
				best = other
			}
		}
	}
	if len(backlog) == 0 || len(backlog) > lookahead {
		return best
	}
	if best.complete && len(best.batches) > 1 && len(backlog) > 1 {
		best.price += p.pack(p.leftOver(best, backlog), unlimited(), from, ofMoney).price
	}
	for i := range p.Offers { // one type for all, which must leave nothing out, lest it jump the ranks
		alone := p.pack(backlog, within, from.only(func(o *Offer) bool { return o == &p.Offers[i] }), ofMoney)
		if alone.complete && alone.beats(best) && (best.complete || alone.price <= p.Pool.MaxPriceFactor*alone.worth) {
			best = alone
		}
	}
	return best
}

// leftOver returns the work that would find no room on the nodes of a packing.
// A lock binds no node, so work that fits anywhere can take room that was
// planned for work that does not, and more has to be launched.
func (p *planner) leftOver(k packing, backlog []share) []share {
	var nodes []*node
	for _, b := range k.batches {
		for range b.nodes {
			nodes = append(nodes, p.newNode(b.offer, b.offering.Size.Disk))
		}
	}
	planned, left := newShelf(nodes), slices.Clone(backlog)
	for i := range left {
		planned.spread(left[i].class, left[i].count, func(_ *node, count int) { left[i].count -= count })
	}
	return slices.DeleteFunc(left, func(s share) bool { return s.count == 0 })
}

// backlog returns the work that is within its owner's limit, that some offer
// could hold, and that the pass has not yet provided for.
func (p *planner) backlog() []share {
	var (
		backlog []share
		current *owner
		use     container.CPUs
	)
	for _, c := range p.launchable() {
		if c.owner != current {
			current, use = c.owner, c.owner.use
		}
		if count := min(c.rest(), c.allowed(use)); count > 0 && p.satisfiable(c) {
			backlog = append(backlog, share{c, count})
			use += container.CPUs(count) * c.Needs.CPUs
		}
	}
	return backlog
}

// launch turns batches into as few calls as it can, as far as the budget goes.
func (p *planner) launch(batches []batch) {
	if len(batches) == 0 {
		return
	}
	most := cmp.Or(p.Budget.Batch, math.MaxInt32)
	kinds, total := map[cloud.Offering]bool{}, 0
	for _, b := range batches {
		kinds[*b.offering], total = true, total+b.nodes
	}
	for _, b := range batches {
		paid := 0
		for more := true; more && paid < b.nodes; {
			count := p.pay(b, b.nodes-paid, most)
			paid, more = paid+count, count > 0
		}
		b.lock(paid, Launching(*b.offering))
		if paid < b.nodes {
			p.plan.Starved = true
			b.lock(b.nodes-paid, p.Budget.Exceeded(max(len(kinds), (total+most-1)/most), total))
		}
	}
}

// pay adds what the budget allows of so many nodes of b to one call, and returns how many that is.
func (p *planner) pay(b batch, nodes, most int) int {
	i := slices.IndexFunc(p.plan.Launches, func(l Launch) bool { return l.Count < most && l.Offering == *b.offering })
	if p.Budget.Instances == 0 || i < 0 && p.Budget.Calls == 0 {
		return 0
	}
	if i < 0 {
		i, p.plan.Launches = len(p.plan.Launches), append(p.plan.Launches, Launch{Offering: *b.offering})
		p.Budget.Calls--
	}
	call := &p.plan.Launches[i]
	count := min(nodes, p.Budget.Instances, most-call.Count)
	p.Budget.Instances -= count
	call.Count += count
	for _, s := range b.load {
		call.Containers += count * s.count
	}
	return count
}

// Launching is the reason for work that waits on a launch of o.
func Launching(o cloud.Offering) container.Reason {
	return container.Reason{Code: container.Launching, Message: "a launch of type " + o.String() + " is in flight"}
}

// lock gives a reason to the work on so many of the batch's nodes.
func (b batch) lock(nodes int, reason container.Reason) {
	for _, s := range b.load {
		s.class.wait(nodes*s.count, reason)
	}
}

// claimSpares plans the nodes that pool.min_idle lacks, of the cheapest offer
// that holds a default container. They never compete with waiting work.
func (p *planner) claimSpares() []batch {
	lacking := p.Pool.MinIdle - countIdle(p.ready) - countIdle(p.coming)
	if lacking <= 0 || slices.ContainsFunc(p.ranked, p.deprived) {
		return nil
	}
	from := p.unbarred()
	var best *batch
	for i := range p.Offers {
		o := &p.Offers[i]
		sized := o.sizedFor(p.Spare.Disk)
		nodes := min(lacking, p.room.fits(sized), from(o, 0))
		if nodes > 0 && o.holds(p.Spare) && (best == nil || byPrice(o) < byPrice(best.offer)) {
			best = &batch{offer: o, offering: sized, nodes: nodes}
		}
	}
	if best == nil {
		return nil
	}
	return []batch{*best}
}

// deprived reports whether c lacks a node that a limit or a quota denies it.
func (p *planner) deprived(c *class) bool {
	return c.waitsFor(container.CloudQuota) || c.wanted() > 0 && p.satisfiable(c)
}

func countIdle(nodes []*node) int {
	count := 0
	for _, n := range nodes {
		if n.idle() {
			count++
		}
	}
	return count
}

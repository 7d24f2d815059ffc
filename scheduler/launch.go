package scheduler

import (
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
		b.lock(b.nodes, p.Offers[b.offer].Bar.Reason)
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
		o := &p.Offers[b.offer]
		p.room.add(-b.nodes, &o.Offering)
		p.barUse[o.Bar] += b.nodes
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
			nodes = append(nodes, p.newNode(&p.Offers[b.offer]))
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

// launch turns batches into calls, one for each offer, as far as the budget goes.
func (p *planner) launch(batches []batch) {
	if len(batches) == 0 {
		return
	}
	offers, total := map[int]bool{}, 0
	for _, b := range batches {
		offers[b.offer], total = true, total+b.nodes
	}
	for _, b := range batches {
		paid := p.pay(b)
		b.lock(paid, Launching(p.Offers[b.offer].Offering))
		if paid < b.nodes {
			p.plan.Starved = true
			b.lock(b.nodes-paid, p.Budget.Exceeded(len(offers), total))
		}
	}
}

// pay adds what the budget allows of b to its offer's call, and returns how many nodes that is.
func (p *planner) pay(b batch) int {
	count := min(b.nodes, p.Budget.Instances)
	call := slices.IndexFunc(p.plan.Launches, func(l Launch) bool { return l.Offer == b.offer })
	if count == 0 || call < 0 && p.Budget.Calls == 0 {
		return 0
	}
	if call < 0 {
		call, p.plan.Launches = len(p.plan.Launches), append(p.plan.Launches, Launch{Offer: b.offer})
		p.Budget.Calls--
	}
	p.Budget.Instances -= count
	p.plan.Launches[call].Count += count
	for _, s := range b.load {
		p.plan.Launches[call].Containers += count * s.count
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
		nodes := min(lacking, p.room.fits(&o.Offering), from(o, 0))
		if nodes > 0 && o.holds(p.Spare) && (best == nil || byPrice(o) < byPrice(&p.Offers[best.offer])) {
			best = &batch{offer: i, nodes: nodes}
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

package scheduler

// This file keeps a trickle of small work from holding an expensive node alive.
//
// A node is expensive if it costs more than pool.max_price_factor times the
// cheapest way to run its work. Suppose that the factor is 8, that a 64-CPU node
// at 3.20 an hour is idle, and that a 2-CPU type costs 0.10:
//
//   - One 2-CPU container could run for 0.10, and 3.20 is over 8 times that. So
//     the large node is passed over and can time out, and a small one is launched.
//   - Four such containers would cost 0.40, and 3.20 is not over 8 times that.
//     So they start on the large node at once.
//
// A busy node that has been expensive for a whole pool.idle_timeout is passed
// over in the same way, so it drains. Work never waits for this rule alone: if
// nothing cheaper can be launched, it starts on the expensive node after all.

import (
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// isTooExpensive reports whether a class should pass over a node that has room for it.
func (p *planner) isTooExpensive(n *node, c *class) bool {
	if n.given > 0 {
		return false // This pass has already decided to use it.
	}
	if n.Containers > 0 && !p.hasBeenExpensiveTooLong(n) {
		return false
	}

	// The node is worth its price if the new work would cost this much elsewhere.
	breakEven := n.Offering.Price/p.Pool.MaxPriceFactor - p.cheapestPriceFor(n.asOneContainer(n.Used))

	// Usually a single container costs that much, and no packing is needed.
	if breakEven <= p.cheapestPriceFor(c.Needs) {
		return false
	}
	if p.isSizedForGrowth(n, c) {
		return false // Its replacement would be just as large.
	}
	elsewhere := p.pack(p.workThatWouldFill(*n, c), unlimited(), p.launchableOffers(), saveMoney)
	return elsewhere.complete && elsewhere.price < breakEven
}

// hasBeenExpensiveTooLong reports whether a busy node has been expensive for a
// whole idle timeout. The delay keeps a short lull from draining a node.
func (p *planner) hasBeenExpensiveTooLong(n *node) bool {
	since, ok := p.DearSince[n.ID]
	return ok && p.Now.Sub(since) >= time.Duration(p.Pool.IdleTimeout)
}

// asOneContainer describes a load on the node as the needs of a single
// container, in order to ask what another node for that load would cost.
func (n *node) asOneContainer(load container.Resources) container.Needs {
	return container.Needs{Resources: load, Arch: n.Offering.Arch, Spot: n.Offering.Spot}
}

// cheapestPriceFor returns the price of the cheapest offer that fits needs. It
// returns infinity if none does, and zero if nothing is needed.
func (p *planner) cheapestPriceFor(needs container.Needs) float64 {
	if needs.Resources == (container.Resources{}) {
		return 0
	}
	price := math.Inf(1)
	for _, o := range p.index.listFor(&needs).offers {
		if o.Price < price && o.Usable.Holds(needs.Resources) {
			price = min(price, o.withDisk(needs.Disk).Price)
		}
	}
	return price
}

// workThatWouldFill returns the waiting work that a node would take: as much
// as it can of the class first, and then of the others by rank. The node is
// passed by value, so the real one is not changed.
func (p *planner) workThatWouldFill(n node, first *class) []demand {
	var work []demand
	take := func(c *class) {
		count := min(n.roomFor(c), c.eligible())
		if count > 0 {
			work = append(work, demand{class: c, count: count})
			n.give(count, c)
		}
	}

	take(first)
	for _, c := range p.ranked {
		if n.isFull() {
			break
		}
		if c != first {
			take(c)
		}
	}
	return work
}

// passOver records that a node is too expensive for a class. Other classes may still use it.
func (p *planner) passOver(n *node, c *class) {
	c.tooExpensive = append(c.tooExpensive, n)
	if !slices.Contains(p.passedOver, n) {
		p.passedOver = append(p.passedOver, n)
	}
}

// placeOnExpensiveNodes starts remaining work on those of the passed-over nodes that shouldUse accepts.
func (p *planner) placeOnExpensiveNodes(shouldUse func(*node) bool) {
	if len(p.passedOver) == 0 {
		return
	}
	usable := filterNodes(p.passedOver, func(n *node) bool { return shouldUse(n) && n != p.reserved.node })
	nodes := newNodeSet(usable)
	for _, c := range p.ranked {
		nodes.fill(c, c.eligible(), func(n *node, count int) {
			for range count {
				p.recordStart(c, n)
			}
		})
	}
}

// listExpensiveNodes sets [Plan.Dear] to the busy nodes that are expensive for
// their load, including the work that this pass has started on them.
func (p *planner) listExpensiveNodes() {
	for _, n := range p.ready {
		if n.Containers == 0 || n.Offering.Price <= p.maxCheapPrice {
			continue
		}
		load := n.asOneContainer(n.Size.Plus(-1, n.free))
		if p.cheapestPriceFor(load) < n.Offering.Price/p.Pool.MaxPriceFactor {
			p.plan.Dear = append(p.plan.Dear, n.ID)
		}
	}
}

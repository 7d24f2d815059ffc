package scheduler

import (
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// tooDear reports whether n, which c is about to use, costs over
// max_price_factor times the cheapest way to run the work that it would have.
// That is asked of an idle node, and of a busy one that has been dear for a
// whole idle timeout, which thus drains.
func (p *planner) tooDear(n *node, c *class) bool {
	draining := !n.DearSince.IsZero() && p.Now.Sub(n.DearSince) >= time.Duration(p.Pool.IdleTimeout)
	if n.given > 0 || n.Containers > 0 && !draining {
		return false
	}
	fair := n.Offering.Price/p.Pool.MaxPriceFactor - p.cheapestFor(n.running())
	if fair <= p.cheapestFor(c.Needs) {
		return false
	}
	work := p.wouldTake(*n, c)
	elsewhere := p.pack(work, unlimited(), p.unbarred(), ofMoney)
	return elsewhere.complete && elsewhere.price < fair
}

// running returns the node's containers as if they were one.
func (n *node) running() container.Needs {
	return container.Needs{Resources: n.Used, Arch: n.Offering.Arch, Spot: n.Offering.Spot}
}

// cheapestFor returns the price of the cheapest offering that holds needs, or
// infinity if none does.
func (p *planner) cheapestFor(needs container.Needs) float64 {
	if needs.Resources == (container.Resources{}) {
		return 0
	}
	price := math.Inf(1)
	for i := range p.Offers {
		if o := &p.Offers[i]; o.Price < price && o.holds(needs) {
			price = min(price, o.sizedFor(needs.Disk).Price)
		}
	}
	return price
}

// wouldTake returns the waiting work that would fill n, if first went first.
func (p *planner) wouldTake(n node, first *class) []share {
	var work []share
	take := func(c *class) {
		if count := min(n.fits(c), c.wanted()); count > 0 {
			work = append(work, share{c, count})
			n.give(count, c)
		}
	}
	take(first)
	for i := 0; i < len(p.ranked) && !n.full(); i++ {
		if p.ranked[i] != first {
			take(p.ranked[i])
		}
	}
	return work
}

// placeOnDearNodes uses some of the nodes that were passed over after all.
func (p *planner) placeOnDearNodes(use func(*node) bool) {
	if len(p.passedOver) == 0 {
		return
	}
	nodes := newShelf(slices.DeleteFunc(slices.Clone(p.passedOver), func(n *node) bool { return !use(n) || n == p.reserved.node }))
	for _, c := range p.ranked {
		nodes.spread(c, c.wanted(), func(n *node, count int) {
			for range count {
				p.start(c, n)
			}
		})
	}
}

// noteDearNodes lists the busy nodes whose work a far cheaper node could hold.
func (p *planner) noteDearNodes() {
	if len(p.Offers) == 0 {
		return
	}
	least := slices.MinFunc(p.Offers, func(a, b Offer) int { return compareNearly(a.Price, b.Price) }).Price
	for _, n := range p.ready {
		fair := n.Offering.Price / p.Pool.MaxPriceFactor
		if n.Containers == 0 || fair <= least {
			continue
		}
		work := n.running()
		work.Resources = n.Size.Plus(-1, n.free)
		if p.cheapestFor(work) < fair {
			p.plan.Dear = append(p.plan.Dear, n.ID)
		}
	}
}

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
	work := p.wouldTake(*n)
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
		if o := &p.Offers[i]; o.Price < price && o.Suits(needs) && o.Usable.Holds(needs.Resources) {
			price = o.Price
		}
	}
	return price
}

// wouldTake returns the waiting work that would fill n.
func (p *planner) wouldTake(n node) []share {
	var work []share
	for _, c := range p.ranked {
		if count := min(n.fits(c), c.wanted()); count > 0 {
			work = append(work, share{c, count})
			if n.give(count, c); n.full() {
				break
			}
		}
	}
	return work
}

// placeOnDearNodes uses the nodes that were passed over after all, for work
// that nothing cheaper could be had for.
func (p *planner) placeOnDearNodes() {
	open := newShelf(p.passedOver)
	for _, c := range p.ranked {
		for len(open.nodes) > 0 && c.wanted() > 0 {
			n := open.bestFit(c)
			if n == nil {
				break
			}
			p.start(c, n)
		}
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

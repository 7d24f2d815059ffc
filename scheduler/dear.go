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
	since, dear := p.DearSince[n.ID]
	draining := dear && p.Now.Sub(since) >= time.Duration(p.Pool.IdleTimeout)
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

// modestPrice returns the price up to which no node is too dear for any work.
func (s *Snapshot) modestPrice() float64 {
	least := math.Inf(1)
	for i := range s.Offers {
		least = min(least, s.Offers[i].Price)
	}
	return least * s.Pool.MaxPriceFactor
}

// noteDearNodes lists the busy nodes whose work a far cheaper node could hold.
func (p *planner) noteDearNodes() {
	for _, n := range p.ready {
		if n.Containers == 0 || n.Offering.Price <= p.modest {
			continue
		}
		work := n.running()
		work.Resources = n.Size.Plus(-1, n.free)
		if p.cheapestFor(work) < n.Offering.Price/p.Pool.MaxPriceFactor {
			p.plan.Dear = append(p.plan.Dear, n.ID)
		}
	}
}

package scheduler

// This file chooses the types of new nodes for the backlog as a whole. The
// aims, in order, are to start the most work that the pool's limits allow, to
// pay the least for it, and to use the smaller type.
//
// That is bin packing, for which an exact answer is too slow. So a greedy
// algorithm (packer.go) is run with several objectives, and the best of its
// results is used.

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// maxClassesForFullSearch is the longest backlog, in classes, for which it is
// affordable to pack once more for every offer.
const maxClassesForFullSearch = 64

// A demand is a number of containers of one class.
type demand struct {
	class *class
	count int
}

// A nodeGroup is a number of identical new nodes, each with the same load.
type nodeGroup struct {
	offer    *Offer
	offering *cloud.Offering // the offer's offering, with a volume large enough for the load
	count    int

	load      []demand // the work on one node, by rank
	loadValue float64  // the value of that work; see planner.valueOf
}

// addWaits gives a reason to the work on the given number of the group's nodes.
func (g nodeGroup) addWaits(nodes int, reason container.Reason) {
	for _, d := range g.load {
		d.class.addWait(nodes*d.count, reason)
	}
}

// A packing is a choice of new nodes for a backlog.
type packing struct {
	groups   []nodeGroup // the nodes for the best-ranked work come first
	value    float64     // the value of the work that has room on them
	price    float64     // what they cost an hour
	complete bool        // whether the whole backlog has room
}

// with returns a copy of the packing that has one more group.
func (k packing) with(g nodeGroup) packing {
	// Clipping makes append copy, so that two extensions of one packing share no memory.
	k.groups = append(slices.Clip(k.groups), g)
	k.value += float64(g.count) * g.loadValue
	k.price += float64(g.count) * g.offering.Price
	return k
}

// beats reports whether the packing starts more work than other, or as much for less.
func (k packing) beats(other packing) bool {
	if order := compareApprox(k.value, other.value); order != 0 {
		return order > 0
	}
	return compareApprox(k.price, other.price) < 0
}

// compareApprox is like [cmp.Compare], but numbers that differ only by rounding errors are equal.
func compareApprox(a, b float64) int {
	const relativeTolerance = 1e-6
	if math.Abs(a-b) <= relativeTolerance*max(math.Abs(a), math.Abs(b)) {
		return 0
	}
	return cmp.Compare(a, b)
}

// bestPacking packs the backlog in several ways, and returns the best result.
// It changes nothing in the plan.
func (p *planner) bestPacking(backlog []demand, headroom capacity, allowed allowance) packing {
	best := p.pack(backlog, headroom, allowed, saveNodes)

	// If a limit on CPUs or cost cut that packing short, saving those may start more work.
	limitsCPUsOrCost := p.Pool.MaxCPUs > 0 || p.Pool.MaxCostPerHour > 0
	if !best.complete && limitsCPUsOrCost {
		for _, goal := range []objective{saveCPUs, saveMoney} {
			other := p.pack(backlog, headroom, allowed, goal)
			if !best.beats(other) {
				best = other
			}
		}
	}

	if len(backlog) == 0 || len(backlog) > maxClassesForFullSearch {
		return best
	}

	// A mix of types may need a second launch, so its price has to include that.
	if best.complete && len(best.groups) > 1 && len(backlog) > 1 {
		secondLaunch := p.pack(p.leftOverAfterPlacement(best, backlog), unlimited(), allowed, saveMoney)
		best.price += secondLaunch.price
	}
	return p.improveWithSingleOffer(best, backlog, headroom, allowed)
}

// improveWithSingleOffer tries each offer alone for the whole backlog. It
// returns the best of those packings if that beats best, and best otherwise.
func (p *planner) improveWithSingleOffer(best packing, backlog []demand, headroom capacity, allowed allowance) packing {
	for i := range p.Offers {
		thisOffer := allowed.only(func(o *Offer) bool { return o == &p.Offers[i] })
		single := p.pack(backlog, headroom, thisOffer, saveMoney)

		// An incomplete packing might have left out the best-ranked work in favour of the rest.
		if !single.complete || !single.beats(best) {
			continue
		}
		// Starting more work than best does not justify nodes that are far too expensive for it.
		if best.complete || single.price <= p.Pool.MaxPriceFactor*single.value {
			best = single
		}
	}
	return best
}

// leftOverAfterPlacement returns the work that would find no room if the nodes
// of a packing were launched and then filled by rank and best fit.
//
// A node is not tied to the work that it was planned for. For example, a
// container that fits anywhere may take room on the one high-memory node, and
// the container that this node was planned for then needs another.
func (p *planner) leftOverAfterPlacement(k packing, backlog []demand) []demand {
	var nodes []*node
	for _, g := range k.groups {
		for range g.count {
			nodes = append(nodes, p.emptyNode(g.offer, g.offering.Size.Disk))
		}
	}
	planned := newNodeSet(nodes)

	left := slices.Clone(backlog)
	for i := range left {
		d := &left[i]
		planned.fill(d.class, d.count, func(_ *node, count int) { d.count -= count })
	}
	return dropEmptyDemands(left)
}

// emptyNode returns an imaginary new node of an offer. If the offer has a
// volume, disk is how much of it containers can reserve.
func (p *planner) emptyNode(o *Offer, disk container.Bytes) *node {
	n := &node{Node: &Node{Offering: o.Offering}, free: o.Usable, slots: p.slotsPerNode()}
	if o.Volume.Size > 0 {
		n.free.Disk = disk
	}
	return n
}

// dropEmptyDemands removes, in place, the demands that have no containers left.
func dropEmptyDemands(demands []demand) []demand {
	return slices.DeleteFunc(demands, func(d demand) bool { return d.count == 0 })
}

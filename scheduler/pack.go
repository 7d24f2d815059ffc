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

// A packing of at least minNodesWorthMerging nodes is exchanged for one of fewer
// nodes, if that costs no more than maxPremiumForMerging times as much.
const (
	minNodesWorthMerging = 10
	maxPremiumForMerging = 1.1
)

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

	// overhead is what the strategy expects one node to waste, as a fraction of its price.
	overhead float64

	// growthValue is the value of the expected work that one node could hold; see growth.go.
	growthValue float64
}

// worth is the value of the work that one of the nodes is expected to run.
func (g *nodeGroup) worth() float64 { return max(g.loadValue, g.growthValue) }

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
	cost     float64     // the price, with the waste that the strategy expects
	complete bool        // whether the whole backlog has room
}

// with returns a copy of the packing that has one more group.
func (k packing) with(g nodeGroup) packing {
	// Clipping makes append copy, so that two extensions of one packing share no memory.
	k.groups = append(slices.Clip(k.groups), g)
	k.value += float64(g.count) * g.loadValue
	k.price += float64(g.count) * g.offering.Price
	k.cost += float64(g.count) * g.offering.Price * (1 + g.overhead)
	return k
}

func (k packing) nodes() int {
	count := 0
	for _, g := range k.groups {
		count += g.count
	}
	return count
}

// hasRoomForGrowth reports whether some node was made larger for expected work.
func (k packing) hasRoomForGrowth() bool {
	return slices.ContainsFunc(k.groups, func(g nodeGroup) bool { return g.growthValue > g.loadValue })
}

// beats reports whether the packing starts more work than other, or as much for less.
func (k packing) beats(other packing) bool {
	if order := compareApprox(k.value, other.value); order != 0 {
		return order > 0
	}
	return compareApprox(k.cost, other.cost) < 0
}

// compareApprox is like [cmp.Compare], but numbers that differ only by rounding errors are equal.
func compareApprox(a, b float64) int {
	const relativeTolerance = 1e-6
	if math.Abs(a-b) <= relativeTolerance*max(math.Abs(a), math.Abs(b)) {
		return 0
	}
	return cmp.Compare(a, b)
}

// bestPacking chooses the nodes for a backlog. It changes nothing in the plan.
func (p *planner) bestPacking(backlog []demand, headroom capacity, allowed allowance) packing {
	if p.Budget.Calls == 0 && p.Pool.MaxCPUs == 0 && p.Pool.MaxCostPerHour == 0 {
		// Nothing can be launched, so the packing only has to tell whether the
		// work waits for a token or for pool.max_nodes. The largest nodes tell that soonest.
		return p.pack(backlog, headroom, allowed, saveTime)
	}

	best := p.cheapestPacking(backlog, headroom, allowed)
	if p.Forecast == nil || !best.complete || best.nodes() < minNodesWorthMerging {
		return best
	}

	// One burst of work should not use up pool.max_nodes or the rate limit,
	// because another may follow. Fewer and larger nodes usually cost about the same.
	for _, fraction := range []float64{0.25, 0.5, 1} {
		part := headroom
		part.nodes = int(fraction * float64(p.nodesAvailable(headroom)))
		if best.nodes() <= part.nodes {
			break
		}
		fewer := p.pack(backlog, part, allowed, saveNodes)
		if fewer.complete && fewer.price <= maxPremiumForMerging*best.price {
			return fewer
		}
	}
	return best
}

// nodesAvailable returns how many nodes could be launched now. If the rate limit
// allows none at all, that limit is ignored, since nothing will be launched anyway.
func (p *planner) nodesAvailable(headroom capacity) int {
	if p.Budget.Instances <= 0 {
		return headroom.nodes
	}
	return min(headroom.nodes, p.Budget.Instances)
}

// cheapestPacking packs the backlog in several ways, and returns the best result.
func (p *planner) cheapestPacking(backlog []demand, headroom capacity, allowed allowance) packing {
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

	if len(backlog) > maxClassesForFullSearch || best.hasRoomForGrowth() {
		return best
	}

	// A mix of types may need a second launch, so its cost has to include that.
	if best.complete && len(best.groups) > 1 && len(backlog) > 1 {
		secondLaunch := p.pack(p.leftOverAfterPlacement(best, backlog), unlimited(), allowed, saveMoney)
		best.cost += secondLaunch.cost
	}
	return p.improveWithSingleOffer(best, backlog, headroom, allowed)
}

// improveWithSingleOffer tries each offer alone for the whole backlog. It
// returns the best of those packings if that beats best, and best otherwise.
func (p *planner) improveWithSingleOffer(best packing, backlog []demand, headroom capacity, allowed allowance) packing {
	for _, candidate := range p.offersFor(backlog[0].class).offers {
		if allowed(candidate, 0) <= 0 || !p.couldBeatAlone(candidate, backlog, best) {
			continue
		}
		thisOffer := allowed.only(func(o *Offer) bool { return o == candidate })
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

// couldBeatAlone returns false if it is certain, without packing, that nodes of
// one offer cannot take the whole backlog for less than best does.
func (p *planner) couldBeatAlone(o *Offer, backlog []demand, best packing) bool {
	var total container.Resources
	for _, d := range backlog {
		if !o.Usable.Holds(d.class.Needs.Resources) {
			return false
		}
		total = total.Plus(d.count, d.class.Needs.Resources)
	}
	minNodes := roundUp(max(float64(total.CPUs)/float64(o.Usable.CPUs), float64(total.Memory)/float64(o.Usable.Memory)))
	return !best.complete || compareApprox(float64(minNodes)*o.Price, best.cost) < 0
}

// roundUp is like [math.Ceil], but ignores rounding errors.
func roundUp(x float64) int {
	const tolerance = 1e-9
	return int(math.Ceil(x - tolerance))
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
	return slices.DeleteFunc(left, demand.isEmpty)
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

func (d demand) isEmpty() bool { return d.count == 0 }

// deleteFromFront removes the elements that del accepts among the first n. It
// moves the others of those n towards the back, so that the tail of the list,
// which may be very long, is not copied.
func deleteFromFront[T any](list []T, n int, del func(T) bool) []T {
	kept := slices.DeleteFunc(list[:n], del)
	newStart := n - len(kept)
	copy(list[newStart:], kept)
	return list[newStart:]
}

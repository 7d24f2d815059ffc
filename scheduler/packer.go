package scheduler

import (
	"cmp"
	"math"
	"slices"
)

// maxSkippedClasses is how many classes that do not fit may be skipped while
// one node is filled, before that node counts as full. It bounds the cost of a
// pass when there are very many classes.
const maxSkippedClasses = 64

// maxClassesForRounds is the longest backlog, in classes, for which every round tries every offer.
const maxClassesForRounds = 16

// An objective is what a packing tries hardest to save.
type objective int

const (
	// saveNodes chooses nodes that are large enough for the backlog to fit
	// under pool.max_nodes. Among those, it saves money.
	saveNodes objective = iota
	// saveMoney chooses the nodes that run the most work for their price.
	saveMoney
	// saveCPUs chooses the nodes that run the most work for their number of CPUs.
	saveCPUs
	// saveTime saves the scheduler's own time. It chooses the nodes that run the
	// most work, and so takes the fewest rounds.
	saveTime
)

// A packer holds the working state of one run of [planner.pack].
type packer struct {
	*planner
	allowed allowance
	goal    objective

	backlog      []demand // the work that has no node yet, by rank
	backlogValue float64

	// headroomLeft and planned follow the nodes of this packing alone. The
	// planner's own counts do not change unless the packing is chosen.
	headroomLeft capacity
	planned      map[*Backoff]int

	// growth is the expected work for the offers of this round, and
	// maxGrowthPrice is the most that a share of it may cost.
	growth         *growthShare
	maxGrowthPrice float64

	// lastChoice is the winner of the last round in which all the offers were tried.
	lastChoice *nodeGroup

	// A round fills a node for every offer. These are reused, to avoid allocating.
	scratchNode Node
	scratchLoad []demand

	result packing
}

// pack chooses nodes for a backlog greedily. It changes nothing in the plan.
//
// In each round, it takes every offer that fits the best-ranked class left, and
// fills one imaginary node of that offer from the front of the backlog. It
// picks the best of these candidates, and adds as many copies of it as the
// backlog can fill. For example, with a 2-CPU type at 0.12, an 8-CPU type at
// 0.40 and nine 2-CPU containers:
//
//	round 1: a full 8-CPU node is the better buy; two of them take eight containers
//	round 2: for the last container, the 2-CPU node is cheaper
//
// Greedy rounds can overpay for the last few containers. With a 2-CPU type at
// 1.00, an 8-CPU type at 3.60 and seven 1-CPU containers, the small type wins
// each round, but four of them cost 4.00. So each round also considers
// finishing with a single node, which here costs 3.60.
func (p *planner) pack(backlog []demand, headroom capacity, allowed allowance, goal objective) packing {
	k := packer{
		planner:      p,
		allowed:      allowed,
		goal:         goal,
		backlog:      slices.Clone(backlog),
		headroomLeft: headroom,
		planned:      map[*Backoff]int{},
		result:       packing{complete: true},
	}
	k.backlogValue = p.totalValue(backlog)

	var bestEarlyFinish packing
	for len(k.backlog) > 0 && k.headroomLeft.nodes > 0 {
		best, finisher := k.candidates()
		if finisher != nil {
			finished := k.result.with(*finisher)
			if bestEarlyFinish.groups == nil || finished.beats(bestEarlyFinish) {
				bestEarlyFinish = finished
			}
		}
		if best == nil {
			k.skipFirstClass()
		} else {
			k.addGroup(*best)
		}
	}
	if len(k.backlog) > 0 {
		k.result.complete = false
	}

	if bestEarlyFinish.beats(k.result) {
		return bestEarlyFinish
	}
	return k.result
}

// candidates returns the best node to add next, and the cheapest node that has
// room for the whole remaining backlog. Either is nil if there is no such node.
func (k *packer) candidates() (best, finisher *nodeGroup) {
	first := k.backlog[0].class
	list := k.offersFor(first)
	k.expectGrowth(list)

	if again := k.repeatLastOffer(); again != nil {
		return again, nil
	}
	for _, o := range list.offers {
		if !k.canUse(o) {
			continue
		}

		candidate := k.fillOneNode(o)
		if best == nil || k.compareCandidates(&candidate, best) < 0 {
			best = candidate.clone()
		}
		takesAll := slices.Equal(candidate.load, k.backlog)
		if takesAll && (finisher == nil || o.weightedPrice() < finisher.offer.weightedPrice()) {
			finisher = candidate.clone()
		}
	}
	k.lastChoice = best
	if k.growth.value > 0 {
		return best, nil // More work is coming, so do not shrink the last node to fit this backlog.
	}
	return best, finisher
}

// canUse reports whether a node of an offer is available for the best-ranked class.
func (k *packer) canUse(o *Offer) bool {
	need := &k.backlog[0].class.Needs
	return o.Usable.Holds(need.Resources) && k.allowedNodes(o) > 0 && k.headroomLeft.allows(o.withDisk(need.Disk))
}

// repeatLastOffer returns another node of the offer that last won a round, if it
// would be nearly as good a buy. With a long backlog that saves most of the
// search, and also launch calls, since each call is for one offering.
func (k *packer) repeatLastOffer() *nodeGroup {
	const nearly = 0.97
	last := k.lastChoice
	if last == nil || len(k.backlog) <= maxClassesForRounds || !k.canUse(last.offer) {
		return nil
	}
	if k.offersFor(k.backlog[0].class) != k.offersFor(last.load[0].class) {
		return nil
	}
	again := k.fillOneNode(last.offer)
	if again.valueForMoney() < nearly*last.valueForMoney() || k.score(&again) < nearly*k.score(last) {
		return nil
	}
	return again.clone()
}

// clone returns a copy of a candidate that does not share the packer's scratch memory.
func (g nodeGroup) clone() *nodeGroup {
	g.load = slices.Clone(g.load)
	return &g
}

// expectGrowth sets k.growth and k.maxGrowthPrice for a round with the given offers.
func (k *packer) expectGrowth(list *offerList) {
	share := &growthShare{}
	if k.goal == saveNodes {
		share = k.growthShareFor(list)
	}
	if share != k.growth && share.value > 0 {
		isAllowed := func(o *Offer) bool { return k.allowedNodes(o) > 0 }
		k.maxGrowthPrice = k.maxPriceOf(share, list, isAllowed)
	}
	k.growth = share
}

// allowedNodes returns how many more nodes of an offer the allowance permits.
func (k *packer) allowedNodes(o *Offer) int { return k.allowed(o, k.planned[o.Bar]) }

// fillOneNode returns a group of one node of an offer, loaded from the front of
// the backlog. Its load is valid until the next call.
func (k *packer) fillOneNode(o *Offer) nodeGroup {
	k.scratchNode.Offering = o.Offering
	n := node{Node: &k.scratchNode, free: o.Usable, slots: k.slotsPerNode()}
	if o.Volume.Size > 0 {
		// Start with the largest volume that the cost limit allows, but at least
		// what the first class needs. It is cut down to the load at the end.
		affordableDisk := min(o.Usable.Disk, o.MostDisk(k.headroomLeft.costPerHour))
		n.free.Disk = max(affordableDisk, k.backlog[0].class.Needs.Disk)
	}
	maxDisk := n.free.Disk

	// Work that other types could run must not be a reason for a larger GPU node, or for one more.
	var accept func(*class) bool
	if o.Size.GPUs > 0 {
		accept = k.needsGPUType
	}
	k.scratchLoad = n.load(k.backlog, k.scratchLoad[:0], accept)
	g := nodeGroup{offer: o, count: 1, load: k.scratchLoad, loadValue: k.totalValue(k.scratchLoad)}

	if k.Forecast != nil {
		g.overhead = k.strategy.strandingCost * math.Log2(float64(max(1, n.given)))
	}

	loadDisk := maxDisk - n.free.Disk
	shared := sharedDisk(g.load, loadDisk)
	disk := loadDisk
	if shared > 0 {
		disk = min(maxDisk, loadDisk+n.diskForLaterWork(g.load, loadDisk))
	}
	if k.growth.value > 0 && o.weightedPrice()/k.growth.countIn(o) <= k.maxGrowthPrice {
		shares := min(k.growth.countIn(o), k.growth.maxPerNode)
		g.growthValue = shares * k.growth.value
		// The expected work is likely to share the same inputs, and its size leaves them out.
		disk = max(disk, min(maxDisk, shared+scaled(k.growth.size, shares).Disk))
	}
	g.offering = o.withDisk(disk)
	return g
}

// needsGPUType reports whether only GPU types may be launched for a class.
func (p *planner) needsGPUType(c *class) bool { return p.offersFor(c).hasGPUs() }

// compareCandidates orders candidates, the best first: by the packing's
// objective, then by value for money, and then the smaller type.
func (k *packer) compareCandidates(a, b *nodeGroup) int {
	return cmp.Or(
		compareApprox(k.score(b), k.score(a)),
		compareApprox(b.valueForMoney(), a.valueForMoney()),
		cmp.Compare(a.offer.Size.CPUs, b.offer.Size.CPUs),
		cmp.Compare(a.offer.Size.Memory, b.offer.Size.Memory),
	)
}

func (g *nodeGroup) valueForMoney() float64 {
	return g.worth() / (g.offer.weightedPrice() * (1 + g.overhead))
}

// score says how well a candidate serves the packing's objective. Higher is better.
func (k *packer) score(g *nodeGroup) float64 {
	if k.goal == saveCPUs {
		return g.loadValue / float64(g.offer.Size.CPUs)
	}
	if k.goal == saveTime {
		return g.loadValue
	}
	if k.goal == saveMoney {
		return g.valueForMoney()
	}

	// Saving nodes does not justify one that is far too expensive for its load.
	if g.offer.Price > k.Pool.MaxPriceFactor*g.worth() {
		return 0
	}
	// If 10 more nodes are allowed, each must take a tenth of the backlog for
	// all of it to fit. Taking more gains nothing, so all the candidates that
	// take that much have the same score, and their price decides.
	evenShare := k.backlogValue / float64(k.headroomLeft.nodes)
	return min(g.worth(), max(evenShare, k.growth.value))
}

// addGroup adds as many copies of a candidate as are available and as the
// backlog can fill, and removes their work from the backlog.
func (k *packer) addGroup(g nodeGroup) {
	// The candidate was filled to fit the headroom, so at least one is
	// available, even if rounding in its volume's price now says otherwise.
	available := min(k.headroomLeft.maxNodesOf(g.offering), k.allowedNodes(g.offer))
	g.count = max(1, available)

	// The load is in the same order as the backlog, so one scan finds all its classes.
	positions := make([]int, len(g.load))
	pos := 0
	for i, d := range g.load {
		for k.backlog[pos].class != d.class {
			pos++
		}
		positions[i] = pos
		g.count = min(g.count, k.backlog[pos].count/d.count)
	}
	for i, d := range g.load {
		k.backlog[positions[i]].count -= g.count * d.count
	}
	k.backlog = deleteFromFront(k.backlog, pos+1, demand.isEmpty)

	k.backlogValue -= float64(g.count) * g.loadValue
	k.headroomLeft.subtract(g.count, g.offering)
	k.planned[g.offer.Bar] += g.count
	k.result = k.result.with(g)
}

// skipFirstClass leaves out the best-ranked class, because no node is available for it.
func (k *packer) skipFirstClass() {
	first := k.backlog[0]
	k.backlogValue -= float64(first.count) * first.class.value
	k.backlog = k.backlog[1:]
	k.result.complete = false
}

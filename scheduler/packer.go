package scheduler

import (
	"cmp"
	"slices"
)

// maxSkippedClasses is how many classes that do not fit may be skipped while
// one node is filled, before that node counts as full. It bounds the cost of a
// pass when there are very many classes.
const maxSkippedClasses = 64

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
	for _, d := range backlog {
		k.backlogValue += float64(d.count) * p.valueOf(d.class)
	}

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
	for i := range k.Offers {
		o := &k.Offers[i]
		if k.allowedNodes(o) <= 0 || !o.fits(&first.Needs) {
			continue
		}
		if !k.headroomLeft.allows(o.withDisk(first.Needs.Disk)) {
			continue
		}

		candidate := k.fillOneNode(o)
		if best == nil || k.compareCandidates(candidate, best) < 0 {
			best = candidate
		}
		takesAll := slices.Equal(candidate.load, k.backlog)
		if takesAll && (finisher == nil || o.weightedPrice() < finisher.offer.weightedPrice()) {
			finisher = candidate
		}
	}
	return best, finisher
}

// allowedNodes returns how many more nodes of an offer the allowance permits.
func (k *packer) allowedNodes(o *Offer) int { return k.allowed(o, k.planned[o.Bar]) }

// fillOneNode returns a group of one node of an offer, loaded from the front of the backlog.
func (k *packer) fillOneNode(o *Offer) *nodeGroup {
	// Start with the largest volume that the cost limit allows, but at least
	// what the first class needs. It is cut down to the load at the end.
	affordableDisk := min(o.Usable.Disk, o.MostDisk(k.headroomLeft.costPerHour))
	n := k.emptyNode(o, max(affordableDisk, k.backlog[0].class.Needs.Disk))
	diskAtStart := n.free.Disk

	g := &nodeGroup{offer: o, count: 1}
	for i, d := range k.backlog {
		skipped := i - len(g.load)
		if n.isFull() || skipped > maxSkippedClasses {
			break
		}
		count := min(d.count, n.roomFor(d.class))
		if count > 0 {
			n.give(count, d.class)
			g.load = append(g.load, demand{class: d.class, count: count})
			g.loadValue += float64(count) * d.class.value
		}
	}
	g.offering = o.withDisk(diskAtStart - n.free.Disk)
	return g
}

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

func (g *nodeGroup) valueForMoney() float64 { return g.loadValue / g.offer.weightedPrice() }

// score says how well a candidate serves the packing's objective. Higher is better.
func (k *packer) score(g *nodeGroup) float64 {
	if k.goal == saveCPUs {
		return g.loadValue / float64(g.offer.Size.CPUs)
	}
	if k.goal == saveMoney {
		return g.valueForMoney()
	}

	// Saving nodes does not justify one that is far too expensive for its load.
	if g.offer.Price > k.Pool.MaxPriceFactor*g.loadValue {
		return 0
	}
	// If 10 more nodes are allowed, each must take a tenth of the backlog for
	// all of it to fit. Taking more gains nothing, so all the candidates that
	// take that much have the same score, and their price decides.
	evenShare := k.backlogValue / float64(k.headroomLeft.nodes)
	return min(g.loadValue, evenShare)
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
	k.compactBacklog(pos + 1)

	k.backlogValue -= float64(g.count) * g.loadValue
	k.headroomLeft.subtract(g.count, g.offering)
	k.planned[g.offer.Bar] += g.count
	k.result = k.result.with(g)
}

// compactBacklog removes the empty demands among the first n. It moves the
// others of those n towards the back, so that the tail of the backlog, which may
// be very long, is not copied.
func (k *packer) compactBacklog(n int) {
	kept := dropEmptyDemands(k.backlog[:n])
	newStart := n - len(kept)
	copy(k.backlog[newStart:], kept)
	k.backlog = k.backlog[newStart:]
}

// skipFirstClass leaves out the best-ranked class, because no node is available for it.
func (k *packer) skipFirstClass() {
	first := k.backlog[0]
	k.backlogValue -= float64(first.count) * first.class.value
	k.backlog = k.backlog[1:]
	k.result.complete = false
}

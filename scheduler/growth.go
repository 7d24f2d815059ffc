package scheduler

// This file sizes new nodes for the work that is still to come.
//
// A workflow engine submits one container at a time. If each got the smallest
// node that holds it, the first few hundred would use up pool.max_nodes, and
// the rest would wait for them to finish. So while work keeps arriving, a new
// node must take its share of the expected growth. For example, if 300 CPUs are
// expected and 50 more nodes are allowed, each needs 6 CPUs. Nodes thus get
// larger as the pool fills up, and stay small while the limit is far away.

import (
	"math"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// expectedGrowth is how much more work is provided for, as a multiple of what has built up so far.
	expectedGrowth = 2

	// maxSharesPerNode is how many shares of the growth count towards the worth of
	// one node. With more than one, several sizes qualify, and the best price can win.
	maxSharesPerNode = 2

	// maxPremiumForGrowth is the most that is paid for room that only expected
	// work would use, as a multiple of the best price. It is higher once half of
	// pool.max_nodes is in use. Burstable types, for example, are several times
	// cheaper than any large one, and could otherwise fill the pool.
	maxPremiumForGrowth       = 1.5
	maxPremiumWhenNodesAreFew = 5
)

// A growthShare is the expected work that each new node should have room for.
type growthShare struct {
	size  container.Resources
	value float64 // what it would cost an hour at the best price; zero if there is no share

	// maxPerNode is how many shares count towards the worth of one node.
	maxPerNode float64
}

// maxPriceOf returns the most that a share may cost an hour, given the offers that are allowed.
func (p *planner) maxPriceOf(s *growthShare, list *offerList, isAllowed func(*Offer) bool) float64 {
	premium := maxPremiumForGrowth
	if 2*p.headroom.nodes <= p.limits.nodes {
		premium = maxPremiumWhenNodesAreFew
	}
	return premium * s.lowestPrice(list, isAllowed)
}

// countIn returns how many times the share fits in a new node of an offer.
func (s *growthShare) countIn(o *Offer) float64 {
	return min(
		timesFits(o.Usable.CPUs, s.size.CPUs),
		timesFits(o.Usable.Memory, s.size.Memory),
		timesFits(o.Usable.Disk, s.size.Disk),
		timesFits(o.Usable.GPUs, s.size.GPUs),
	)
}

func timesFits[T ~int | ~int64](have, need T) float64 {
	if need <= 0 {
		return math.Inf(1)
	}
	return float64(have) / float64(need)
}

// lowestPrice returns the least that the share costs an hour on the offers that keep accepts.
func (s *growthShare) lowestPrice(list *offerList, keep func(*Offer) bool) float64 {
	lowest := math.Inf(1)
	for _, o := range list.offers {
		if keep(o) {
			lowest = min(lowest, o.weightedPrice()/s.countIn(o))
		}
	}
	return lowest
}

// growthShareFor returns the share for new nodes from one list of offers.
func (p *planner) growthShareFor(list *offerList) *growthShare {
	if share, known := p.growthShares[list]; known {
		return share
	}
	size, containers := p.expectedPerNode(list)
	share := &growthShare{size: size, maxPerNode: min(maxSharesPerNode, float64(p.slotsPerNode())/containers)}
	// If even the smallest node has room for the share, there is nothing to decide.
	if share.size.CPUs > 0 && share.countIn(list.offers[0]) < 1 {
		share.value = share.lowestPrice(list, func(*Offer) bool { return true })
	}

	if p.growthShares == nil {
		p.growthShares = map[*offerList]*growthShare{}
	}
	p.growthShares[list] = share
	return share
}

// expectedPerNode divides the expected growth by the number of nodes that the pool may still add.
func (p *planner) expectedPerNode(list *offerList) (size container.Resources, containers float64) {
	if p.Forecast == nil || len(list.offers) == 0 || p.slotsPerNode() == 1 {
		return container.Resources{}, 0
	}

	var arrived container.Resources
	count := 0.0
	for _, a := range p.Forecast.Arrivals() {
		if p.index.listFor(&a.Needs) == list {
			arrived = arrived.Plus(1, scaled(a.Needs.Resources, a.Count))
			count += a.Count
		}
	}
	if arrived.CPUs <= 0 {
		return container.Resources{}, 0
	}

	// Work that has already finished is not a sign of growth. Neither is work that its owner's limit holds back.
	stillHere := min(arrived.CPUs, p.cpusWanted())
	growth := min(expectedGrowth*float64(stillHere), float64(p.headroom.cpus))

	fraction := growth / float64(arrived.CPUs) / float64(max(1, p.nodesAvailable(p.headroom)))
	fraction = min(fraction, float64(p.slotsPerNode())/count)
	return scaled(arrived, fraction), fraction * count
}

// cpusWanted adds up the containers that are on nodes, and those that their owners' limits would allow there.
func (p *planner) cpusWanted() container.CPUs {
	var cpus container.CPUs
	for i := range p.Nodes {
		cpus += p.Nodes[i].Used.CPUs
	}
	for _, c := range p.ranked {
		cpus += container.CPUs(c.started+c.covered+c.eligible()) * c.Needs.CPUs
	}
	return cpus
}

func scaled(r container.Resources, factor float64) container.Resources {
	return container.Resources{
		CPUs:   container.CPUs(float64(r.CPUs) * factor),
		Memory: container.Bytes(float64(r.Memory) * factor),
		Disk:   container.Bytes(float64(r.Disk) * factor),
		GPUs:   int(float64(r.GPUs) * factor),
	}
}

// isSizedForGrowth reports whether a node is not much larger than one that would be launched for a class now.
func (p *planner) isSizedForGrowth(n *node, c *class) bool {
	// Sizes go up in steps of about two, and the share may have halved since the node was launched.
	const maxShares = 4 * maxSharesPerNode
	list := p.offersFor(c)
	sameList := (n.Size.GPUs > 0) == list.hasGPUs()
	share := p.growthShareFor(list)
	return sameList && share.value > 0 && n.Size.CPUs <= maxShares*share.size.CPUs
}

// isEnlargedForGrowth reports whether a group's nodes have room for expected work that a smaller type would not.
func (p *planner) isEnlargedForGrowth(g *nodeGroup) bool {
	return g.growthValue > g.loadValue && g.offer.Size.CPUs > p.offersFromSmallest(g.load[0].class)[0].Size.CPUs
}

package scheduler

// This file keeps large containers from starving in a pool that cannot grow.
//
// Suppose that the pool is at pool.max_nodes with 4-CPU nodes, and that a 4-CPU
// container is first in the queue, with many 1-CPU containers behind it. CPUs
// come free one at a time. If a small container took each of them, no node
// would ever be empty. So the pass reserves one node for the large container,
// and starts nothing else there.
//
// If no node is large enough, the pass reserves one in order to terminate it
// when it is empty. It also keeps the headroom under the pool's limits from
// lower-ranked work. Later passes empty more nodes in the same way, until there
// is headroom for a node that is large enough.
//
// A pass makes at most one reservation, which bounds the capacity left unused.
// Nothing is remembered between passes. The reserved node only gets emptier, so
// the next pass will normally choose it again.

import (
	"cmp"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// A reservation is what is kept from lower-ranked work for one container.
type reservation struct {
	class     *class // nil if the pass has made no reservation
	container container.ID

	// node is the ready node that is kept. It is nil if a node that is coming
	// or leaving will solve the problem.
	node *node

	// keepsHeadroom is true if the container needs a new node. Nothing is then
	// launched for lower-ranked work.
	keepsHeadroom bool
}

// reserveIfNeeded is called for a class whose next container fits no ready
// node. It makes the pass's reservation for that container, unless there is one
// already, or the container will get a node without it.
func (p *planner) reserveIfNeeded(c *class) {
	if p.reserved.class != nil || !p.isSatisfiable(c) {
		return
	}
	quotaOffer := p.offerBehindOwnQuota(c)
	if quotaOffer == nil && p.willGetNode(c) {
		return
	}

	p.completeReadyNodes()
	r, ok := p.chooseReservation(c, quotaOffer)
	if !ok {
		return
	}
	p.reserved = r
	if r.node != nil {
		p.open.remove(r.node)
	}
}

// chooseReservation returns the least disruptive reservation that would help
// the class, or false if none would. quotaOffer is the result of
// [planner.offerBehindOwnQuota].
func (p *planner) chooseReservation(c *class, quotaOffer *Offer) (reservation, bool) {
	r := reservation{class: c, container: c.next()}
	largeEnough := func(n *node) bool { return !n.beingReplaced && n.isLargeEnoughFor(c) }

	switch {
	case p.canLaunch(c, p.headroom.plus(p.leaving)):
		// The nodes that are being terminated will free enough headroom.
		r.keepsHeadroom = true

	case c.Needs.Capabilities != 0 && p.canReplaceOlderAgent(c, quotaOffer):
		// This goes on after the first new node is ready. Otherwise the class would have only that
		// one, while lower-ranked work kept all the others.
		r.node = p.closestToHavingRoom(c, func(n *node) bool { return n.isTooOldFor(c) })
		r.keepsHeadroom = true

	case slices.ContainsFunc(p.ready, largeEnough):
		// A ready node will have room when its containers finish.
		r.node = p.closestToHavingRoom(c, largeEnough)

	case quotaOffer != nil:
		// A node has to be emptied and terminated to free the cloud's quota.
		r.node = p.closestToHavingRoom(c, func(n *node) bool { return quotaOffer.SharesQuota(n.Offering) })
		r.keepsHeadroom = true

	case c.allowedOnNewNodes() > 0 && slices.ContainsFunc(p.coming, largeEnough):
		// That node cannot be reserved until it is ready. The reservation keeps
		// nothing for now, but stops a lower-ranked class from making one.

	case p.canLaunch(c, p.limits.minus(p.closed)):
		// A node has to be emptied and terminated to free headroom. That would
		// be pointless if the closed nodes alone left too little.
		r.node = p.closestToHavingRoom(c, func(*node) bool { return true })
		r.keepsHeadroom = true

	default:
		return reservation{}, false
	}
	return r, true
}

// willGetNode reports whether a node for the class can be launched, is coming,
// or is ready and was only passed over for its price.
func (p *planner) willGetNode(c *class) bool {
	hasRoom := func(n *node) bool { return n.hasRoomFor(c) }
	return p.canLaunch(c, p.headroom) ||
		slices.ContainsFunc(p.coming, hasRoom) ||
		slices.ContainsFunc(p.passedOver, hasRoom)
}

// offerBehindOwnQuota returns an offer for the class that the cloud refuses
// only because the pool's own nodes use up the quota. It returns nil if there
// is no such offer, or if another one can be launched instead.
//
// Such a class needs a reservation even if a node for it is coming, because
// that node may be only a probe, which the quota will refuse again.
func (p *planner) offerBehindOwnQuota(c *class) *Offer {
	if !p.index.hasQuotas || c.allowedOnNewNodes() == 0 {
		return nil
	}
	for _, o := range p.offersFor(c).offers {
		quotaIsLargeEnough := o.Bar != nil && o.Bar.Within >= o.Size.CPUs
		if !quotaIsLargeEnough || !o.fits(&c.Needs) {
			continue
		}
		couldFreeQuota := func(n Node) bool { return n.Phase != Closed && o.SharesQuota(n.Offering) }
		if slices.ContainsFunc(p.Nodes, couldFreeQuota) && !p.canLaunch(c, p.headroom) {
			return o
		}
	}
	return nil
}

// canLaunch reports whether the given headroom has room for a node that fits
// the class. It does not rely on any offer that has a backoff, even one that
// is ready to probe.
func (p *planner) canLaunch(c *class, headroom capacity) bool {
	return p.hasOfferFor(c, reliableOffers, headroom)
}

// classesAllowedToLaunch returns the classes that may use the pool's headroom, by rank.
func (p *planner) classesAllowedToLaunch() []*class {
	if !p.reserved.keepsHeadroom {
		return p.ranked
	}
	last := slices.Index(p.ranked, p.reserved.class)
	return p.ranked[:last+1]
}

// closestToHavingRoom returns, among the ready nodes that eligible accepts, the
// one that lacks the least for a container of the class. On a tie, it prefers
// the node with fewer containers. It returns nil if no node is eligible.
func (p *planner) closestToHavingRoom(c *class, eligible func(*node) bool) *node {
	var best *node
	for _, n := range p.ready {
		closer := best == nil || compareShortfall(n, best, c) < 0
		if closer && eligible(n) {
			best = n
		}
	}
	return best
}

func compareShortfall(a, b *node, c *class) int {
	return cmp.Or(
		cmp.Compare(a.shortfall(c), b.shortfall(c)),
		cmp.Compare(a.Containers+a.given, b.Containers+b.given),
	)
}

// shortfall returns the largest fraction of any resource that a container of
// the class needs and the node does not have free.
func (n *node) shortfall(c *class) float64 {
	return max(
		missingFraction(c.Needs.CPUs, n.free.CPUs),
		missingFraction(c.Needs.Memory, n.free.Memory),
		missingFraction(c.Needs.Disk, n.roomIncludingInputsOf(c).Disk),
		missingFraction(c.Needs.GPUs, n.free.GPUs),
	)
}

func missingFraction[T ~int | ~int64](need, free T) float64 {
	if need <= free {
		return 0
	}
	return float64(need-free) / float64(need)
}

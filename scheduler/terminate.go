package scheduler

import (
	"cmp"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// terminateIdleNodes chooses the idle nodes to terminate.
//
// An idle node normally stays for a while, in case more work arrives.
// But if work is waiting while a node is idle, that work cannot use the node.
// So a node goes at once if it takes up a quota or a limit that the work needs.
func (p *planner) terminateIdleNodes() {
	idle := filterNodes(p.ready, (*node).isIdle)
	if len(idle) == 0 {
		return
	}
	slices.SortFunc(idle, compareForTermination)

	// Each step returns the nodes that it has not terminated.
	idle = p.terminateToFreeQuota(idle)
	idle = p.terminateToFreeHeadroom(idle)
	p.terminateTimedOut(idle)
}

// compareForTermination puts the most expensive node first, so that
// pool.min_idle keeps the cheapest. At one price, the longest idle comes first.
func compareForTermination(a, b *node) int {
	return cmp.Or(
		cmp.Compare(b.Offering.Price, a.Offering.Price),
		a.IdleSince.Compare(b.IdleSince),
		cmp.Compare(a.ID, b.ID),
	)
}

// terminate adds the termination of a node to the plan. See [Termination.For] for neededFor.
func (p *planner) terminate(n *node, neededFor container.ReasonCode) {
	p.plan.Ends = append(p.plan.Ends, Termination{Node: n.ID, For: neededFor})
	p.leaving.add(1, &n.Offering)
}

// terminateToFreeQuota terminates every idle node that counts against a quota
// which work is waiting for. The size of the quota is not known, so there is no
// telling how many would be enough.
func (p *planner) terminateToFreeQuota(idle []*node) []*node {
	for _, c := range p.ranked {
		if !c.waitsFor(container.CloudQuota) {
			continue
		}
		kept := idle[:0]
		for _, n := range idle {
			if p.usesQuotaNeededBy(n, c) {
				p.terminate(n, container.CloudQuota)
			} else {
				kept = append(kept, n)
			}
		}
		idle = kept
	}
	return idle
}

// usesQuotaNeededBy reports whether a node counts against a quota that blocks an offer for the class.
func (p *planner) usesQuotaNeededBy(n *node, c *class) bool {
	return p.anyOfferFor(c, func(o *Offer) bool { return o.isBlockedByQuota() && o.SharesQuota(n.Offering) })
}

// terminateToFreeHeadroom terminates idle nodes so that a later pass can launch
// for the work that the pool's limits keep waiting.
func (p *planner) terminateToFreeHeadroom(idle []*node) []*node {
	// This is the headroom that there would be if all the idle nodes were gone.
	withoutIdleNodes := p.headroom.plus(p.leaving)
	for _, n := range idle {
		withoutIdleNodes.add(1, &n.Offering)
	}

	backlog := p.backlog(p.classesAllowedToLaunch(), p.launchableOffers(), withoutIdleNodes)
	if p.Budget.Calls == 0 && slices.ContainsFunc(p.ranked, p.waitsForLimit) {
		// Until a launch could follow, the nodes may as well stay for new work.
		p.plan.Starved = true
		return idle
	}

	idle = p.terminateReservedNode(idle)
	idle = p.terminateReplacedNodes(idle)
	if len(backlog) == 0 {
		return idle
	}

	wanted := p.bestPacking(backlog, withoutIdleNodes, p.launchableOffers())
	if len(wanted.groups) == 0 {
		return idle
	}

	// Terminate only as many as it takes to make room for that.
	expected := p.headroom.plus(p.leaving)
	for _, g := range wanted.groups {
		expected.subtract(g.count, g.offering)
	}
	limit := p.limitReason(wanted.groups[0].offering).Code
	for expected.isExceeded() && len(idle) > 0 {
		p.terminate(idle[0], limit)
		expected.add(1, &idle[0].Offering)
		idle = idle[1:]
	}
	return idle
}

// terminateReservedNode terminates the reserved node if it was reserved to free
// headroom, and is now idle. One that was reserved to free a quota is left to
// [planner.terminateToFreeQuota].
func (p *planner) terminateReservedNode(idle []*node) []*node {
	r := p.reserved
	i := slices.Index(idle, r.node)
	if !r.keepsHeadroom || i < 0 || p.offerBehindOwnQuota(r.class) != nil {
		return idle
	}
	needed := p.smallestOfferFor(r.class).withDisk(r.class.Needs.Disk)
	p.terminate(r.node, p.limitReason(needed).Code)
	return slices.Delete(idle, i, i+1)
}

package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// launchForBacklog plans new nodes for the work that has no room on any ready or coming node.
func (p *planner) launchForBacklog() {
	// Healthy offers come first, and then probes. backoff.go explains why.
	groups := p.planNodes(p.healthyOffers())
	for _, backoff := range p.backoffsToProbe() {
		groups = append(groups, p.planNodes(p.offersUnder(backoff))...)
	}
	p.launch(groups)

	// No cheaper node can be launched for the work that is left.
	p.placeOnExpensiveNodes(func(*node) bool { return true })

	// Work that would get a node but for a backoff is given the backoff's
	// reason. Its nodes take up headroom as if they had been launched, so only
	// the work beyond the pool's limits is told that it waits for a limit.
	for _, g := range p.planNodes(backedOffOffers) {
		g.addWaits(g.count, g.offer.Bar.Reason)
	}

	if len(groups) == 0 {
		p.launch(p.planSpareNodes())
	}
}

// planNodes chooses new nodes for the backlog among the allowed offers. It
// counts them against the pool's limits and their backoffs, and marks their
// work as covered. The caller must give that work a reason.
func (p *planner) planNodes(allowed allowance) []nodeGroup {
	if p.headroom.nodes <= 0 || !p.allowsAnyOffer(allowed) {
		return nil
	}

	best := p.bestPacking(p.backlog(), p.headroom, allowed)
	for _, g := range best.groups {
		p.headroom.subtract(g.count, g.offering)
		p.plannedUnder[g.offer.Bar] += g.count
		for _, d := range g.load {
			d.class.cover(g.count * d.count)
		}
	}
	if best.complete || len(best.groups) == 0 {
		return best.groups
	}

	// Work that this packing left out may fit the headroom that remains.
	return append(best.groups, p.planNodes(allowed)...)
}

// backlog returns the work that new nodes could be launched for, by rank: the
// remaining containers that fit some offer and are within their owner's limit.
func (p *planner) backlog() []demand {
	var (
		backlog []demand
		current *owner
		use     container.CPUs // the current owner's use, including its backlog so far
	)
	for _, c := range p.classesAllowedToLaunch() {
		// The classes of one owner are next to each other.
		if c.owner != current {
			current = c.owner
			use = c.owner.use
		}
		count := min(c.remaining(), c.withinOwnerLimit(use))
		if count > 0 && p.isSatisfiable(c) {
			backlog = append(backlog, demand{class: c, count: count})
			use += container.CPUs(count) * c.Needs.CPUs
		}
	}
	return backlog
}

// launch turns planned nodes into as few launch calls as possible, as far as
// the budget allows, and gives their work its reasons. Nodes beyond the budget
// are not queued: a later pass plans them again if they are still needed.
func (p *planner) launch(groups []nodeGroup) {
	if len(groups) == 0 {
		return
	}
	wantedCalls, wantedInstances := p.budgetNeededFor(groups)

	for _, g := range groups {
		launched := 0
		for launched < g.count {
			added := p.addToLaunchCall(g, g.count-launched)
			if added <= 0 {
				break
			}
			launched += added
		}

		g.addWaits(launched, Launching(*g.offering))
		if launched < g.count {
			p.plan.Starved = true
			g.addWaits(g.count-launched, p.Budget.Exceeded(wantedCalls, wantedInstances))
		}
	}
}

// budgetNeededFor returns the least budget that could launch all the groups.
// A call launches only one offering, and a limited number of instances.
func (p *planner) budgetNeededFor(groups []nodeGroup) (calls, instances int) {
	offerings := map[cloud.Offering]bool{}
	for _, g := range groups {
		offerings[*g.offering] = true
		instances += g.count
	}
	perCall := p.maxInstancesPerCall()
	callsForInstances := (instances + perCall - 1) / perCall
	return max(len(offerings), callsForInstances), instances
}

func (p *planner) maxInstancesPerCall() int { return cmp.Or(p.Budget.Batch, math.MaxInt32) }

// addToLaunchCall adds up to wanted nodes of a group to one call, and takes
// them from the budget. It starts a new call only if no planned call for the
// same offering has room. It returns the number added, which is zero if the
// budget is used up.
func (p *planner) addToLaunchCall(g nodeGroup, wanted int) int {
	if p.Budget.Instances == 0 {
		return 0
	}

	perCall := p.maxInstancesPerCall()
	i := slices.IndexFunc(p.plan.Launches, func(l Launch) bool { return l.Count < perCall && l.Offering == *g.offering })
	if i < 0 {
		if p.Budget.Calls == 0 {
			return 0
		}
		p.Budget.Calls--
		i = len(p.plan.Launches)
		p.plan.Launches = append(p.plan.Launches, Launch{Offering: *g.offering})
	}

	call := &p.plan.Launches[i]
	added := min(wanted, p.Budget.Instances, perCall-call.Count)
	p.Budget.Instances -= added
	call.Count += added
	for _, d := range g.load {
		call.Containers += added * d.count
	}
	return added
}

// planSpareNodes returns the nodes that pool.min_idle is short of. They are of
// the cheapest offer that fits a default container. It returns none while real
// work is kept waiting by a limit or a quota, which spare nodes would compete for.
func (p *planner) planSpareNodes() []nodeGroup {
	missing := p.Pool.MinIdle - countIdle(p.ready) - countIdle(p.coming)
	if missing <= 0 || slices.ContainsFunc(p.ranked, p.waitsForLimitOrQuota) {
		return nil
	}

	allowed := p.launchableOffers()
	var best *nodeGroup
	for i := range p.Offers {
		o := &p.Offers[i]
		offering := o.withDisk(p.Spare.Disk)
		count := min(missing, p.headroom.maxNodesOf(offering), allowed(o, 0))
		if count <= 0 || !o.fits(&p.Spare) {
			continue
		}
		if best == nil || o.weightedPrice() < best.offer.weightedPrice() {
			best = &nodeGroup{offer: o, offering: offering, count: count}
		}
	}
	if best == nil {
		return nil
	}
	return []nodeGroup{*best}
}

// waitsForLimitOrQuota reports whether the class would have another node but
// for the pool's limits or the cloud's quota. It is valid once launches are planned.
func (p *planner) waitsForLimitOrQuota(c *class) bool {
	if c.waitsFor(container.CloudQuota) {
		return true
	}
	return c.eligible() > 0 && p.isSatisfiable(c)
}

func countIdle(nodes []*node) int {
	count := 0
	for _, n := range nodes {
		if n.isIdle() {
			count++
		}
	}
	return count
}

package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// endUnneededNodes ends idle nodes: at once those that hold what waiting work
// needs, and the others when their time is up.
func (p *planner) endUnneededNodes() {
	p.noteDearNodes()
	idle := where(p.ready, (*node).idle)
	if len(idle) == 0 {
		return
	}
	// The dearest go first, so that pool.min_idle keeps the cheapest.
	slices.SortFunc(idle, func(a, b *node) int {
		return cmp.Or(cmp.Compare(b.Offering.Price, a.Offering.Price), a.IdleSince.Compare(b.IdleSince), cmp.Compare(a.ID, b.ID))
	})
	p.endExpired(p.endForLimits(p.endForQuota(idle)))
}

func (p *planner) end(n *node, needed container.ReasonCode) {
	p.plan.Ends = append(p.plan.Ends, Termination{Node: n.ID, For: needed})
	p.leaving.add(1, &n.Offering)
}

// endForQuota returns the nodes that it leaves.
func (p *planner) endForQuota(idle []*node) []*node {
	for _, c := range p.ranked {
		if !c.waitsFor(container.CloudQuota) {
			continue
		}
		idle = slices.DeleteFunc(idle, func(n *node) bool {
			holds := p.holdsQuotaFor(n, c)
			if holds {
				p.end(n, container.CloudQuota)
			}
			return holds
		})
	}
	return idle
}

// holdsQuotaFor reports whether n counts against a quota that is known to be
// used up, and that an offer for c needs.
func (p *planner) holdsQuotaFor(n *node, c *class) bool {
	for i := range p.Offers {
		o := &p.Offers[i]
		if o.barred() && o.Bar.Reason.Code == container.CloudQuota && o.SharesQuota(n.Offering) && o.holds(c.Needs) {
			return true
		}
	}
	return false
}

// endForLimits ends as many nodes as the work beyond the pool's limits can use
// the room of. It returns the nodes that it leaves.
func (p *planner) endForLimits(idle []*node) []*node {
	backlog := p.backlog()
	if p.Budget.Calls == 0 && len(backlog) > 0 { // they may as well serve until a launch can follow
		p.plan.Starved = true
		return idle
	}
	if r := p.reserved; r.room && slices.Contains(idle, r.node) && p.overQuota(r.class) == nil { // it was kept in order to be ended
		p.end(r.node, p.limitOn(p.smallestFor(r.class).sizedFor(r.class.Needs.Disk)).Code)
		idle = slices.DeleteFunc(idle, func(n *node) bool { return n == r.node })
	}
	if len(backlog) == 0 {
		return idle
	}
	soon := p.room.plus(p.leaving)
	most := soon
	for _, n := range idle {
		most.add(1, &n.Offering)
	}
	wanted := p.bestPacking(backlog, most, p.unbarred())
	if len(wanted.batches) == 0 {
		return idle
	}
	for _, b := range wanted.batches {
		soon.add(-b.nodes, b.offering)
	}
	limit := p.limitOn(wanted.batches[0].offering).Code
	for ; soon.overdrawn() && len(idle) > 0; idle = idle[1:] {
		p.end(idle[0], limit)
		soon.add(1, &idle[0].Offering)
	}
	return idle
}

func (p *planner) endExpired(idle []*node) {
	surplus := len(idle) - p.Pool.MinIdle
	for _, n := range idle {
		if surplus <= 0 {
			return
		}
		if due := n.IdleSince.Add(time.Duration(p.Pool.IdleTimeout)); due.After(p.Now) {
			p.wakeAt(due)
		} else {
			p.end(n, "")
			surplus--
		}
	}
}

package scheduler

import "slices"

// placeOnReadyNodes starts as much work as the ready nodes have room for.
//
// It starts one container at a time: the next one of the best-ranked class of
// the best-ranked owner. A start changes the rank of both, so they are ranked
// again each time, and owners and classes take turns. A class that cannot start
// its next container drops out, and does not hold up the classes behind it.
func (p *planner) placeOnReadyNodes() {
	if len(p.owners) == 0 {
		return
	}
	p.open = newNodeSet(filterNodes(p.ready, func(n *node) bool { return !n.beingReplaced }))

	owners := slices.Clone(p.owners)
	for len(owners) > 0 && !p.placementIsDone() {
		o := owners[0]
		c := o.classes[0]
		started := p.tryToStartNext(c)

		if started && c.remaining() > 0 {
			rerankFirst(o.classes, compareClasses)
		} else {
			o.classes = o.classes[1:]
		}
		if len(o.classes) > 0 {
			rerankFirst(owners, compareOwners)
		} else {
			owners = owners[1:]
		}
	}

	// A node that one class passed over may have been taken by another. It will
	// be paid for now in any case, so anyone may use the rest of it.
	p.placeOnExpensiveNodes(func(n *node) bool { return n.given > 0 })
}

// placementIsDone reports whether looking at more classes could change nothing.
// Even when every node is full, a later class may still need the reservation.
func (p *planner) placementIsDone() bool {
	return len(p.open.nodes) == 0 && p.reserved.class != nil
}

// tryToStartNext starts the next container of a class on the node that fits it
// best, and reports whether it could.
func (p *planner) tryToStartNext(c *class) bool {
	if c.eligible() == 0 {
		return false
	}

	n := p.open.bestFit(c)
	for n != nil && p.isTooExpensive(n, c) {
		p.passOver(n, c)
		n = p.open.bestFit(c)
	}
	if n == nil {
		p.reserveIfNeeded(c)
		return false
	}

	p.recordStart(c, n)
	p.open.giveOne(n, c)
	return true
}

// recordStart adds the start of a class's next container to the plan. The caller takes the room on the node.
func (p *planner) recordStart(c *class, n *node) {
	p.plan.Starts = append(p.plan.Starts, Start{Class: c.index, Container: c.next(), Node: n.ID})
	c.started++
	c.owner.use += c.Needs.CPUs
}

// waitForComingNodes covers as much work as the coming nodes will have room
// for. Without this, every pass would launch again for the same work until the
// first nodes had booted.
func (p *planner) waitForComingNodes() {
	if len(p.coming) == 0 {
		return
	}
	coming := newNodeSet(p.coming)
	for _, c := range p.ranked {
		coming.fill(c, c.eligible(), func(n *node, count int) {
			if p.looksAhead() {
				p.covers = append(p.covers, cover{node: n, class: c, containers: c.uncovered()[:count]})
			}
			c.cover(count)
			c.addWait(count, n.Awaited)
		})
	}
}

package scheduler

// This file deals with work that some nodes cannot run, whatever their type:
// their agents are too old for it, or they lack a folder that it mounts.
//
// A new node is taken to have everything, so such work normally gets one like any
// other work that fits no node. But if new nodes turn out to be no better, that
// would launch for ever. The caller then lists the defect in [Snapshot.Defects].

import (
	"math"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Defect is something that new nodes of one architecture have been found to lack.
// Work that needs it still runs on the nodes that have it, but gets no new ones.
type Defect struct {
	Arch container.Arch

	// Either the agents lack these capabilities, or the nodes lack this mount. Only one of the two is set.
	Lacks capability.Set
	Mount container.MountNames

	// Reason is given to the work that the defect keeps waiting.
	Reason container.Reason

	// Probe allows one container a new node, to find out whether the defect has been fixed.
	Probe bool
}

// affects reports whether the defect would keep a container off a new node.
func (d *Defect) affects(needs *container.Needs) bool {
	return d.Arch == needs.Arch && (d.Lacks&needs.Capabilities != 0 || d.Mount.Overlaps(needs.Mounts))
}

// markUnsuitableWork marks the classes that a defect affects, and those that the settings no longer allow.
func (p *planner) markUnsuitableWork() {
	var probing []*Defect
	for _, c := range p.ranked {
		if c.Needs.Capabilities == 0 {
			continue
		}
		c.hasForbiddenMount = p.forbiddenMount(c) != ""

		// The best-ranked class that could run gets the probe.
		mayProbe := c.eligible() > 0 && p.isSatisfiable(c)
		probing = probing[:0]
		for i := range p.Defects {
			if d := &p.Defects[i]; d.affects(&c.Needs) {
				c.defect = d
				mayProbe = mayProbe && d.Probe && !p.probed[d]
				probing = append(probing, d)
			}
		}
		if c.defect == nil || !mayProbe {
			continue
		}
		c.mayProbe = true
		if p.probed == nil {
			p.probed = map[*Defect]bool{}
		}
		for _, d := range probing {
			p.probed[d] = true
		}
	}
}

// forbiddenMount returns the name of a mount that the class needs and its owner may not use, if there is one.
func (p *planner) forbiddenMount(c *class) string {
	for name := range c.Needs.Mounts.All() {
		if m, exists := p.Mounts[name]; !exists || !m.Allows(c.Owner) {
			return name
		}
	}
	return ""
}

// allowedOnNewNodes returns how many more of the class's containers may wait for a coming or planned node.
func (c *class) allowedOnNewNodes() int {
	switch {
	case c.defect == nil:
		return math.MaxInt
	case c.mayProbe && c.started == 0: // A start may be on the previous probe, whose result is not known yet.
		return 1
	default:
		return 0
	}
}

// isTooOldFor reports whether the node's agent lacks a capability that the class needs.
func (n *node) isTooOldFor(c *class) bool { return n.Lacks&c.Needs.Capabilities != 0 }

// canReplaceOlderAgent reports whether terminating ready nodes whose agents are too old for
// a class would let a node be launched for it. quotaOffer is as for [planner.chooseReservation].
func (p *planner) canReplaceOlderAgent(c *class, quotaOffer *Offer) bool {
	var freed capacity
	for _, n := range p.ready {
		if n.isTooOldFor(c) {
			freed.add(1, &n.Offering)
		}
	}
	return quotaOffer == nil && freed.nodes > 0 && p.canLaunch(c, p.headroom.plus(p.leaving).plus(freed))
}

// explainUnsuitableNodes adds to a class's waits why the nodes that exist, or new ones, will not do.
func (p *planner) explainUnsuitableNodes(c *class, waits []Wait) []Wait {
	explained := make([]Wait, 0, len(waits))
	for _, w := range waits {
		switch w.Reason.Code {
		case container.Launching, container.NodeBooting, container.RateLimited,
			container.MaxNodes, container.MaxCPUs, container.MaxCost:
			w.Reason = p.unsuitableNodesReason(c, w.Reason)
		default:
		}
		if last := len(explained) - 1; last >= 0 && explained[last].Reason == w.Reason {
			explained[last].Count += w.Count
		} else {
			explained = append(explained, w)
		}
	}
	return explained
}

// unsuitableNodesReason returns the reason for a class that would otherwise be told that it waits for a new node.
func (p *planner) unsuitableNodesReason(c *class, reason container.Reason) container.Reason {
	if c.defect != nil {
		return c.defect.Reason // A probe is not progress, so the reason stays the same during one.
	}
	if lacked := c.Needs.Capabilities & p.lackedByNodes(); lacked != 0 {
		return withOlderAgents(reason, lacked)
	}
	return reason
}

// lackedByNodes returns what the agent of any node cannot do.
func (p *planner) lackedByNodes() capability.Set {
	if p.lacked == nil {
		p.lacked = new(capability.Set)
		for i := range p.Nodes {
			*p.lacked |= p.Nodes[i].Lacks
		}
	}
	return *p.lacked
}

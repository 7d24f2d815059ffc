package scheduler

// This file replaces small nodes with large ones when the pool is at pool.max_nodes.
//
// Suppose that the limit is 100, that every node has 2 CPUs, and that 800 CPUs of
// work are waiting. Each slot that came free would be filled at once, so no node
// would ever make way for a better one. The pass therefore keeps work off a few
// small nodes, and terminates them when they are empty. A later pass then has
// headroom for large nodes.
//
// Nothing is remembered between passes. The emptiest nodes are chosen, and they
// only get emptier, so the next pass normally chooses them again. If the queue
// clears first, they simply take work again.

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// minGainFromReplacing is how many times more work the new node must run than the old one.
	minGainFromReplacing = 2

	// maxDrainingFraction limits the share of the pool that takes no work.
	maxDrainingFraction = 0.25
)

// A replacement is a decision to exchange small nodes for larger ones.
type replacement struct {
	// nodes take no work. Up to count of them are terminated, as they become empty.
	nodes []container.NodeID
	count int
}

// A smallNode is a node that is worth replacing, with the value of the waiting work that it could hold.
type smallNode struct {
	*node
	value float64
}

// chooseReplacement returns the nodes to replace, given the work that the pass could find no room for.
func (p *planner) chooseReplacement() replacement {
	if p.headroom.nodes != 0 || !p.mayHaveSmallNodes() {
		return replacement{}
	}
	// The headroom that is kept for a large container must not go to other work.
	if r := p.reserved; r.keepsHeadroom && !p.canLaunch(r.class, p.headroomFor(1)) {
		return replacement{}
	}
	if _, small := p.findSmallNodes(); len(small) == 0 {
		return replacement{}
	}

	// Work that will have started before a new node is ready gains nothing from it.
	p.waitForSlots()
	gain, small := p.findSmallNodes()
	if len(small) == 0 {
		return replacement{}
	}

	// Nodes that are leaving make way for large ones too. So do those that are
	// idle, since the waiting work has no use for them.
	makingWay := p.leaving.nodes + countIdle(p.ready)
	maxDraining := max(1, int(maxDrainingFraction*float64(len(p.Nodes))))
	backlog := p.backlog(p.ranked, reliableOffers, p.headroomFor(maxDraining))
	count := min(maxDraining, roundUp(p.totalValue(backlog)/gain)) - makingWay
	if count <= 0 {
		return replacement{}
	}

	slices.SortFunc(small, compareForReplacement)
	small = small[:min(len(small), maxDraining)]
	return replacement{nodes: nodesToEmpty(small, count, gain), count: count}
}

// confirmsReplacement reports whether the empty nodes that are about to be
// terminated are still too small, now that the work which they would have started
// is back in the backlog. That work may rank first and need the very same type.
// Its node would then be launched and terminated again for ever.
func (p *planner) confirmsReplacement() bool {
	isAboutToGo := func(n *node) bool { return n.beingReplaced && n.isIdle() }
	if !slices.ContainsFunc(p.ready, isAboutToGo) {
		return true
	}
	_, small := p.findSmallNodes()
	return slices.ContainsFunc(small, func(n smallNode) bool { return isAboutToGo(n.node) })
}

// nodesToEmpty returns the nodes to keep work off, so that count of them can be replaced.
//
// Nobody knows which will be empty first, and one long container could hold up
// the replacement for hours. So more are emptied than have to go, as long as
// the work that they could run is at most half of what the new nodes will run.
func nodesToEmpty(small []smallNode, count int, gain float64) []container.NodeID {
	affordable := float64(count) * gain / minGainFromReplacing

	var ids []container.NodeID
	for i, n := range small {
		affordable -= n.value
		if i >= count && (affordable < 0 || small[count-1].Containers == 0) {
			break
		}
		ids = append(ids, n.ID)
	}
	return ids
}

// mayHaveSmallNodes is a quick test that lets most passes in a full pool skip
// [planner.findSmallNodes]. It looks only at the best-ranked work that waits.
func (p *planner) mayHaveSmallNodes() bool {
	first := slices.IndexFunc(p.ranked, p.waitsForLimit)
	if first < 0 {
		return false
	}
	var largest container.Resources
	for _, o := range p.offersFor(p.ranked[first]).offers {
		largest = largest.Max(o.Usable)
	}
	for i := range p.Nodes {
		size := &p.Nodes[i].Size
		if minGainFromReplacing*size.CPUs <= largest.CPUs || minGainFromReplacing*size.Memory <= largest.Memory {
			return true
		}
	}
	return false
}

// headroomFor returns the pool's headroom as if pool.max_nodes allowed the given number of new nodes.
func (p *planner) headroomFor(nodes int) capacity {
	headroom := p.headroom
	headroom.nodes = nodes
	return headroom
}

// findSmallNodes returns the value of the most that one new node could take from
// the backlog, and the ready nodes that would take far less even when empty.
func (p *planner) findSmallNodes() (gain float64, small []smallNode) {
	backlog := p.backlog(p.ranked, reliableOffers, p.headroomFor(1))
	if len(backlog) == 0 {
		return 0, nil
	}
	larger := p.pack(backlog, p.headroomFor(1), reliableOffers, saveNodes)
	gain = larger.value

	p.completeReadyNodes()
	type shape struct {
		instanceType, zone string
		spot               bool
		disk               container.Bytes
		lacks              capability.Set
		missingMounts      container.MountNames
	}
	valueByShape := map[shape]float64{}
	for _, n := range p.ready {
		// An unused node was the best choice for the work that was waiting at its launch.
		// Replacing it for that same work could launch the same type again, for ever.
		if n.Unused && !p.hasWorkQueuedAfter(larger, n.Launched) {
			continue
		}
		key := shape{n.Offering.Type, n.Offering.Zone, n.Offering.Spot, n.Size.Disk, n.Lacks, n.MissingMounts}
		value, known := valueByShape[key]
		if !known {
			empty := node{Node: n.Node, free: n.Size, slots: p.slotsPerNode()}
			value = p.totalValue(empty.load(backlog, nil, nil))
			valueByShape[key] = value
		}
		// A node that suits none of the backlog is there for other work.
		if value > 0 && compareApprox(minGainFromReplacing*value, gain) <= 0 {
			small = append(small, smallNode{node: n, value: value})
		}
	}
	return gain, small
}

// hasWorkQueuedAfter reports whether a packing of one node is known to hold work that was queued after a time.
func (p *planner) hasWorkQueuedAfter(k packing, t time.Time) bool {
	if p.Forecast == nil || len(k.groups) == 0 {
		return false
	}
	return slices.ContainsFunc(k.groups[0].load, func(d demand) bool {
		last := d.class.uncovered()[d.count-1]
		return p.Forecast.QueuedAt(last).After(t)
	})
}

// compareForReplacement puts first the node that was emptiest at the start of the pass.
func compareForReplacement(a, b smallNode) int {
	return cmp.Or(
		cmp.Compare(a.Containers, b.Containers),
		cmp.Compare(a.Used.CPUs, b.Used.CPUs),
		cmp.Compare(a.Size.CPUs, b.Size.CPUs),
		cmp.Compare(a.ID, b.ID),
	)
}

// closeNodesBeingReplaced keeps placement away from the nodes of p.replacing.
func (p *planner) closeNodesBeingReplaced() {
	if len(p.replacing.nodes) == 0 {
		return
	}
	p.completeReadyNodes()
	ids := slices.Sorted(slices.Values(p.replacing.nodes))
	for _, n := range p.ready {
		_, n.beingReplaced = slices.BinarySearch(ids, n.ID)
	}
	p.plan.Replacing = ids
}

// terminateReplacedNodes terminates those of the idle nodes that are being replaced, and returns the others.
func (p *planner) terminateReplacedNodes(idle []*node) []*node {
	left := p.replacing.count
	return slices.DeleteFunc(idle, func(n *node) bool {
		if !n.beingReplaced || left == 0 {
			return false
		}
		p.terminate(n, container.MaxNodes)
		left--
		return true
	})
}

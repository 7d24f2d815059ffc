package scheduler

// This file counts a read-only input once on each node, and prefers a node that
// already has what a container must fetch.
//
// A class's Needs are what one container takes from an empty node, so they
// include its shared inputs. Beside a container that uses the same inputs, it takes less.

import (
	"cmp"
	"slices"

	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

// Two nodes fit a container equally well only if their free memory and their
// prices are this close. Nodes of one type report slightly different amounts of
// memory, and their spot prices differ from zone to zone.
const (
	maxExtraMemoryWhenEqual = 1.125
	maxExtraPriceWhenEqual  = 1.1
)

// ownResources returns what each container takes for itself, without the inputs that it shares.
func (c *Class) ownResources() container.Resources {
	own := c.Needs.Resources
	own.Disk -= c.SharedInputs.Size()
	return own
}

// roomIncludingInputsOf returns the node's free room, plus the disk of those of a class's shared inputs that it has already.
func (n *node) roomIncludingInputsOf(c *class) container.Resources {
	room := n.free
	if c.SharedInputs != "" {
		room.Disk += n.sharedInputs.SizeOf(c.SharedInputs)
	}
	return room
}

// roomBesideInputsOf returns the room that the node would have free if it had all of a class's shared inputs.
func (n *node) roomBesideInputsOf(c *class) container.Resources {
	room := n.roomIncludingInputsOf(c)
	room.Disk -= c.SharedInputs.Size()
	return room
}

// countSharedInputs counts more containers that use some shared inputs, or fewer if
// the count is negative, and takes or frees the disk for those.
func (n *node) countSharedInputs(containers int, inputs locality.List) {
	if inputs == "" {
		return
	}
	// The counts may belong to the snapshot, or to the node that this one is a copy of.
	n.sharedInputs = n.sharedInputs.Clone()
	n.free.Disk -= n.sharedInputs.Add(containers, inputs)
}

// sharedDisk returns how much of loadDisk, which is all the disk that a node's load takes, is for shared inputs.
func sharedDisk(load []demand, loadDisk container.Bytes) container.Bytes {
	shared := loadDisk
	for _, d := range load {
		shared -= container.Bytes(d.count) * d.class.ownResources().Disk
	}
	return shared
}

// diskForLaterWork returns the spare disk to buy for a planned node whose load has shared inputs.
//
// If the volume held just the load, the next task that used the same inputs
// would find CPUs free but no disk, and another node would fetch them all again.
// So each such task that the node could take gets as much as those of the load
// have on average, apart from the largest input. That is only a guess, so it is
// limited to the disk that the node has when its volume is not enlarged.
func (n *node) diskForLaterWork(load []demand, loadDisk container.Bytes) container.Bytes {
	const minDiskEach = container.GiB

	var largest container.Bytes
	for _, d := range load {
		for input := range d.class.SharedInputs.All() {
			largest = max(largest, input.Size)
		}
	}
	each := max(minDiskEach, (loadDisk-largest)/container.Bytes(n.given))

	withoutDisk := load[0].class.Needs.Resources
	withoutDisk.Disk = 0
	laterTasks := min(n.slots, n.free.Fits(withoutDisk))
	return container.Bytes(min(float64(laterTasks)*float64(each), float64(n.Offering.Size.Disk)))
}

// preferFetched returns the node that has the most of what a class's next
// container must fetch, among those that fit it as well as best does.
//
// It visits only the nodes that have something which best lacks, so it is quick
// both when every node has the image, and when none has the inputs.
func (p *planner) preferFetched(best *node, c *class) *node {
	if p.Fetched == nil || len(p.open.nodes) < 2 {
		return best
	}
	wanted := p.Fetches(c.next())
	sizeOn := func(id container.NodeID) container.Bytes {
		return sizeWhere(wanted, func(key locality.Key) bool { return p.Fetched.Has(id, key) })
	}
	// No node that is still to be considered can have more than this.
	maxSize := sizeWhere(wanted, func(key locality.Key) bool { return len(p.Fetched.Holders(key)) > 0 })

	chosen := best
	chosenSize := sizeOn(best.ID)
	for item := range wanted.All() {
		holders := p.Fetched.Holders(item.Key)
		if len(holders) == 0 || p.Fetched.Has(best.ID, item.Key) {
			continue
		}
		for _, id := range holders {
			if chosenSize >= maxSize {
				return chosen
			}
			n := p.trackedReadyNode(id)
			if n == nil || !fitsAsWell(n, best) {
				continue
			}
			size := sizeOn(id)
			if size > chosenSize && p.isOpenTo(n, c) {
				chosen = n
				chosenSize = size
			}
		}
		maxSize -= item.Size // Every node that has this item has been considered.
	}
	return chosen
}

func sizeWhere(items locality.List, keep func(locality.Key) bool) container.Bytes {
	var size container.Bytes
	for item := range items.All() {
		if keep(item.Key) {
			size += item.Size
		}
	}
	return size
}

// fitsAsWell reports whether using a node instead of the best fit would leave
// the pool as tightly packed, without keeping an idle or a more expensive node alive.
func fitsAsWell(n, best *node) bool {
	return n.free.CPUs == best.free.CPUs && n.free.GPUs == best.free.GPUs &&
		n.isIdle() == best.isIdle() &&
		float64(n.free.Memory) <= maxExtraMemoryWhenEqual*float64(best.free.Memory) &&
		n.Offering.Price <= maxExtraPriceWhenEqual*best.Offering.Price
}

// isOpenTo reports whether a ready node has room for a container of a class, and is not being kept from it.
func (p *planner) isOpenTo(n *node, c *class) bool {
	return n.hasRoomFor(c) && !n.beingReplaced && n != p.reserved.node &&
		!slices.Contains(c.tooExpensive, n) && !p.isTooExpensive(n, c)
}

// trackedReadyNode returns the working state of a ready node, or nil if the pass has none. The nodes must be in order of id.
func (p *planner) trackedReadyNode(id container.NodeID) *node {
	i, found := slices.BinarySearchFunc(p.ready, id, func(n *node, id container.NodeID) int { return cmp.Compare(n.ID, id) })
	if !found {
		return nil
	}
	return p.ready[i]
}

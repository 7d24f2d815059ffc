package scheduler

// Package fit has the rules for whether a container can run on a node. This
// file applies them to the scheduler's nodes and offers.

import (
	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/internal/fit"
	"github.com/berth-dispatch/berth/lib/container"
)

// fitsOn reports whether a container can run on a node of an offering that has the given room.
func fitsOn(needs *container.Needs, o *cloud.Offering, room *container.Resources) bool {
	// This is the innermost test of a pass, and most calls fail for lack of room.
	// Checking that first is only a shortcut: fit.Check would say the same.
	if !room.Holds(needs.Resources) {
		return false
	}
	return fit.Check(needs, &fit.Node{Type: o.Type, Arch: o.Arch, Zone: o.Zone, Spot: o.Spot, Room: *room}) == fit.None
}

// fits is like [fitsOn], for a node whose agent and folders may be known.
func (n *Node) fits(needs *container.Needs, room *container.Resources) bool {
	if !room.Holds(needs.Resources) {
		return false
	}
	o := &n.Offering
	node := fit.Node{
		Type: o.Type, Arch: o.Arch, Zone: o.Zone, Spot: o.Spot, Room: *room,
		Lacks: n.Lacks, MissingMounts: n.MissingMounts,
	}
	return fit.Check(needs, &node) == fit.None
}

// hasRoomFor reports whether the node can take one more container of a class.
func (n *node) hasRoomFor(c *class) bool {
	room := n.roomIncludingInputsOf(c)
	return n.slots > 0 && n.fits(&c.Needs, &room)
}

// roomFor returns how many more containers of a class the node can take.
func (n *node) roomFor(c *class) int {
	if !n.hasRoomFor(c) {
		return 0
	}
	return min(n.slots, n.roomBesideInputsOf(c).Fits(c.ownResources()))
}

// isLargeEnoughFor reports whether a container of a class would fit the node if it were empty.
func (n *node) isLargeEnoughFor(c *class) bool { return n.fits(&c.Needs, &n.Size) }

// fits reports whether a container would fit a new node of the offer.
func (o *Offer) fits(needs *container.Needs) bool { return fitsOn(needs, &o.Offering, &o.Usable) }

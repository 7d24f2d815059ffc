// Package fit decides whether a container can run on a node, and says why not.
//
// Everything that asks this question calls [Check]: the scheduler when it
// places work or plans a launch, the core when it refuses a request that could
// never run, and "berth why" when it lists the types that were ruled out. A new
// placement rule therefore goes here and nowhere else.
package fit

import (
	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Node describes a node, or an instance type that could be launched.
type Node struct {
	Type string
	Arch container.Arch
	Zone string // empty if it is not known, which rules nothing out
	Spot bool
	Room container.Resources // what is available to the container

	// Lacks is what the node's agent cannot do. A node that is yet to be launched is taken to lack nothing.
	Lacks capability.Set
	// MissingMounts names the folders that the node is known not to have.
	MissingMounts container.MountNames
}

// Mismatch is the set of a container's needs that a node does not meet.
type Mismatch uint16

// None means that the container fits.
const None Mismatch = 0

// The members of a [Mismatch].
const (
	Arch   Mismatch = 1 << iota
	Market          // the node is spot and the container needs one on demand, or the reverse
	Zone
	Type
	CPUs
	Memory
	Disk
	GPUs
	Agent // the node's agent is too old for the container
	Mount // the node lacks a folder that the container mounts
)

// Has reports whether m contains any member of other.
func (m Mismatch) Has(other Mismatch) bool { return m&other != 0 }

// Check returns every need that the node does not meet, or [None].
func Check(needs *container.Needs, node *Node) Mismatch {
	var m Mismatch
	if node.Arch != needs.Arch {
		m |= Arch
	}
	if node.Spot && !needs.Spot || !node.Spot && needs.SpotOnly {
		m |= Market
	}
	if !needs.Zones.Allow(node.Zone) {
		m |= Zone
	}
	if !needs.Types.Allow(node.Type) {
		m |= Type
	}
	if node.Room.CPUs < needs.CPUs {
		m |= CPUs
	}
	if node.Room.Memory < needs.Memory {
		m |= Memory
	}
	if node.Room.Disk < needs.Disk {
		m |= Disk
	}
	if node.Room.GPUs < needs.GPUs {
		m |= GPUs
	}
	if needs.Capabilities&node.Lacks != 0 {
		m |= Agent
	}
	if node.MissingMounts != "" && node.MissingMounts.Overlaps(needs.Mounts) {
		m |= Mount
	}
	return m
}

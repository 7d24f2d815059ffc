package scheduler

import (
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Plan is the output of [Decide]: what to do now, and why the rest waits.
type Plan struct {
	Starts   []Start
	Launches []Launch
	Ends     []Termination

	// Waits has an entry for each of [Snapshot.Classes]. The entry explains the
	// containers that did not start, in order from the front of the class.
	// Entries may share memory, so the caller must not change them.
	Waits [][]Wait

	// Reserved is set if a node is being kept from lower-ranked work that would fit it.
	Reserved *Reservation

	// PassedOver lists the nodes that have room for waiting work, but are too expensive for it.
	PassedOver []container.NodeID

	// Replacing lists the small nodes that are given no work, so that larger ones
	// can take their place under pool.max_nodes.
	Replacing []container.NodeID

	// Dear lists the busy nodes that cost far more than their work needs. The
	// caller remembers them, and passes them back in [Snapshot.DearSince].
	Dear []container.NodeID

	// Starved is true if a launch is waiting for a rate-limit token.
	Starved bool

	// Wake is when to make another pass even if nothing else happens. Zero means never.
	Wake time.Time
}

// A Start puts a container on a ready node. The starts of one class take
// containers from its front, in order.
type Start struct {
	Class     int // an index into Snapshot.Classes
	Container container.ID
	Node      container.NodeID
}

// A Launch is one launch call to make now.
type Launch struct {
	// Offering is that of one of [Snapshot.Offers], with a volume large enough for the work.
	Offering cloud.Offering

	// Count is the number of instances.
	Count int

	// Containers is the number of containers that the instances are meant for.
	// It is zero if they are for pool.min_idle, or for a retest.
	Containers int

	// Retest is true if it is for no work, but for a [Backoff.Retest].
	Retest bool

	// If a backoff kept the pass from a cheaper offer, Avoided is that backoff's
	// reason, and UsualPrice is what the room on one instance would have cost.
	Avoided    container.Reason
	UsualPrice float64

	// ForGrowth is true if the instances have extra room for work that is still arriving.
	ForGrowth bool
}

// A Termination is the decision to terminate an idle node.
type Termination struct {
	Node container.NodeID

	// For names the limit or quota under which the node takes up room that
	// waiting work needs. It is empty if the node has been idle for long enough.
	For container.ReasonCode
}

// A Reservation keeps a node for a container that does not fit anywhere yet.
type Reservation struct {
	Node      container.NodeID
	Container container.ID
}

// A Wait is the reason why the next Count containers of a class are waiting.
type Wait struct {
	Count  int
	Reason container.Reason

	// By is when the last of them is expected to start. It is set only for [container.SlotSoon].
	By time.Time
}

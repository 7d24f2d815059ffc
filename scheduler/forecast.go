package scheduler

import (
	"time"

	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Forecast is what the caller has learned about the near future. Every field
// must be set. Those that take time to work out are functions, which a pass
// calls only if it has a use for them.
type Forecast struct {
	// BootTime is the usual time from a launch until the node is ready.
	BootTime time.Duration

	// Runtime estimates how long the first of some waiting containers will
	// occupy a node, or returns zero if that is not known. It also returns how
	// many of them, at least one, are known to have the same estimate.
	Runtime func(waiting []container.ID) (runtime time.Duration, count int)

	// QueuedAt returns when a waiting container joined the queue.
	QueuedAt func(container.ID) time.Time

	// Endings returns the containers on nodes that are expected to end by the given time.
	Endings func(by time.Time) []Ending

	// Arrivals describes the work that has been arriving bit by bit, and so is likely to go on arriving.
	Arrivals func() []Arrivals

	// Dependants returns the CPUs of all the work that waits for parents, if any
	// parent may end by the given time. Otherwise it returns zero.
	Dependants func(by time.Time) container.CPUs

	// Followers returns the CPUs of the work that is usually submitted after the
	// containers that may end by the given time. If that is not known, it returns false.
	// It need not count beyond enough.
	Followers func(by time.Time, enough container.CPUs) (cpus container.CPUs, known bool)

	// KeepIdle reports whether an idle node is likely to get work for a reason of
	// its own, such as that its last work was cancelled and may be submitted again.
	KeepIdle func(container.NodeID) bool
}

// An Ending is the expected end of a container, which frees room on its node.
type Ending struct {
	At        time.Time
	Node      container.NodeID
	Resources container.Resources

	// SharedInputs is not part of Resources. Its disk is freed only if no other container on the node uses it.
	SharedInputs locality.List
}

// Arrivals summarises the recently queued containers that have the same placement rules.
type Arrivals struct {
	// Needs has those rules, and the mean resources of the containers, without the inputs that they share with earlier ones.
	Needs container.Needs

	// Count is their number. It is not whole, because older ones count for less.
	Count float64
}

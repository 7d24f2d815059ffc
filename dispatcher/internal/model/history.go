package model

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// A ContainerHistory is what the database knows about one container up to a
// moment. The store reads it, and package explain turns it into a timeline.
type ContainerHistory struct {
	// Until is the moment that was asked about. It is zero for the present.
	Until time.Time
	// Statuses is in order of time, and is never empty.
	Statuses []PastStatus
	// Outages lists those that began after the container was submitted, oldest first.
	Outages []Outage
	// SharedDisk is the size of the inputs that the container shares with others on its node.
	SharedDisk container.Bytes

	// The last two fields are as of Until. If the container was running or had
	// ended by then, they are as of its last status instead.

	// UsableSizes is what each instance type could hold.
	UsableSizes []UsableSize
	// Launches lists the whole pool's launches since the container was
	// submitted, and the cloud's replies to them, newest first.
	Launches []PastDecision
}

// A PastStatus is a status that a container had, from At until its next one.
type PastStatus struct {
	At       time.Time
	State    container.State
	Class    ClassID
	Node     container.NodeID
	Attempts int
	// Reason is the container's own reason, as in [Status]. For a container
	// that has ended, it has no code, and its message is that of the outcome.
	Reason container.Reason
	Note   string // see [Transition.Note]
	// QueueReasons lists the reasons that its class's queue gave it during this
	// status, oldest first. The first may date from before At. It is set only
	// if the container was [InQueue].
	QueueReasons []PastReason
}

// InQueue reports whether a container with this state and reason of its own
// waits in its class's queue. If so, its reason is found in [Waits].
func InQueue(state container.State, ownReason container.ReasonCode) bool {
	return ownReason == "" && (state == container.Queued || state == container.Locked)
}

// A PastReason is a reason for waiting, and the time at which it was stored.
type PastReason struct {
	At     time.Time
	Reason container.Reason
}

// An Outage is a time in which no dispatcher is known to have run.
type Outage struct {
	Began time.Time // the last commit of one dispatcher
	Ended time.Time // the start of the next
}

// A PastDecision is a [Decision] as it was stored.
type PastDecision struct {
	At time.Time
	Decision
}

// A ClusterHistory is what the database knows about the cluster at a moment,
// and about the time that led up to it. Every list is newest first.
type ClusterHistory struct {
	// At is the moment that was asked about.
	At time.Time
	// Summary is the last one that was stored by then.
	Summary Summary
	// CauseChanges lists the latest summaries whose [Summary.Causes] differ from those of the one before.
	CauseChanges []PastSummary
	// Outages and Launches go back no further than CauseChanges does.
	Outages  []ClusterOutage
	Launches []PastDecision // launches, and the cloud's replies to them
}

// A PastSummary is a [Summary] as it was stored.
type PastSummary struct {
	At      time.Time
	Summary Summary
}

// A ClusterOutage is an [Outage], and the state of the cluster when it ended.
type ClusterOutage struct {
	Outage
	// SummaryAtEnd is empty if the outage ended after [ClusterHistory.At].
	SummaryAtEnd Summary
}

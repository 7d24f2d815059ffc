package model

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A MeasuredAttempt is what an attempt that has ended reserved, used and cost.
type MeasuredAttempt struct {
	Attempt wire.Attempt
	Group   container.GroupID
	Owner   string
	Kind    KindID

	Ending MeasuredEnding
	Ended  time.Time
	Held   time.Duration // from when it was placed on its node
	Ran    time.Duration // from when its command started

	Reserved container.Resources
	Used     container.Measured

	// Cost is its share of its node. CPUsCost and MemoryCost are the parts of that which another size would change.
	Cost, CPUsCost, MemoryCost float64
}

// A MeasuredEnding says how far an attempt's use shows what its work needs.
type MeasuredEnding string

// The values are stored, so they cannot change.
const (
	EndedInSuccess   MeasuredEnding = "success"       // it needed what it used
	EndedOutOfMemory MeasuredEnding = "out_of_memory" // it needed more memory than it had
	EndedOtherwise   MeasuredEnding = "other"         // it may have needed more, had it gone on
)

package model

import "time"

// A CallKind is a kind of cloud call, other than a launch, that berth warns of if it keeps failing.
type CallKind string

// The kinds of call. Each is the subject of its warning.
const (
	TerminateCall CallKind = "terminate"
	ListCall      CallKind = "list"
	LookupCall    CallKind = "lookup" // of images, prices, subnets or instance types
)

// A FailingCall is a kind of cloud call that has had no success since it failed.
type FailingCall struct {
	Kind CallKind
	// Err is the latest error, as the driver gave it. For a lookup, it says what was being looked up.
	Err error
	// Since and Latest are the times of the first and the last failure.
	Since, Latest time.Time

	// For terminations, these describe the nodes that could not be terminated.
	Nodes       int
	CostPerHour float64
}

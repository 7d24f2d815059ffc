// Package container is berth's domain: what a container asks for, the states
// that it passes through, why it waits and how it ends.
package container

import (
	"fmt"
	"strconv"
	"strings"
)

// An ID names a container, as "c-12". IDs rise in order of arrival.
type ID int64

// A GroupID names the containers made by one request, as "g-3".
type GroupID int64

// A NodeID is berth's own name for a node, as "n-7".
type NodeID int64

func (id ID) String() string      { return "c-" + strconv.FormatInt(int64(id), 10) }
func (id GroupID) String() string { return "g-" + strconv.FormatInt(int64(id), 10) }
func (id NodeID) String() string  { return "n-" + strconv.FormatInt(int64(id), 10) }

// MarshalText writes the id as users see it.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// MarshalText writes the id as users see it.
func (id GroupID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// MarshalText writes the id as users see it.
func (id NodeID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads an id such as "c-12".
func (id *ID) UnmarshalText(text []byte) error { return parseID(id, string(text), "container") }

// UnmarshalText reads an id such as "g-3".
func (id *GroupID) UnmarshalText(text []byte) error { return parseID(id, string(text), "group") }

// UnmarshalText reads an id such as "n-7".
func (id *NodeID) UnmarshalText(text []byte) error { return parseID(id, string(text), "node") }

func parseID[T ~int64](id *T, text, noun string) error {
	digits, ok := strings.CutPrefix(text, noun[:1]+"-")
	n, err := strconv.ParseUint(digits, 10, 63)
	if !ok || err != nil || n == 0 {
		return fmt.Errorf("%q is not a %s id; those look like %s-12", text, noun, noun[:1])
	}
	*id = T(n)
	return nil
}

// A State is where a container is in its life.
type State string

// The states, in the order that a container meets them.
const (
	Pending   State = "pending"   // held, waiting on a dependency, or set aside
	Queued    State = "queued"    // waiting, beyond what the limits let berth provide for
	Locked    State = "locked"    // berth has undertaken to provide for it
	Running   State = "running"   // its node has reported the process started
	Complete  State = "complete"  // it exited with status 0
	Failed    State = "failed"    // see its Outcome
	Cancelled State = "cancelled" // someone cancelled it
)

// States returns every state, in order.
func States() []State {
	return []State{Pending, Queued, Locked, Running, Complete, Failed, Cancelled}
}

// Ended reports whether the state is final.
func (s State) Ended() bool { return s == Complete || s == Failed || s == Cancelled }

// A Reason says why a container waits.
type Reason struct {
	Code    ReasonCode `json:"code"`
	Message string     `json:"message"`
}

// For returns a reason that a group shares as it applies to the container with an index.
func (r Reason) For(index int) Reason {
	if r.Code == Dependency {
		r.Message = WithIndex(r.Message, index)
	}
	return r
}

// A ReasonCode is the kind of a [Reason]. Clients must accept codes that they
// do not know.
type ReasonCode string

// The reasons. docs/runbook.md says what each means and what to do about it.
const (
	Held            ReasonCode = "held"
	Dependency      ReasonCode = "dependency"
	Starting        ReasonCode = "starting"
	NodeBooting     ReasonCode = "node_booting"
	Launching       ReasonCode = "launching"
	RateLimited     ReasonCode = "rate_limited"
	CloudThrottled  ReasonCode = "cloud_throttled"
	CloudQuota      ReasonCode = "cloud_quota"
	CloudCapacity   ReasonCode = "cloud_capacity"
	CloudError      ReasonCode = "cloud_error"
	BootFailing     ReasonCode = "boot_failing"
	MaxNodes        ReasonCode = "max_nodes"
	MaxCPUs         ReasonCode = "max_cpus"
	MaxCost         ReasonCode = "max_cost"
	OwnerLimit      ReasonCode = "owner_limit"
	Reserved        ReasonCode = "reserved"
	PreviousAttempt ReasonCode = "previous_attempt"
	Unsatisfiable   ReasonCode = "unsatisfiable"
	DispatcherDown  ReasonCode = "dispatcher_down"
	Quarantined     ReasonCode = "set_aside"
)

// ReasonCodes returns every reason that a container can have now.
func ReasonCodes() []ReasonCode {
	return []ReasonCode{Held, Dependency, Starting, NodeBooting, Launching, RateLimited, CloudThrottled, CloudQuota, CloudCapacity, CloudError,
		BootFailing, MaxNodes, MaxCPUs, MaxCost, OwnerLimit, Reserved, PreviousAttempt, Unsatisfiable, Quarantined}
}

// An Outcome says how a container ended.
type Outcome struct {
	Code    OutcomeCode `json:"code"`
	Message string      `json:"message"`
}

// An OutcomeCode is the kind of an [Outcome].
type OutcomeCode string

// The outcomes.
const (
	OutcomeExit              OutcomeCode = "exit"
	OutcomeOutOfMemory       OutcomeCode = "out_of_memory"
	OutcomeTimeout           OutcomeCode = "timeout"
	OutcomeImageError        OutcomeCode = "image_error"
	OutcomeInputError        OutcomeCode = "input_error"
	OutcomeOutputError       OutcomeCode = "output_error"
	OutcomeAttemptsExhausted OutcomeCode = "attempts_exhausted"
	OutcomeDependencyFailed  OutcomeCode = "dependency_failed"
	OutcomeUnsatisfiable     OutcomeCode = "unsatisfiable"
	OutcomeCancelled         OutcomeCode = "cancelled"
)

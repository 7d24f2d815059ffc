package api

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// Why is a container's story up to some moment.
type Why struct {
	State    container.State `json:"state"`
	Reason   Wait            `json:"reason,omitzero"` // if it was waiting then
	Timeline []Moment        `json:"timeline"`

	Fix      string                           `json:"fix,omitzero"` // what would end that wait
	Waited   map[container.ReasonCode]float64 `json:"waited_seconds"`
	RuledOut []RuledOut                       `json:"ruled_out,omitempty"`
}

// RuledOut says why an instance type cannot hold a container.
type RuledOut struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

// ClusterWhy is the cluster's story up to some moment.
type ClusterWhy struct {
	At         time.Time               `json:"at"`
	Containers map[container.State]int `json:"containers"`
	Nodes      map[string]int          `json:"nodes"`
	Causes     []Cause                 `json:"causes"` // the commonest first
	Stalls     []Stall                 `json:"stalls"`
	Timeline   []Moment                `json:"timeline"`
}

// A Cause is why some containers wait. Its message is that of one of them.
type Cause struct {
	container.Reason
	Count int    `json:"count"`
	Fix   string `json:"fix"`
}

// A Wait is a reason, and when it began to apply.
type Wait struct {
	container.Reason
	Since time.Time `json:"since"`
}

// A Moment is one entry of a timeline.
type Moment struct {
	At      time.Time            `json:"at"`
	State   container.State      `json:"state,omitzero"`
	Reason  container.ReasonCode `json:"reason,omitzero"`
	Message string               `json:"message"`
	Seconds float64              `json:"seconds,omitzero"` // that a wait lasted
	Action  string               `json:"action,omitzero"`  // of a launch or its reply
}

// A Decision is one entry of the decision log.
type Decision struct {
	At      time.Time        `json:"at"`
	Action  string           `json:"action"`
	Reason  string           `json:"reason"`
	Message string           `json:"message"`
	Node    container.NodeID `json:"node,omitzero"`
	Type    string           `json:"type,omitzero"`
	Count   int              `json:"count,omitzero"` // of nodes for a launch, and else of containers
	First   container.ID     `json:"first,omitzero"` // the containers concerned lie between First and Last
	Last    container.ID     `json:"last,omitzero"`
	Times   int              `json:"times"` // that it was made, from At to LastAt
	LastAt  time.Time        `json:"last_at"`
}

// A DecisionFilter narrows the decision log to what matches all of its fields that are set.
type DecisionFilter struct {
	Since, Until   time.Time
	Action, Reason string
	Type           string // an instance type, or an action
	Container      container.ID
	Node           container.NodeID
}

// Decisions is one page of the decision log, oldest first.
type Decisions struct {
	Decisions  []Decision `json:"decisions"`
	NextCursor string     `json:"next_cursor"`          // empty on the last page
	TailCursor string     `json:"tail_cursor,omitzero"` // for what follows this page, even if it is the last
}

// A StallNotice is what stall_webhook is sent when a stall begins, and when it ends.
type StallNotice struct {
	Stall
	Cluster string    `json:"cluster"`
	Stalled bool      `json:"stalled"` // false once it has ended
	At      time.Time `json:"at"`
	Text    string    `json:"text"` // all of it in a line, for a chat
}

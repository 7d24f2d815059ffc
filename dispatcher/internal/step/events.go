package step

import (
	"errors"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// An Event is something that happened outside the core.
type Event interface{ apply(c *Core) Answer }

// The errors of a [NodeCommand].
var (
	ErrNoSuchNode = errors.New("there is no such node in the pool")
	ErrNodeState  = errors.New("the node's state does not allow that")
)

// Submit adds containers, all or none. The requests have been checked, and
// filled from the defaults. An error is a [*document.Error], or [ErrStale].
type Submit struct {
	Requests  []container.Request
	Ancestors []Ancestor // those that the requests name by id, in order
	Receipt   *Receipt   // the core completes it
}

// Change acts on the unfinished containers that match.
type Change struct {
	Verb     Verb
	Match    Selector
	Priority int
	DryRun   bool
}

// A Verb is what a [Change] does.
type Verb string

// The verbs.
const (
	Cancel     Verb = "cancel"
	Hold       Verb = "hold"
	Release    Verb = "release"
	Prioritize Verb = "prioritize"
)

// A Selector matches the containers that satisfy all of its fields. An empty
// one matches all.
type Selector struct {
	IDs    []container.ID
	Groups []container.GroupID
	Owner  string
	State  container.State
}

// NodeCommand is an operator's word on one node.
type NodeCommand struct {
	Node container.NodeID
	Verb NodeVerb
	By   string
}

// A NodeVerb is what a [NodeCommand] does.
type NodeVerb string

// The verbs.
const (
	HoldNode      NodeVerb = "hold"
	DrainNode     NodeVerb = "drain"
	ResumeNode    NodeVerb = "resume"
	TerminateNode NodeVerb = "terminate"
)

// Hello asks to connect an agent. Session names the connection, and is never 0 or reused.
type Hello struct {
	Session int64
	wire.Hello
}

// Report is a message from a connected agent.
type Report struct {
	Node container.NodeID
	wire.Report
}

// Unreadable says that an attempt could not be sent, because its request is damaged.
type Unreadable struct {
	Node    container.NodeID
	Attempt wire.Attempt
	Err     error
}

// Disconnected ends a session.
type Disconnected struct {
	Node    container.NodeID
	Session int64
	Heard   time.Time // last
}

// Resumed says that the dispatcher has not been running for a while, and so
// could have heard from nobody.
type Resumed struct{}

// searchTime is how long an agent may take to find the leader among several dispatchers.
const searchTime = 3 * time.Second

// Peers is all the dispatchers, for new nodes to be told of.
type Peers []wire.Peer

func (e Peers) apply(c *Core) Answer {
	if c.join.Peers = e; len(e) > 1 {
		c.pool.Listen(c.now.Add(searchTime))
	}
	return Answer{}
}

// Launched is the result of a launch.
type Launched struct {
	Request   cloud.LaunchRequest
	Instances []cloud.Instance
	Err       error
}

// Terminated is the result of a termination.
type Terminated struct {
	IDs []string
	Err error
}

// Listed is the result of asking for a page.
type Listed struct {
	Request cloud.ListRequest
	Page    cloud.Page
	Err     error
}

// LookedUp is the result of a look-up.
type LookedUp struct {
	Catalog *cloud.Catalog
	Err     error
}

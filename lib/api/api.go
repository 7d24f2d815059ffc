// Package api holds the bodies of berth's HTTP API. docs/api.md lists the routes.
package api

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// A Submission is the body of POST /api/v1/containers.
type Submission struct {
	Containers []container.Request `json:"containers"`
}

// Submitted answers a [Submission], in its order.
type Submitted struct {
	IDs    []container.ID      `json:"ids"`
	Groups []container.GroupID `json:"groups"` // one for each request
}

// A Container is one container as it is now.
type Container struct {
	ID         container.ID      `json:"id"`
	Name       string            `json:"name"`
	Owner      string            `json:"owner"`
	Group      container.GroupID `json:"group"`
	Index      int               `json:"index"`
	State      container.State   `json:"state"`
	Cancelling bool              `json:"cancelling,omitzero"` // cancelled, and not yet known to have stopped
	Node       container.NodeID  `json:"node,omitzero"`
	Reason     container.Reason  `json:"reason,omitzero"` // while it waits
	ExitCode   *int              `json:"exit_code,omitzero"`
	Outcome    container.Outcome `json:"outcome,omitzero"` // once it has ended
	Attempts   int               `json:"attempts"`         // begun so far

	Interruptions int     `json:"interruptions,omitzero"` // attempts lost because a spot node was taken back
	Cost          float64 `json:"cost"`                   // its share of its nodes so far, volumes included
	CostPerHour   float64 `json:"cost_per_hour,omitzero"` // while it is on a node

	Priority    int                  `json:"priority"`
	Resources   container.Resources  `json:"resources"`
	Arch        container.Arch       `json:"arch"`
	Spot        bool                 `json:"spot"`
	Image       string               `json:"image,omitzero"`
	Command     []string             `json:"command,omitempty"` // for its owner and admins only
	Env         map[string]string    `json:"env,omitempty"`     // the same
	Workdir     string               `json:"workdir,omitzero"`
	Timeout     container.Duration   `json:"timeout,omitzero"`
	MaxAttempts int                  `json:"max_attempts"`
	Labels      map[string]string    `json:"labels,omitempty"`
	After       []string             `json:"after,omitempty"`
	AfterEach   string               `json:"after_each,omitzero"`
	WaitFor     []string             `json:"wait_for,omitempty"`
	Gate        string               `json:"gate,omitzero"`
	EventLog    string               `json:"event_log,omitzero"`
	Inputs      []container.Input    `json:"inputs,omitempty"` // with their content for one container, and for its owner and admins only
	Outputs     []container.Output   `json:"outputs,omitempty"`
	Volumes     []string             `json:"volumes,omitempty"`
	Executors   []container.Executor `json:"executors,omitempty"` // for its owner and admins only; Image and Command are the first one's
	Zones       []string             `json:"zones,omitempty"`

	SubmittedAt time.Time `json:"submitted_at"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	EndedAt     time.Time `json:"ended_at,omitzero"`
}

// Containers is one page of a listing, in order of id.
type Containers struct {
	Containers []Container `json:"containers"`
	NextCursor string      `json:"next_cursor"` // empty on the last page
}

// A Filter narrows a listing to the containers that match all of its fields.
type Filter struct {
	States      []container.State // any of them
	Owner       string
	Group       container.GroupID
	Labels      map[string]string
	LabelNames  []string // whatever their values
	NamePrefix  string
	First, Last container.ID // the least and the greatest id
	EndedSince  time.Time    // leaves out those that ended earlier
}

// A Paging asks for one page of a listing. Its zero value is the first, of the default size.
type Paging struct {
	Limit  int
	Cursor string
}

// A Change is the body of the cancel, hold, release and prioritize routes. It
// acts on the containers that match all of the fields given.
type Change struct {
	IDs      []container.ID    `json:"ids,omitempty"`
	Group    container.GroupID `json:"group,omitzero"`
	Owner    string            `json:"owner,omitzero"`
	Labels   map[string]string `json:"labels,omitempty"`
	State    container.State   `json:"state,omitzero" form:"keyword"`
	All      bool              `json:"all,omitzero"` // required if none of the above is given
	DryRun   bool              `json:"dry_run,omitzero"`
	Priority *int              `json:"priority,omitzero"` // for prioritize
}

// Changed answers a [Change].
type Changed struct {
	Count int `json:"count"`
}

// An Event is one change of one container's state.
type Event struct {
	Cursor   string            `json:"cursor"` // unique to it; what follows it can be asked for
	At       time.Time         `json:"at"`
	ID       container.ID      `json:"id"`
	Name     string            `json:"name,omitzero"`
	Owner    string            `json:"owner"`
	Group    container.GroupID `json:"group"`
	Index    int               `json:"index"`
	State    container.State   `json:"state"`
	Node     container.NodeID  `json:"node,omitzero"`
	Attempts int               `json:"attempts"`
	Reason   container.Reason  `json:"reason,omitzero"` // if it is the container's own, and not that of its place in line
	ExitCode *int              `json:"exit_code,omitzero"`
	Outcome  container.Outcome `json:"outcome,omitzero"`
}

// OutputType is the media type that asks the logs route for [Output] lines instead of text.
const OutputType = "application/x-ndjson"

// An Output is one piece of what a container wrote. Offsets count within an
// attempt, and skip what was dropped.
type Output struct {
	Attempt int    `json:"attempt,omitzero"`
	Offset  int64  `json:"offset,omitzero"`
	Data    []byte `json:"data,omitempty"`
	End     bool   `json:"end,omitzero"` // the last line: a stream without it was cut off
}

// A Node is one member of the pool.
type Node struct {
	ID          container.NodeID    `json:"id"`
	InstanceID  string              `json:"instance_id"`
	Type        string              `json:"type"`
	Arch        container.Arch      `json:"arch,omitzero"`
	Zone        string              `json:"zone,omitzero"`
	Subnet      string              `json:"subnet,omitzero"`
	Spot        bool                `json:"spot"`
	Price       float64             `json:"price"` // of the instance, an hour
	Volume      container.Bytes     `json:"volume,omitzero"`
	CostPerHour float64             `json:"cost_per_hour"` // with the volume
	Cost        float64             `json:"cost"`          // so far
	State       string              `json:"state"`
	Held        bool                `json:"held"`
	Message     string              `json:"message,omitzero"` // why it drains or ends
	Size        container.Resources `json:"size"`             // as reported, or else nominal
	Used        container.Resources `json:"used"`
	Containers  int                 `json:"containers"`
	CreatedAt   time.Time           `json:"created_at"`
	Since       time.Time           `json:"since"` // when it entered State
}

// Nodes is the pool, in order of id.
type Nodes struct {
	Nodes []Node `json:"nodes"`
}

// Status is queue against nodes.
type Status struct {
	Containers  map[container.State]int      `json:"containers"`
	Nodes       map[string]int               `json:"nodes"`
	Reasons     map[container.ReasonCode]int `json:"reasons"`
	Stalls      []Stall                      `json:"stalls"`
	Warnings    []Warning                    `json:"warnings,omitempty"`
	CostPerHour float64                      `json:"cost_per_hour"`      // of all nodes
	Leader      bool                         `json:"leader"`             // the dispatcher that was asked leads
	Following   bool                         `json:"following,omitzero"` // it does not, and another does
}

// A Stall is work that has made no progress for stall_after.
type Stall struct {
	container.Reason
	Fix   string    `json:"fix"`
	Since time.Time `json:"since"`
}

// A Warning is a fault in something that berth was told to use: an event log, a gate, or the database's disk.
type Warning struct {
	Code    string    `json:"code"`
	Message string    `json:"message"`
	Owner   string    `json:"owner,omitzero"` // whom it concerns
	Since   time.Time `json:"since"`
}

// A Role says what a token may do.
type Role string

// The roles.
const (
	Admin    Role = "admin"    // everything
	User     Role = "user"     // its owner's containers, and status
	Viewer   Role = "viewer"   // reads everything but commands, environments and output
	Operator Role = "operator" // a viewer who manages nodes
)

// A Grant is the body of POST /api/v1/tokens.
type Grant struct {
	Owner string `json:"owner"`
	Role  Role   `json:"role" form:"keyword"`
}

// A Token is a credential for the API.
type Token struct {
	ID string `json:"id"`
	Grant
	Token     string    `json:"token,omitzero"` // the secret; shown once, when it is made
	CreatedAt time.Time `json:"created_at"`
}

// Tokens is the tokens that are in force.
type Tokens struct {
	Tokens []Token `json:"tokens"`
}

// A Problem is an error, as RFC 9457 lays it out.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Field  string `json:"field,omitzero"` // of the request, if one is at fault
}

func (p *Problem) Error() string { return p.Detail }

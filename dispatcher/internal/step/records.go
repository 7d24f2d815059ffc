package step

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// Changes is all that one step has to store, in one transaction.
type Changes struct {
	At time.Time
	worker.Changes
	Classes            []Class
	Groups             []Group
	Receipts           []Receipt
	Transitions        []Transition // in order
	Waits              []Waits
	Sizes              []TypeSize
	Decisions          []Decision
	Uses               []Use
	Charges            []Charge
	Behind             []*News // of the groups and transitions
	Logged             []Logged
	Purges             []PurgeRun
	TookOver           bool      // the take-over from a backup is complete
	Menu               []TypeFit // if it has changed
	Summary            *Summary  // likewise
	Turn               bool      // its causes have
	Stalled, Recovered []Stall   // by that change
}

// Empty reports whether there is nothing to store.
func (c *Changes) Empty() bool {
	return len(c.Launches)+len(c.Nodes)+len(c.Dropped)+len(c.Classes)+len(c.Groups)+len(c.Receipts)+
		len(c.Transitions)+len(c.Waits)+len(c.Sizes)+len(c.Decisions)+len(c.Uses)+len(c.Logged)+len(c.Purges)+len(c.Menu) == 0 && c.Summary == nil && !c.TookOver
}

// Stored is what a [Core] starts from: what scheduling needs of unfinished work.
type Stored struct {
	Term       int64
	LastStep   time.Time
	TakingOver bool
	Pool       worker.Stored
	Classes    []Class
	Waits      []Waits       // the latest of each class
	Groups     []StoredGroup // in order of id
	Containers []Transition  // the status of each that has not ended, in order of id
	Failures   []Transition  // the state of each in Groups that has failed or was cancelled, in order of id
	Uses       []Use
	Spells     []StoredSpell // in order of time
	Summary    Summary
	Menu       []TypeFit
	Ended      map[container.State]int
	Sizes      []TypeSize

	LastContainer container.ID
	LastGroup     container.GroupID
	LastClass     ClassID
}

// A ClassID names a class for as long as it has unfinished containers.
type ClassID int64

// A Class is what makes containers alike to the scheduler.
type Class struct {
	ID ClassID
	ClassKey
}

// A ClassKey is what the containers of a class have in common.
type ClassKey struct {
	Owner    string
	Priority int
	Needs    container.Needs
}

// A Span is the consecutive ids of a group's containers.
type Span struct {
	Group container.GroupID
	First container.ID
	Count int
}

func (s Span) last() container.ID { return s.First + container.ID(s.Count) - 1 }

// A Group is the new containers of one request.
type Group struct {
	StoredGroup
	Request *container.Request
	Status  Status // of each
}

// A StoredGroup is what scheduling needs of a group.
type StoredGroup struct {
	Span
	MaxAttempts  int
	Target       *Target       // its event log; nil if it has none
	Dependencies *Dependencies // nil if it has none
}

// A Receipt lets a submission be repeated without effect.
type Receipt struct {
	Owner, Key string
	Digest     string // of the submission
	FirstGroup container.GroupID
	Groups     int
}

// A Status is all that can change about a container.
type Status struct {
	State container.State
	Class ClassID
	Node  container.NodeID
	// Reason is the container's own. One that is queued or locked and has none
	// stands in line in its class, and has the reason of its [Range].
	Reason        container.Reason
	Awaits        Awaits
	Attempts      int // begun so far
	Faults        int // attempts lost to a node's fault
	Interruptions int // attempts lost because a spot node was taken back
	Bill
	Cancelling bool // cancelled, and not yet known to have stopped
	Started    time.Time
	Ended      time.Time
	ExitCode   *int
	Outcome    container.Outcome
}

// A Bill is what a container has cost.
type Bill struct {
	Cost   float64   // of the attempts that are over
	Rate   float64   // an hour, while it is on a node
	Placed time.Time // since when it is
}

// Total returns the cost up to a moment.
func (b Bill) Total(now time.Time) float64 {
	if b.Placed.IsZero() {
		return b.Cost
	}
	return b.Cost + b.Rate*max(0, now.Sub(b.Placed).Hours())
}

// A Transition gives consecutive containers a new status.
type Transition struct {
	First, Last container.ID
	Status
	Was  container.State // the state before
	Note string          // what led to it, where the status does not say
}

// AppendTransition adds a transition, as part of the last one if it can.
func AppendTransition(all []Transition, t *Transition) []Transition {
	if n := len(all); n > 0 {
		if last := &all[n-1]; last.Last+1 == t.First && last.Status == t.Status && last.Was == t.Was && last.Note == t.Note {
			last.Last = t.Last
			return all
		}
	}
	return append(all, *t)
}

// Waits is the reasons of all who stand in line in a class, from one step
// until the class's next Waits. A container's place in line is its id.
type Waits struct {
	Class  ClassID
	At     time.Time
	Ranges []Range // in order; the first is from 0
}

// ReasonFor returns the reason of the container with the given place.
func (w Waits) ReasonFor(id container.ID) container.Reason {
	reason, _ := reasonAt(w.Ranges, id)
	return reason
}

// A Range is the reason for the places from From up to the next range.
type Range struct {
	From   container.ID
	Reason container.Reason
}

// A TypeSize is the real size of an instance type, as a node of it last reported.
type TypeSize struct {
	Type    string
	Nominal container.Resources // the model holds only while the settings still say this
	Real    container.Resources
}

// A Decision is one entry of the decision log.
type Decision struct {
	Action      string
	Reason      string
	Message     string
	Node        container.NodeID
	Type        string
	Count       int          // of nodes for a launch, and else of containers
	First, Last container.ID // the containers concerned lie between these
	Class       ClassID      // and are of this, if it is set
}

// Actions returns every action that a [Decision] can have.
func Actions() []string {
	return []string{"launch", "launched", "launch_failed", "wait", "place", "reuse", "reserve", "pass_over", "ready", "adopt",
		"hold", "resume", "drain", "terminate", "gone", "terminate_failed", "list_failed", "lookup_failed", "ignore"}
}

// NextTry comes before the time with which a refusal's message ends.
const NextTry = "; next try at "

// A Summary is queue against nodes, as one step left them.
type Summary struct {
	Containers  map[container.State]int      `json:"containers"`
	Nodes       map[worker.State]int         `json:"nodes"`
	Reasons     map[container.ReasonCode]int `json:"reasons"`
	Examples    []container.Reason           `json:"examples,omitempty"` // one for each code of those in line
	Stalls      []Stall                      `json:"stalls,omitempty"`
	CostPerHour float64                      `json:"cost_per_hour,omitzero"`
}

// A Stall is work that has made no progress for stall_after.
type Stall struct {
	container.Reason
	Fix   string    `json:"fix"`
	Since time.Time `json:"since"`
}

// A TypeFit is the most that a node of one type can hold.
type TypeFit struct {
	Type     string              `json:"type"`
	Arch     container.Arch      `json:"arch"`
	Size     container.Resources `json:"size"`
	OnDemand bool                `json:"on_demand"`
}

// Package scheduler decides who runs where, which nodes to launch or end, and
// why the rest waits.
//
// [Decide] is pure. It works on classes of like containers, so a pass costs in
// classes, nodes and actions, however many containers wait.
package scheduler

import (
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// Decide makes one pass. It does not change s.
func Decide(s Snapshot) Plan {
	p := newPlanner(&s) // s.Now is the only clock
	p.placeOnReadyNodes()
	p.countNodesOnTheirWay()
	p.launchForTheRest()
	p.endUnneededNodes()
	return p.explain()
}

// A Snapshot is all that a pass may know.
type Snapshot struct {
	Now     time.Time
	Pool    config.Pool
	Owners  map[string]config.Owner
	Use     map[string]container.CPUs  // what each owner has on nodes now
	Recent  func(owner string) float64 // if set, the mean of that of late, in the same unit
	Classes []Class
	Nodes   []Node
	Offers  []Offer
	Budget  Budget
	// Unlisted, if set, says why Offers may lack some. It is the reason for work that none of them holds.
	Unlisted  container.Reason
	DearSince map[container.NodeID]time.Time // since when every pass has listed a node in Plan.Dear
	Spare     container.Needs                // what a node launched for pool.min_idle must hold
}

// A Class is waiting containers that are alike to the scheduler.
type Class struct {
	Owner    string
	Priority int
	Needs    container.Needs
	Waiting  []container.ID // in order of arrival
}

// A Node is an instance that exists or has been asked for.
type Node struct {
	ID         container.NodeID
	Offering   cloud.Offering
	Phase      Phase
	Size       container.Resources // as reported, or else as expected
	Used       container.Resources
	Containers int
	IdleSince  time.Time        // of a Ready node with no containers
	Awaited    container.Reason // what work that waits for a Coming node is told
}

// A Phase is what a node is good for.
type Phase int

// The phases. A node counts against the pool's limits in all of them.
const (
	Ready   Phase = iota // it takes work now
	Coming               // it will take work soon
	Closed               // it takes no work, and is not the scheduler's to end
	Leaving              // it is being ended
)

// An Offer is an offering, with what berth has learned of it.
type Offer struct {
	cloud.Offering
	Usable container.Resources // what a node of it is expected to report, with the largest volume
	Bar    *Backoff            // nil if nothing is held against it
}

// A Backoff limits launches after a failure. Offers in one scope share one *Bar.
type Backoff struct {
	Reason container.Reason
	Allow  int // how many instances may be launched now, across the scope

	// Within is, of a quota, how many CPUs the pool has had under it at once.
	Within container.CPUs

	// Failed is when the scope last failed, unless something has worked since.
	// Such offers come after all others, the longest untried first, so that dead
	// favourites cannot use up the calls that would find a working fallback.
	Failed time.Time
}

// A Budget is the launches that can be paid for now.
type Budget struct {
	Calls, Instances int
	Batch            int // the most instances in one call; 0 is no limit
	// Exceeded is the reason for a plan that wants more than that.
	Exceeded func(calls, instances int) container.Reason
}

// A Plan is the outcome of a pass.
type Plan struct {
	Starts   []Start
	Launches []Launch
	Ends     []Termination
	Waits    [][]Wait // for each of Snapshot.Classes: those still waiting, from the front; classes may share one

	Reserved   *Reservation       // a node kept from lower-ranked work that would fit it
	PassedOver []container.NodeID // nodes with room that were too dear to use
	Dear       []container.NodeID // busy nodes far dearer than their work needs
	Starved    bool               // a launch waits for the budget
	Wake       time.Time          // when time alone will change the plan; zero for never
}

// A Start puts a container on a node. Those of one class come from its front, in order.
type Start struct {
	Class     int // an index into Snapshot.Classes
	Container container.ID
	Node      container.NodeID
}

// A Launch is one call to make now.
type Launch struct {
	Offering   cloud.Offering // one of Snapshot.Offers, with a volume for the work
	Count      int
	Containers int // how many it is meant for; 0 if it is for pool.min_idle
}

// An Termination terminates an idle node.
type Termination struct {
	Node container.NodeID
	// For is the reason of the work that needs what the node holds. It is empty
	// if the node has simply been idle too long.
	For container.ReasonCode
}

// A Reservation keeps a node for a container that fits nowhere yet.
type Reservation struct {
	Node      container.NodeID
	Container container.ID
}

// A Wait is the reason for a run of containers in a class.
type Wait struct {
	Count  int
	Reason container.Reason
}

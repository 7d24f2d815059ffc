package model

import (
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Stage is one of the things that a new node must get through.
type Stage int

// The stages, in order.
const (
	LaunchStage Stage = iota // the cloud provides an instance
	BootStage                // its agent joins
	RunStage                 // it starts a container
	PullStage                // it reaches an image registry that other nodes can reach
)

// An Attribute is something that offerings can have in common, such as a subnet
// or an image. It says how far a fault reaches.
type Attribute string

// The attributes.
const (
	AttributeAll      Attribute = "all" // the account, the settings or the network
	AttributeMarket   Attribute = "market"
	AttributeFamily   Attribute = "family" // a quota's family, on one market
	AttributeImage    Attribute = "image"
	AttributeZone     Attribute = "zone"
	AttributeSubnet   Attribute = "subnet"
	AttributeType     Attribute = "type"
	AttributeOffering Attribute = "offering" // one type in one place
)

// A Fault is berth's conclusion about why launches or nodes are failing.
type Fault struct {
	Code  container.ReasonCode
	Stage Stage

	// In is what the failures have in common, and Example is one offering that
	// has failed. For instance, if In is the subnet, Example.Subnet says which.
	In      Attribute
	Example cloud.Offering
	// OrIn lists the attributes of Example that would explain the failures just as well.
	OrIn []Attribute
	// InOneSubnet means that every node that has failed was in Example's subnet. That is a
	// hint while In is [AttributeAll], and no node has yet worked or failed anywhere else.
	InOneSubnet bool

	// Err is the cloud's error. It is nil if the cloud gave none, and nodes failed after their launch.
	Err *cloud.Error

	// If Err is nil, these describe one of the nodes that failed.
	Node     container.NodeID
	Instance string
	Problem  string // what happened to that node
	// Evidence is what one of the failed nodes said, such as a line of its console, or "".
	// It may hold secrets, so it must not go into a message that every user can read.
	Evidence string

	// QuotaCPUs is, for a quota, the most CPUs that the pool has had under it.
	QuotaCPUs container.CPUs

	// Since and Latest are when the first and the last of the failed launches were made.
	Since, Latest time.Time
	// Noticed is when berth learned of the last failure. For a boot, that is minutes after Latest.
	Noticed time.Time
}

// A Diagnosis says how the current faults affect work with particular needs.
type Diagnosis struct {
	// Fault is the one that best explains why the work has no node. Its Since is
	// no earlier than the last success on an offering that fits the work.
	Fault
	// Others lists the codes of other faults that are in its way too.
	Others []container.ReasonCode

	// Unresolved means that nothing has shown a way around the fault: since it was
	// seen, no offering that fits the work has got through the stage that failed.
	Unresolved bool
	// NoAlternative means that every offering that fits is affected by some fault.
	NoAlternative bool

	// Types and Zones count the instance types and the zones of the offerings that fit.
	// A subnet whose zone is not known counts as a zone.
	Types, Zones int
	// Smallest is the offering that fits and has the fewest CPUs.
	Smallest cloud.Offering
}

// A Fallback is a launch that cost far more than usual, because cheaper offerings were failing.
type Fallback struct {
	Offering   cloud.Offering
	UsualPrice float64          // the hourly price of the same capacity when nothing fails
	Avoided    container.Reason // why the usual offering was not launched
	Since      time.Time
	Nodes      int // how many such nodes are in the pool
}

// StallFacts is what is known about a stall of waiting work, for putting it into words.
type StallFacts struct {
	Reason     container.Reason
	Containers int
	CPUs       container.CPUs // what those containers need in all

	// Diagnosis is nil if no launch or node has failed, as when a rate limit is the cause.
	Diagnosis *Diagnosis
	// RateLimit says which of berth's own limits launches last waited for.
	RateLimit RateLimit
}

// CPUsTaken returns how many of a node's CPUs a container takes up. That is more
// than it asks for, if its memory or its GPUs are the larger share of the node.
func CPUsTaken(needs *container.Needs, o *cloud.Offering) container.CPUs {
	cpus := needs.CPUs
	if needs.Memory > 0 && o.Size.Memory >= needs.Memory {
		cpus = max(cpus, o.Size.CPUs/container.CPUs(o.Size.Memory/needs.Memory))
	}
	if needs.GPUs > 0 && o.Size.GPUs >= needs.GPUs {
		cpus = max(cpus, o.Size.CPUs/container.CPUs(o.Size.GPUs/needs.GPUs))
	}
	return cpus
}

// A RateLimit is a setting that limits cloud calls, and its value.
type RateLimit struct {
	Setting   string
	PerSecond float64
}

// An Advisor knows one cloud's settings, permissions and commands.
type Advisor interface {
	// Fix says what to do about a fault that blocks some work. waiting is the CPUs that the work needs.
	// It returns "" if it has nothing to add to the general advice.
	Fix(fault *Fault, waiting container.CPUs) string
	// FixCall says what to do about a call, other than a launch, that keeps failing.
	FixCall(call *FailingCall) string
}

// A Queue is the waiting containers of one class, which have the same owner, priority and needs.
// Its slices belong to package workload, and must not be changed.
type Queue struct {
	Class   ClassID
	Needs   *container.Needs
	Waiting []container.ID
	Reasons []ReasonRange
	// LastStart is when a container of the class last began to run, or zero.
	LastStart time.Time
}

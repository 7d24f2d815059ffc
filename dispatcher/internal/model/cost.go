package model

import (
	"math"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// A Bill is what a container has cost.
type Bill struct {
	Cost   float64   // the cost of its attempts that are over
	Rate   float64   // its cost per hour, while it is on a node
	Placed time.Time // when it was put on that node; zero if it is on none
}

// Total returns the cost up to a moment.
func (b Bill) Total(now time.Time) float64 {
	if b.Placed.IsZero() {
		return b.Cost
	}
	return b.Cost + b.Rate*max(0, now.Sub(b.Placed).Hours())
}

// A Charge is a cost that is spread evenly over a span of time. Usage reports add charges up.
type Charge struct {
	Kind         ChargeKind
	Owner        string            // set only for [ChargeWork] and [ChargeLost]
	Group        container.GroupID // set only with Owner
	Began, Ended time.Time
	Cost         float64
	CPUSeconds   float64
}

// A ChargeKind says what a [Charge] is for.
type ChargeKind string

// The kinds of charge. Idle time has none: it is what is left of ChargeNode
// after the other three are taken away.
const (
	ChargeWork    ChargeKind = "work"    // an attempt that ran to its end
	ChargeLost    ChargeKind = "lost"    // an attempt that was lost with its node
	ChargeBooting ChargeKind = "booting" // a node, from its launch until its agent joined
	ChargeNode    ChargeKind = "node"    // a node's whole life
)

// OwnerUsage is an owner's recent use of CPUs, by which fair share ranks owners.
type OwnerUsage struct {
	Owner string
	// Mean is a moving average, in thousandths of a CPU. The weight of past use
	// halves every fair_share.half_life.
	Mean float64
	At   time.Time // when Mean was computed
}

// An EndedAttempt is what accounting needs to know about an attempt that is over.
type EndedAttempt struct {
	Kind  ChargeKind // [ChargeWork] or [ChargeLost]
	Owner string
	Group container.GroupID
	CPUs  container.CPUs
	Bill  Bill
	Ended time.Time
}

// RoundAmount drops the floating-point noise that sums leave in their last digits.
func RoundAmount(amount float64) float64 { return math.Round(amount*1e12) / 1e12 }

package step

import (
	"cmp"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// A Charge is what something cost, evenly over a span of time.
type Charge struct {
	Kind         ChargeKind
	Owner        string            // of work, lost or not
	Group        container.GroupID // likewise
	Began, Ended time.Time
	Cost         float64
	CPUSeconds   float64
}

// A ChargeKind says what a [Charge] is for. Those for whole nodes cover all the others, and the time that was idle.
type ChargeKind string

// The kinds.
const (
	ForWork    ChargeKind = "work"
	ForLost    ChargeKind = "lost"
	ForBooting ChargeKind = "booting"
	ForNode    ChargeKind = "node"
)

// NewCharge returns the charge for holding some CPUs at a price an hour.
func NewCharge(kind ChargeKind, began, ended time.Time, cpus container.CPUs, price float64) Charge {
	length := max(0, ended.Sub(began))
	return Charge{Kind: kind, Began: began.Add(min(0, ended.Sub(began))), Ended: ended, Cost: price * length.Hours(),
		CPUSeconds: float64(cpus) / float64(container.CPU) * length.Seconds()}
}

// NodeCharges returns those for the boot of a node, and for the whole of it, up to a moment.
func NodeCharges(n *worker.Record, until time.Time) [2]Charge {
	o, cpus := &n.Offering, cmp.Or(n.Size.CPUs, n.Offering.Size.CPUs)
	whole := NewCharge(ForNode, n.Created, until, cpus, o.Price)
	whole.Cost = o.Cost(until.Sub(n.Created))
	return [2]Charge{NewCharge(ForBooting, n.Created, cmp.Or(n.Joined, until), cpus, o.Price), whole}
}

// charge records the present attempt of a container, which is over.
func (c *Core) charge(it *item, kind ChargeKind, until time.Time) {
	charge := NewCharge(kind, it.placed, until, it.class.Needs.CPUs, it.bill().Rate)
	charge.Owner, charge.Group = it.class.Owner, it.group.Group
	c.output.Changes.Charges = append(c.output.Changes.Charges, charge)
}

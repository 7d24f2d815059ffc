package accounting

import (
	"cmp"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// NewCharge returns the charge for holding some CPUs at a price per hour.
func NewCharge(kind model.ChargeKind, began, ended time.Time, cpus container.CPUs, pricePerHour float64) model.Charge {
	// The end can come from a node's clock, which may be behind the dispatcher's.
	if ended.Before(began) {
		began = ended
	}
	length := ended.Sub(began)
	return model.Charge{
		Kind:       kind,
		Began:      began,
		Ended:      ended,
		Cost:       pricePerHour * length.Hours(),
		CPUSeconds: float64(cpus) / float64(container.CPU) * length.Seconds(),
	}
}

// NodeCharges returns two charges for a node up to a moment: one for its boot,
// and one for its whole life.
func NodeCharges(n *worker.Record, until time.Time) [2]model.Charge {
	offering := &n.Offering
	cpus := cmp.Or(n.Size.CPUs, offering.Size.CPUs) // a node that never joined has reported no size
	bootEnded := cmp.Or(n.Joined, until)

	boot := NewCharge(model.ChargeBooting, n.Created, bootEnded, cpus, offering.Price)
	whole := NewCharge(model.ChargeNode, n.Created, until, cpus, offering.Price)
	whole.Cost = offering.Cost(until.Sub(n.Created)) // this includes the cloud's minimum billing time
	return [2]model.Charge{boot, whole}
}

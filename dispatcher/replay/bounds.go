package replay

// This file works out a makespan and a cost that no dispatcher could beat for
// the containers that completed. They show how much room for improvement a run has.

import (
	"math"
	"time"

	"github.com/berth-dispatch/berth/internal/fit"
	"github.com/berth-dispatch/berth/lib/container"
)

// earliestPossibleEnd returns when a container of a job would have completed if
// it and all its ancestors had started as soon as they were allowed to. That is
// the critical path. The job's parents must already have their own earliestEnd.
func (r *run) earliestPossibleEnd(j *job) time.Duration {
	start := max(j.at, j.releaseAt)
	if len(r.pool) == 0 {
		// With no nodes at the start, nothing can run until one has booted.
		start = max(start, time.Duration(r.cloud.BootTime))
	}
	for _, parent := range j.parents() {
		start = max(start, r.work.progress[parent].earliestEnd)
	}
	return start + j.runtime
}

// makespanLowerBound returns the end of the longest critical path.
func (r *run) makespanLowerBound() time.Duration {
	var bound time.Duration
	for i := range r.work.progress {
		if p := &r.work.progress[i]; p.completed > 0 {
			bound = max(bound, p.earliestEnd)
		}
	}
	return bound
}

// A resource picks one amount out of a [container.Resources].
type resource func(container.Resources) float64

// costLowerBound returns what the work would cost with no waste at all. Each
// resource alone gives a valid bound, so the highest of them is used.
func (r *run) costLowerBound() float64 {
	return max(
		r.lowestCostOf(func(of container.Resources) float64 { return float64(of.CPUs) }),
		r.lowestCostOf(func(of container.Resources) float64 { return float64(of.Memory) }),
		r.lowestCostOf(func(of container.Resources) float64 { return float64(of.GPUs) }),
	)
}

// lowestCostOf returns what the completed containers would cost if each paid
// only for its share of one resource, only while it ran, and at the best price.
func (r *run) lowestCostOf(amount resource) float64 {
	cost := 0.0
	prices := map[container.Needs]float64{} // a catalogue is too large to search for every job
	for i := range r.jobs {
		p := &r.work.progress[i]
		if p.completed == 0 {
			continue
		}
		if _, known := prices[p.needs]; !known {
			prices[p.needs] = r.lowestHourlyPrice(p.needs, amount)
		}
		hours := r.jobs[i].runtime.Hours() * float64(p.completed)
		cost += hours * prices[p.needs]
	}
	return cost
}

// lowestHourlyPrice returns the lowest price of a container's share of one resource, on any offering that it fits.
func (r *run) lowestHourlyPrice(needs container.Needs, amount resource) float64 {
	needs.Disk = 0 // An offering's volume can be made larger, so disk rules nothing out.

	needed := amount(needs.Resources)
	if needed == 0 {
		return 0
	}

	lowest := math.Inf(1)
	for i := range r.offerings {
		o := &r.offerings[i]
		price := o.Price * needed / max(1, amount(o.Size))
		if price >= lowest {
			continue
		}
		if fit.Check(&needs, &fit.Node{Type: o.Type, Arch: o.Arch, Zone: o.Zone, Spot: o.Spot, Room: o.Size}) == fit.None {
			lowest = price
		}
	}
	return lowest
}

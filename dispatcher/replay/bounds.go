package replay

import (
	"math"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// soonestEnd is the critical path to the end of a job whose parents have ended.
// On a cold pool, no path begins before one boot.
func (r *run) soonestEnd(j *job) time.Duration {
	start := max(j.at, j.releaseAt)
	if len(r.pool) == 0 {
		start = max(start, time.Duration(r.cloud.BootTime))
	}
	for _, parent := range j.parents() {
		start = max(start, r.work.progress[parent].soonest)
	}
	return start + j.runtime
}

// lowerBounds returns a makespan and a cost that no dispatcher could beat for the containers that completed.
// The cost buys their resource-seconds at the best price, for the resource that comes dearest.
func (r *run) lowerBounds() (makespan time.Duration, cost float64) {
	var cpus, memory, gpus float64
	for i := range r.jobs {
		if p := &r.work.progress[i]; p.completed > 0 {
			hours := r.jobs[i].runtime.Hours() * float64(p.completed)
			makespan = max(makespan, p.soonest)
			cpus += hours * r.bestPrice(p.needs, func(of container.Resources) float64 { return float64(of.CPUs) })
			memory += hours * r.bestPrice(p.needs, func(of container.Resources) float64 { return float64(of.Memory) })
			gpus += hours * r.bestPrice(p.needs, func(of container.Resources) float64 { return float64(of.GPUs) })
		}
	}
	return makespan, max(cpus, memory, gpus)
}

// bestPrice returns the least that an hour of what needs takes of one resource costs, on any offering that holds it.
func (r *run) bestPrice(needs container.Needs, amount func(container.Resources) float64) float64 {
	needs.Disk = 0 // a volume can be raised
	best := math.Inf(1)
	for i := range r.offerings {
		if o := &r.offerings[i]; o.Suits(needs) && o.Size.Holds(needs.Resources) {
			best = min(best, o.Price*amount(needs.Resources)/max(1, amount(o.Size)))
		}
	}
	return best
}

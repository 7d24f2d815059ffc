package diagnosis

// The scheduler's reasons describe one instant. While every launch is refused,
// work is "launching" during each retry, "rate_limited" between them, and at
// "max_nodes" if the retries would fill the pool. Those are all consequences. This
// file replaces them with their cause, so that history names the real cause.

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// InheritCauses replaces the waits that are consequences of a fault with the
// fault's own reason. waits has an entry for each class, as in a plan.
func (m *Monitor) InheritCauses(classes []scheduler.Class, waits [][]scheduler.Wait) {
	if !m.Faults.HasFaults() {
		return
	}
	type finding struct {
		reason     container.Reason
		poolIsFull bool
	}
	findings := map[*model.Diagnosis]finding{}

	for i := range classes {
		if len(waits[i]) == 0 {
			continue
		}
		d := m.Faults.Diagnose(&classes[i].Needs)
		if d == nil {
			continue
		}
		f, known := findings[d]
		if !known {
			f = finding{reason: explain.DiagnosedReason(d), poolIsFull: m.workingNodesFillPool(d)}
			findings[d] = f
		}

		// isRetrying means that this work's launches are probably retries that will fail too.
		// A failure from before the work arrived does not show that, unless every offering is affected.
		isRetrying := d.Unresolved && (d.NoAlternative || !d.Noticed.Before(m.firstQueuedAt(&classes[i], waits[i])))
		waits[i] = replaceReasons(waits[i], f.reason, func(code container.ReasonCode) bool {
			if code == container.CloudThrottled {
				// Retries can use up the cloud's API rate limit, so throttling can be a consequence too.
				// But if no retry has got through lately, the throttling itself is what blocks the work.
				return isRetrying && d.Stage == model.LaunchStage && m.Step.Now.Sub(d.Noticed) < m.stallAfter/2
			}
			return isConsequence(code, d, isRetrying, f.poolIsFull)
		})
	}
}

// firstQueuedAt returns when the first of a class's containers that did not start was queued.
func (m *Monitor) firstQueuedAt(c *scheduler.Class, waits []scheduler.Wait) time.Time {
	first := len(c.Waiting)
	for _, w := range waits {
		first -= w.Count
	}
	return m.Work.QueuedAt(c.Waiting[first])
}

// isConsequence reports whether the fault in d is the real reason for a wait with the given code.
// poolIsFull means that a limit of the pool would block the work even without the fault.
func isConsequence(code container.ReasonCode, d *model.Diagnosis, isRetrying, poolIsFull bool) bool {
	switch code {
	case container.CloudCapacity, container.CloudQuota, container.CloudError, container.BootFailing:
		return true // The scheduler saw the failure of one offering, and the diagnosis covers them all.
	case container.Launching, container.RateLimited, container.SlotSoon:
		return isRetrying
	case container.NodeBooting:
		// A booting node is expected to work, unless nodes of every offering fail after launch.
		return isRetrying && d.NoAlternative && d.Stage != model.LaunchStage
	case container.MaxNodes, container.MaxCPUs, container.MaxCost:
		return (isRetrying || d.NoAlternative) && !poolIsFull
	default:
		return false
	}
}

// replaceReasons merges the waits whose codes replace accepts into one wait for cause.
// It returns a new slice if anything changes, because classes may share the old one.
//
// Waits are in queue order. The work that berth is still getting a node for comes
// first, then the merged wait, and then the work that is held back by a limit.
func replaceReasons(waits []scheduler.Wait, cause container.Reason, replace func(container.ReasonCode) bool) []scheduler.Wait {
	if !slices.ContainsFunc(waits, func(w scheduler.Wait) bool { return replace(w.Reason.Code) }) {
		return waits
	}
	var ahead []scheduler.Wait
	blocked := scheduler.Wait{Reason: cause}
	var behind []scheduler.Wait
	for _, w := range waits {
		switch {
		case replace(w.Reason.Code):
			blocked.Count += w.Count
		case model.StateFor(w.Reason.Code) == container.Locked:
			ahead = append(ahead, w)
		default:
			behind = append(behind, w)
		}
	}
	return append(append(ahead, blocked), behind...)
}

// workingNodesFillPool reports whether the pool's limits would refuse a node even
// without the launches and nodes that are only there because of a fault.
func (m *Monitor) workingNodesFillPool(d *model.Diagnosis) bool {
	// Start with the smallest node that the work could use.
	nodes := 1
	cpus := d.Smallest.Size.CPUs
	price := d.Smallest.Price
	for _, n := range m.Pool.Nodes() {
		works := n.State == worker.Idle || n.State == worker.Busy
		// If only launches fail, a node that has got its instance is not part of the fault.
		isPastFault := d.Stage == model.LaunchStage && n.State != worker.Launching
		if works || isPastFault {
			nodes++
			cpus += n.Offering.Size.CPUs
			price += n.Offering.Price
		}
	}
	limits := &m.Config.Pool
	return nodes > limits.MaxNodes ||
		limits.MaxCPUs > 0 && cpus > limits.MaxCPUs ||
		limits.MaxCostPerHour > 0 && price > limits.MaxCostPerHour
}

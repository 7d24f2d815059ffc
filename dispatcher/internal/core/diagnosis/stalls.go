package diagnosis

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// A blockage is a period in which a class has waited on the cloud, and none of
// its containers has started. It becomes a stall if it lasts long enough.
type blockage struct {
	cause container.Reason
	since time.Time
}

// isFault reports whether a reason says that launches or boots are failing.
func isFault(code container.ReasonCode) bool {
	switch code {
	case container.CloudThrottled, container.CloudQuota, container.CloudCapacity, container.CloudError, container.BootFailing:
		return true
	default:
		return false
	}
}

// isSymptom reports whether a reason can be a mere consequence of a fault:
// retrying a failed launch waits for a token, and then for the cloud's reply.
func isSymptom(code container.ReasonCode) bool {
	return code == container.Launching || code == container.RateLimited
}

// withoutSymptoms hides the stalls that a fault explains, so that operators are
// told the root cause alone.
func withoutSymptoms(stalls []model.Stall) []model.Stall {
	if !slices.ContainsFunc(stalls, func(s model.Stall) bool { return isFault(s.Code) }) {
		return stalls
	}
	return slices.DeleteFunc(stalls, func(s model.Stall) bool { return isSymptom(s.Code) })
}

// findStalledQueues updates the blockage of every class. A class whose queue
// has emptied is not visited, and so loses its blockage.
func (m *Monitor) findStalledQueues(poolIsBusy bool) {
	blocked := make(map[model.ClassID]blockage, len(m.blocked))
	for class, reasons := range m.work.QueueReasons() {
		cause := rootCause(reasons, poolIsBusy)
		b, wasBlocked := m.blocked[class]
		switch {
		case wasBlocked && m.isRetrying(b.cause.Code, cause.Code, reasons[0].Reason.Code):
			// The earlier cause stands.
		case cause.Code == "":
			continue
		case wasBlocked:
			b.cause = cause
		default:
			b = blockage{cause: cause, since: m.step.Now}
		}
		blocked[class] = b
		m.reportIfOverdue(b.cause, b.since)
	}
	m.blocked = blocked
}

// rootCause returns the reason, if any, for which a queue waits on the cloud.
// The containers at the back are furthest from starting, so their reason is the
// deepest one.
func rootCause(reasons []model.ReasonRange, poolIsBusy bool) container.Reason {
	for _, r := range slices.Backward(reasons) {
		code := r.Reason.Code
		if code == container.CloudQuota && poolIsBusy {
			continue // the quota acts as a limit on the pool, and the queue still moves
		}
		if isFault(code) || isSymptom(code) {
			return r.Reason
		}
	}
	return container.Reason{}
}

// isRetrying reports whether a blocked queue is only waiting for a retry, given
// its earlier cause, its current cause, and the reason of its first container.
//
// While launches are failing, berth retries with one instance at a time. That
// retry must not clear the stall: otherwise an instance that launches and then
// dies would page "stalled" and "recovered" once a minute.
func (m *Monitor) isRetrying(earlier, current, front container.ReasonCode) bool {
	switch current {
	case container.Launching:
		return true
	case container.RateLimited:
		return isFault(earlier)
	case "":
		return earlier == container.BootFailing && m.waitsForBoot(front)
	default:
		return false
	}
}

// waitsForBoot reports whether containers with this reason wait for a node to
// boot. That includes waiting at a limit of the pool while a node that failed to
// boot is still being terminated, since the next try needs its place.
func (m *Monitor) waitsForBoot(code container.ReasonCode) bool {
	if code == container.NodeBooting {
		return true
	}
	failedToBoot := func(n *worker.Node) bool { return n.State == worker.Terminating && n.Joined.IsZero() }
	return model.StateFor(code) == container.Queued && slices.ContainsFunc(m.pool.Unsettled(), failedToBoot)
}

// findStalledNodes looks for work that is stuck after it was given a node.
func (m *Monitor) findStalledNodes() {
	silent, since := m.pool.MassSilence()
	if silent > 0 {
		m.reportIfOverdue(explain.NodesSilent(silent), since)
	}

	for _, node := range m.pool.Unsettled() {
		if node.State != worker.Terminating || len(node.Containers) == 0 {
			continue
		}
		if reason := m.work.ReasonOf(node.Containers[0]); reason.Code == container.PreviousAttempt {
			m.reportIfOverdue(reason, node.Since)
		}
	}

	// Silent nodes start nothing, and their silence has been reported already.
	if silent > 0 {
		return
	}
	for c := range m.work.Starting() {
		if !m.step.WakeIfFuture(c.LastProgress.Add(m.stallAfter)) {
			m.reportIfOverdue(explain.StartStalled(c), c.LastProgress)
			return
		}
	}
}

// reportIfOverdue adds a stall to the summary once it has lasted long enough,
// unless there is already one with the same code.
func (m *Monitor) reportIfOverdue(cause container.Reason, since time.Time) {
	if m.step.WakeIfFuture(since.Add(m.stallAfter)) {
		return
	}
	summary := &m.step.Out.Summary
	if !hasStall(summary.Stalls, cause.Code) {
		summary.Stalls = append(summary.Stalls, model.Stall{Reason: cause, Fix: cause.Code.Fix(), Since: since})
	}
}

// resumeStoredStalls gives the stored stalls back to the queues that they were
// about, so that a restart neither hides a stall nor announces it again.
func (m *Monitor) resumeStoredStalls() {
	for class, reasons := range m.work.QueueReasons() {
		for _, stall := range m.stored.Stalls {
			if m.concernsQueue(stall.Code, reasons) {
				m.blocked[class] = blockage{cause: stall.Reason, since: stall.Since}
			}
		}
	}
}

func (m *Monitor) concernsQueue(stall container.ReasonCode, reasons []model.ReasonRange) bool {
	if !isFault(stall) && !isSymptom(stall) {
		return false // it is a stall on nodes, which is found again from the pool
	}
	return slices.ContainsFunc(reasons, func(r model.ReasonRange) bool {
		code := r.Reason.Code
		retryingBoot := stall == container.BootFailing && m.waitsForBoot(code)
		return code == stall || isSymptom(code) || retryingBoot
	})
}

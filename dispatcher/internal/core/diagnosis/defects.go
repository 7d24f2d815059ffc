package diagnosis

// This file reports the work that waits because new nodes lack something that it needs.

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// Defects is what new nodes have been found to lack.
type Defects interface {
	// Describe returns the fix for the defect that has the given reason, and when that was first seen.
	Describe(container.Reason) (fix string, since time.Time, ok bool)
	// AwaitsProbeResult reports whether a container has been sent to a node that may or may not have a defect.
	AwaitsProbeResult() bool
}

// findUnsuitableNodes reports a stall for the queue that a defect has kept waiting the longest.
func (m *Monitor) findUnsuitableNodes() {
	const code = container.UnsuitableNodes
	stored := slices.IndexFunc(m.stored.Stalls, func(s model.Stall) bool { return s.Code == code })
	wasStalled := stored >= 0
	count := m.Step.Out.Summary.Reasons[code]
	if count == 0 {
		// The only container may have left its queue to test a node. That is not yet a recovery.
		if wasStalled && m.Defects.AwaitsProbeResult() {
			m.report(m.stored.Stalls[stored])
		}
		return
	}

	var oldest model.Stall
	for q := range m.Work.AllQueues() {
		i := slices.IndexFunc(q.Reasons, func(r model.ReasonRange) bool { return r.Reason.Code == code })
		if i < 0 {
			continue
		}
		fix, since, ok := m.Defects.Describe(q.Reasons[i].Reason)
		// A start on one of the nodes that do suit the work delays a stall, but is no recovery from one.
		if !wasStalled {
			since = step.Later(since, step.Later(q.LastStart, m.Work.QueuedAt(q.Waiting[0])))
		}
		if ok && (oldest.Code == "" || since.Before(oldest.Since)) {
			oldest = model.Stall{Reason: q.Reasons[i].Reason, Fix: fix, Count: count, Since: since}
		}
	}
	if oldest.Code != "" && m.checkOverdue(code, oldest.Since) {
		m.report(oldest)
	}
}

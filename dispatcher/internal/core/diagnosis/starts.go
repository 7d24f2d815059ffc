package diagnosis

import "github.com/berth-dispatch/berth/dispatcher/internal/explain"

// findStalledStarts looks for containers that are on a node, and make no progress towards running.
func (m *Monitor) findStalledStarts() {
	for c := range m.Work.Starting() {
		if !m.Step.WakeIfFuture(c.LastProgress.Add(m.stallAfter)) {
			m.reportIfOverdue(explain.StartStalled(c), 1, c.LastProgress)
			return
		}
	}
}

package diagnosis

// This file finds the containers that are on a node, and make no progress towards running.
//
// Stuck containers come and go. One that gives up makes room for the next in its
// queue, and one whose node is drained waits for another. Neither is progress, so
// the stall lasts until work of the same class starts, receives data (such as part
// of its image), or leaves.

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func (m *Monitor) findStalledStarts() {
	var overdue []model.StartingContainer
	// replacements counts the containers of stuck classes that are not overdue themselves yet.
	replacements := 0
	stuck := map[model.ClassID]bool{}
	for c := range m.Work.Starting() {
		switch {
		case m.checkOverdue(container.Starting, c.LastProgress):
			overdue = append(overdue, c)
			stuck[c.Class] = true
		case m.stuckStarts[c.Class] && c.NoDataYet:
			replacements++
			stuck[c.Class] = true
		}
	}
	// A class that was stuck may now be waiting for a new node. There can be very
	// many queues, so they are searched only if the set of stuck classes has changed.
	if !maps.Equal(stuck, m.stuckStarts) {
		replacements += m.countAwaitingNodes(stuck)
	}
	m.stuckStarts = stuck

	if len(overdue) > 0 {
		m.report(m.describeStarts(overdue))
	} else if replacements > 0 {
		// The new containers have not met the fault yet, so the stored message is the more useful one.
		m.keepStalledStarts()
	}
}

// keepStalledStarts reports the stored "starting" stall again, if there is one.
// It is for times when nothing new is known, such as after a restart, before the nodes
// reconnect. If they stay silent, the "nodes_silent" stall replaces this one.
func (m *Monitor) keepStalledStarts() {
	i := slices.IndexFunc(m.stored.Stalls, func(s model.Stall) bool { return s.Code == container.Starting })
	if i < 0 || hasStall(m.Step.Out.Summary.Stalls, container.NodesSilent) {
		m.stuckStarts = nil
		return
	}
	m.report(m.stored.Stalls[i])
}

// countAwaitingNodes counts the containers of stuck classes that wait for a new node, and adds those classes to stuck.
func (m *Monitor) countAwaitingNodes(stuck map[model.ClassID]bool) int {
	nodeIsComing := []container.ReasonCode{container.Launching, container.NodeBooting, container.BootFailing}
	count := 0
	for q := range m.Work.AllQueues() {
		if m.stuckStarts[q.Class] && len(q.Reasons) > 0 && slices.Contains(nodeIsComing, q.Reasons[0].Reason.Code) {
			count += len(q.Waiting)
			stuck[q.Class] = true
		}
	}
	return count
}

// describeStarts returns one stall for all the overdue containers. Its example is
// the first that has an error to show, or else the first of all.
func (m *Monitor) describeStarts(overdue []model.StartingContainer) model.Stall {
	hasError := func(c model.StartingContainer) bool { return c.Pull.Error != "" }
	example := &overdue[max(0, slices.IndexFunc(overdue, hasError))]

	alike := 0
	var since time.Time
	for i := range overdue {
		c := &overdue[i]
		if c.Activity == example.Activity && c.Pull.Image == example.Pull.Image {
			alike++
		}
		if i == 0 || c.LastProgress.Before(since) {
			since = c.LastProgress
		}
	}
	stall := explain.StartsStalled(example, alike, len(overdue), m.Config)
	stall.Since = since
	return stall
}

// resumeStalledStarts keeps a stored stall going after a restart, which resets every container's clock.
func (m *Monitor) resumeStalledStarts() {
	if !hasStall(m.stored.Stalls, container.Starting) {
		return
	}
	m.stuckStarts = map[model.ClassID]bool{}
	for c := range m.Work.Starting() {
		m.stuckStarts[c.Class] = true
	}
}

package workload

import (
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// record adds a container's new status to what the step stores.
func (t *table) record(c *liveContainer, oldState container.State, status model.Status, note string) {
	changes := &t.Step.Out.Changes
	transition := model.Transition{First: c.id, Last: c.id, Status: status, Was: oldState, Note: note}
	changes.Transitions = model.AppendTransition(changes.Transitions, &transition)
	if status.State != oldState {
		t.markEventLogBehind(c.group)
	}
}

// markEventLogBehind says that a group's event log, if it has one, needs writing.
// The mark is stored with the change itself, so a crash cannot lose an event.
func (t *table) markEventLogBehind(g *group) {
	if g.EventLog == nil {
		return
	}
	behind := t.eventLogsBehind[*g.EventLog]
	if behind == nil {
		behind = &model.EventLogBehind{EventLog: *g.EventLog, Lowest: g.First}
		t.eventLogsBehind[*g.EventLog] = behind
		t.Step.Out.Changes.EventLogsBehind = append(t.Step.Out.Changes.EventLogsBehind, behind)
	}
	behind.Lowest = min(behind.Lowest, g.First)
	behind.Highest = max(behind.Highest, g.Last())
}

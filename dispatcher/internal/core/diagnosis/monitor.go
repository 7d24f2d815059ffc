// Package diagnosis notices when work has stopped making progress, and names
// the cause. It also completes each step's summary, and stores it when it changes.
//
// A stall is reported once for each cause, however many containers it affects,
// and only after it has lasted for the stall_after setting.
package diagnosis

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// Work is what a [Monitor] needs to know about the containers.
type Work interface {
	// QueueReasons yields the reasons of each class that has containers in its queue.
	QueueReasons() iter.Seq2[model.ClassID, []model.ReasonRange]
	// Starting yields the containers that are on a node and have not started, oldest first.
	Starting() iter.Seq[model.StartingContainer]
	// ReasonOf returns the reason of a container that is on a node, if it has one.
	ReasonOf(container.ID) container.Reason
}

// A Monitor watches the work and the pool for stalls.
type Monitor struct {
	step       *step.State
	pool       *worker.Pool
	work       Work
	stallAfter time.Duration

	blocked map[model.ClassID]blockage // the classes that wait on the cloud
	stored  model.Summary              // the last summary that was stored
}

// Load returns a monitor that continues from the stored summary.
func Load(s *step.State, c *config.Config, pool *worker.Pool, work Work, stored model.Summary) *Monitor {
	m := &Monitor{
		step:       s,
		pool:       pool,
		work:       work,
		stallAfter: time.Duration(c.StallAfter),
		blocked:    map[model.ClassID]blockage{},
		stored:     stored,
	}
	m.resumeStoredStalls()
	return m
}

// ContainerStarted restarts the clock of a class, because a start is progress.
func (m *Monitor) ContainerStarted(class model.ClassID) {
	delete(m.blocked, class)
}

// Summarize adds the nodes and the stalls to the step's summary, which already
// counts the containers. It stores the summary if anything in it has changed.
func (m *Monitor) Summarize() {
	summary := &m.step.Out.Summary
	summary.Nodes = m.pool.States()
	summary.CostPerHour = m.pool.Price()

	m.findStalledQueues(summary.Nodes[worker.Busy] > 0)
	m.findStalledNodes()
	summary.Stalls = withoutSymptoms(summary.Stalls)

	if !sameSummary(summary, &m.stored) {
		m.store(*summary)
	}
}

func (m *Monitor) store(summary model.Summary) {
	wasStalled := len(m.stored.Stalls) > 0
	isStalled := len(summary.Stalls) > 0

	changes := &m.step.Out.Changes
	changes.Summary = &summary
	changes.CausesChanged = isStalled != wasStalled || !slices.Equal(summary.Causes(), m.stored.Causes())
	changes.Stalled = without(summary.Stalls, m.stored.Stalls)
	changes.Recovered = without(m.stored.Stalls, summary.Stalls)
	m.stored = summary
}

// sameSummary leaves out the cost per hour, which changes only when the nodes do.
func sameSummary(a, b *model.Summary) bool {
	return maps.Equal(a.Containers, b.Containers) &&
		maps.Equal(a.Nodes, b.Nodes) &&
		maps.Equal(a.Reasons, b.Reasons) &&
		slices.Equal(a.Examples, b.Examples) &&
		slices.Equal(a.Stalls, b.Stalls)
}

// without returns the stalls whose codes are not among the others.
func without(stalls, others []model.Stall) []model.Stall {
	return slices.DeleteFunc(slices.Clone(stalls), func(s model.Stall) bool { return hasStall(others, s.Code) })
}

func hasStall(stalls []model.Stall, code container.ReasonCode) bool {
	return slices.ContainsFunc(stalls, func(s model.Stall) bool { return s.Code == code })
}

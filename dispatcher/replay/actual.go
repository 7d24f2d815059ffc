package replay

// This file works out what really happened in a window of history, in the same
// terms as a [Report], and which nodes its replay starts with.

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// Actual describes the real run that a scenario from history repeats. Times are
// in seconds from the first submission.
type Actual struct {
	Makespan float64     `json:"makespan_seconds"`
	Waits    ActualWaits `json:"wait_seconds"`

	// Cost is nil if the dispatcher did not say which nodes it had.
	Cost *float64 `json:"cost,omitempty"`

	// If either of these is not zero, the real run is not over, and its figures will still grow.
	Unfinished int `json:"unfinished"`
	NodesLeft  int `json:"nodes_left"`

	// Overlapping counts the containers from outside the window that were on nodes
	// during the real run. They competed with its work, and the replay lacks them.
	Overlapping int `json:"overlapping"`
}

// ActualWaits is like [Waits]. A wait lasts from when the replay would submit a
// container until it was put on a node, because the replay counts the rest as runtime.
type ActualWaits struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
	Mean float64 `json:"mean"`
}

// actual returns the real run's figures. jobs has the job of each container in the window.
func (w *window) actual(jobs []job) *Actual {
	actual := &Actual{Makespan: rounded(w.end.Sub(w.start).Seconds())}

	var total micros
	waits := make([]micros, len(jobs))
	for i := range w.inside {
		c := &w.inside[i]
		ready := w.start.Add(jobs[i].at)
		for _, parent := range jobs[i].submitAfter {
			ready = later(ready, w.endOf(&w.inside[parent]))
		}
		stoppedWaiting := cmp.Or(w.placedAt(c), w.endOf(c))
		waits[i] = micros(max(0, stoppedWaiting.Sub(ready)).Microseconds())
		total += waits[i]
		if !c.State.Ended() {
			actual.Unfinished++
		}
	}
	slices.Sort(waits)
	actual.Waits = ActualWaits{
		P50:  percentile(waits, 50).seconds(),
		P99:  percentile(waits, 99).seconds(),
		Max:  percentile(waits, 100).seconds(),
		Mean: (total / micros(len(waits))).seconds(),
	}

	for i := range w.outside {
		if w.overlaps(&w.outside[i]) {
			actual.Overlapping++
		}
	}
	return actual
}

// overlaps reports whether a container was on a node at some time during the real run.
func (w *window) overlaps(c *api.Container) bool {
	placed := w.placedAt(c)
	return !placed.IsZero() && placed.Before(w.end) && w.endOf(c).After(w.start)
}

// A usedNode is a node that belongs to the real run, with the period for which the run pays for it.
type usedNode struct {
	api.NodeLifetime
	from  time.Time
	until time.Time
}

// usedNodes returns the nodes of the real run. A node that also ran other work
// belongs to it only from when the earlier work had ended, and until the later work began.
func (w *window) usedNodes() []usedNode {
	own := w.busyPeriods(w.inside, func(*api.Container) bool { return true })
	before := w.busyPeriods(w.outside, func(c *api.Container) bool { return c.SubmittedAt.Before(w.start) })
	after := w.busyPeriods(w.outside, func(c *api.Container) bool { return !c.SubmittedAt.Before(w.start) })

	var nodes []usedNode
	for _, lifetime := range w.Timings.Nodes {
		n := usedNode{NodeLifetime: lifetime, until: cmp.Or(lifetime.GoneAt, w.now)}
		n.from = later(n.CreatedAt, w.start)
		work, ranOwnWork := own[n.ID]
		earlierWork, ranEarlierWork := before[n.ID]
		laterWork, ranLaterWork := after[n.ID]

		// A node that ran none of the work still counts if it was launched for it, or was kept ready throughout.
		launchedInRun := !n.CreatedAt.Before(w.start) && n.CreatedAt.Before(w.end) && !ranEarlierWork && !ranLaterWork
		keptReady := n.CreatedAt.Before(w.start) && n.until.After(w.end) && !earlierWork.until.After(w.start)
		if !ranOwnWork && !launchedInRun && !keptReady {
			continue
		}
		if ranOwnWork && earlierWork.until.After(n.from) {
			n.from = earlier(earlierWork.until, work.from)
		}
		if ranLaterWork {
			n.until = later(laterWork.from, work.until)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// A busyPeriod lasts from a node's first placement to its last end.
type busyPeriod struct{ from, until time.Time }

func (w *window) busyPeriods(containers []api.Container, keep func(*api.Container) bool) map[container.NodeID]busyPeriod {
	periods := map[container.NodeID]busyPeriod{}
	for i := range containers {
		c := &containers[i]
		placed := w.placedAt(c)
		if c.Node == 0 || placed.IsZero() || !keep(c) {
			continue
		}
		period := periods[c.Node]
		period.from = earlier(cmp.Or(period.from, placed), placed)
		period.until = later(period.until, w.endOf(c))
		periods[c.Node] = period
	}
	return periods
}

// addCost adds what the nodes cost. Like a replay, the real run is over when its
// work has ended and the pool has shrunk to pool.min_idle.
func (w *window) addCost(actual *Actual, nodes []usedNode) {
	latestFirst := slices.SortedFunc(slices.Values(nodes), func(a, b usedNode) int { return b.until.Compare(a.until) })
	over := w.end
	if len(nodes) > w.MinIdle {
		over = later(over, latestFirst[w.MinIdle].until)
	}

	cost := 0.0
	stillUp := 0
	for _, n := range nodes {
		offering := cloud.Offering{Price: n.CostPerHour}
		cost += offering.Cost(earlier(n.until, over).Sub(n.from))
		if n.until.Equal(w.now) {
			stillUp++
		}
	}
	actual.Cost = new(rounded(cost))
	actual.NodesLeft = max(0, stillUp-w.MinIdle)
}

// useNodes makes a replay start with the nodes that were ready and free at the
// start of the real run, and boot its nodes in the times that the real ones took.
func (s *Scenario) useNodes(nodes []usedNode, start time.Time) {
	for _, n := range nodes {
		switch {
		case n.ReadyAt.IsZero():
			// It never joined, and the cloud's faults are not replayed.
		case !n.CreatedAt.Before(start):
			s.bootTimes = append(s.bootTimes, max(0, n.ReadyAt.Sub(n.CreatedAt)))
		case n.ReadyAt.Before(start) && n.from.Equal(start):
			s.history.pool = append(s.history.pool, initialNodes{Type: n.Type, Spot: n.Spot, zone: n.Zone, disk: n.Disk})
		}
	}
	if len(s.bootTimes) > 0 {
		// The lower bound on the makespan relies on no boot being shorter than this.
		s.setMeasuredBootTime(slices.Min(s.bootTimes))
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

package replay

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// micros is a time in whole microseconds. Unlike seconds in a float, its sums
// are exact. Unlike a [time.Duration], which ends at 292 years, it can hold the
// total wait of a million containers.
type micros int64

func (m micros) seconds() float64 { return float64(m) / 1e6 }

// A waitTracker measures waiting in two independent ways: for each container,
// from its changes of state, and for each reason, from each step's summary.
//
// The two totals must be equal to the microsecond. So every run also checks
// berth's promise that a container never waits without a reason.
type waitTracker struct {
	now micros

	// containers has the wait of each container. Container 1 is at index 0.
	containers []containerWait

	// current is how many containers have each reason now, and totalByReason is
	// the sum of that over time.
	current       map[container.ReasonCode]int
	totalByReason map[container.ReasonCode]micros

	// lastMessage is the latest message that each code had.
	lastMessage map[container.ReasonCode]string
}

type containerWait struct {
	waiting bool
	since   micros // when waiting was last set
	total   micros // the time waited before since
}

func (c *containerWait) setWaiting(now micros, waiting bool) {
	if c.waiting {
		c.total += now - c.since
	}
	c.waiting = waiting
	c.since = now
}

func newWaitTracker() waitTracker {
	return waitTracker{
		totalByReason: map[container.ReasonCode]micros{},
		lastMessage:   map[container.ReasonCode]string{},
	}
}

// advanceTo adds the time that has passed to the reasons that held during it.
func (w *waitTracker) advanceTo(t time.Duration) {
	now := micros(t.Microseconds())
	for code, count := range w.current {
		w.totalByReason[code] += micros(count) * (now - w.now)
	}
	w.now = now
}

func (w *waitTracker) observeStep(now time.Duration, out *model.Output) {
	w.advanceTo(now)
	w.current = out.Summary.Reasons

	for i := range out.Changes.Groups {
		for range out.Changes.Groups[i].Count {
			w.containers = append(w.containers, containerWait{waiting: true, since: w.now})
		}
	}
	for i := range out.Changes.Transitions {
		t := &out.Changes.Transitions[i]
		waiting := t.State != container.Running && !t.State.Ended()
		for id := t.First; id <= t.Last; id++ {
			w.containers[id-1].setWaiting(w.now, waiting)
		}
	}
	w.recordMessages(out)
}

func (w *waitTracker) recordMessages(out *model.Output) {
	for i := range out.Changes.Transitions {
		if reason := out.Changes.Transitions[i].Reason; reason.Code != "" {
			w.lastMessage[reason.Code] = reason.Message
		}
	}
	// The reasons of the containers in the queue appear only in decisions.
	for _, decision := range out.Changes.Decisions {
		if decision.Action == model.ActionWait {
			w.lastMessage[container.ReasonCode(decision.Reason)] = decision.Message
		}
	}
}

// beginOutage gives every waiting container the reason dispatcher_down. No step
// can report that reason, because no step runs in an outage.
func (w *waitTracker) beginOutage(now time.Duration) {
	w.advanceTo(now)
	waiting := 0
	for _, count := range w.current {
		waiting += count
	}
	w.current = map[container.ReasonCode]int{container.DispatcherDown: waiting}
}

// finish ends both measurements and summarises them. It fails if their totals differ.
func (w *waitTracker) finish(now time.Duration) (Waits, error) {
	w.advanceTo(now)

	var total micros
	sorted := make([]micros, len(w.containers))
	for i := range w.containers {
		c := &w.containers[i]
		c.setWaiting(w.now, false)
		sorted[i] = c.total
		total += c.total
	}
	slices.Sort(sorted)

	var explained micros
	byReason := map[container.ReasonCode]float64{}
	for code, waited := range w.totalByReason {
		explained += waited
		if waited > 0 {
			byReason[code] = waited.seconds()
		}
	}
	if explained != total {
		return Waits{}, fmt.Errorf("containers waited %fs, and their reasons account for %fs; this is a fault in berth",
			total.seconds(), explained.seconds())
	}

	return Waits{
		P50:      percentile(sorted, 50).seconds(),
		P99:      percentile(sorted, 99).seconds(),
		Max:      percentile(sorted, 100).seconds(),
		Mean:     (total / micros(len(sorted))).seconds(),
		Total:    total.seconds(),
		ByReason: byReason,
	}, nil
}

// percentile returns the nearest-rank percentile of a sorted list that is not empty.
func percentile(sorted []micros, percent int) micros {
	rank := (len(sorted)*percent + 99) / 100
	return sorted[rank-1]
}

// longestIn returns the longest wait of any container in a span. Call finish first.
func (w *waitTracker) longestIn(span model.Span) micros {
	var longest micros
	for _, c := range w.containers[span.First-1:][:span.Count] {
		longest = max(longest, c.total)
	}
	return longest
}

// currentCauses returns why containers are waiting now, sorted by code.
func (w *waitTracker) currentCauses() []Cause {
	var causes []Cause
	for _, code := range slices.Sorted(maps.Keys(w.current)) {
		causes = append(causes, Cause{
			Reason:     container.Reason{Code: code, Message: w.lastMessage[code]},
			Containers: w.current[code],
		})
	}
	return causes
}

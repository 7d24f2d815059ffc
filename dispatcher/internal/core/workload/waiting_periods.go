package workload

import (
	"slices"
	"time"
)

// A waitingPeriod counts the containers that were queued in one step, and are still waiting.
type waitingPeriod struct {
	since      time.Time
	containers int
}

// waitingPeriods finds the longest wait without visiting the containers.
type waitingPeriods struct {
	all             []*waitingPeriod // in order of time
	lengthAfterDrop int
}

// startingAt returns the period for containers that are queued now.
func (w *waitingPeriods) startingAt(now time.Time) *waitingPeriod {
	if len(w.all) == 0 || !w.all[len(w.all)-1].since.Equal(now) {
		w.all = append(w.all, &waitingPeriod{since: now})
	}
	return w.all[len(w.all)-1]
}

// dropEmpty removes the empty periods at the front, so that the first is the
// oldest wait. It removes the other empty ones only when the list has doubled.
func (w *waitingPeriods) dropEmpty() {
	if len(w.all) > 2*w.lengthAfterDrop {
		w.all = slices.DeleteFunc(w.all, func(p *waitingPeriod) bool { return p.containers == 0 })
		w.lengthAfterDrop = len(w.all)
	}
	for len(w.all) > 0 && w.all[0].containers == 0 {
		w.all = w.all[1:]
	}
}

// oldest returns the start of the longest wait, or zero if nothing waits.
func (w *waitingPeriods) oldest() time.Time {
	if len(w.all) == 0 {
		return time.Time{}
	}
	return w.all[0].since
}

package loop

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// An inspection takes longer the larger the cluster is, and the loop can do
// nothing else meanwhile. These keep it to a small share of the loop's time.
const (
	// An inspection that is quicker than cheapInspection is made after every step.
	cheapInspection = 100 * time.Microsecond
	// After a slower one, the next waits inspectionSpacing times as long as it took.
	inspectionSpacing = 50
)

// An Update is what the loop tells its observers after each step, and once a
// second when there is no step. Observers share it, and must not change it.
type Update struct {
	Summary    *model.Summary
	Inspection *model.Inspection

	// Measurements covers the time since the last update.
	Measurements model.Measurements

	// The rest describes the step, and is zero if there was none.

	// Decisions are as the core made them. To show one to a person, join its
	// Message and NextTry with explain.WithNextTry.
	Decisions  []model.Decision
	StepTime   time.Duration
	CommitTime time.Duration // zero if the step needed no commit
}

// Summary returns the counts of containers and nodes as of the last commit. It never waits.
func (l *Loop) Summary() *model.Summary { return l.summary.Load() }

// Inspection returns a detailed view of the core's state. It never waits. In a
// very large or busy cluster, the view may be up to a second old.
func (l *Loop) Inspection() *model.Inspection { return l.inspection.Load() }

// publish adds the latest summary and inspection to an update, and gives it to the observers.
func (l *Loop) publish(update Update) {
	l.refreshInspection()
	update.Summary = l.Summary()
	update.Inspection = l.Inspection()
	for _, observe := range l.parts.Observers {
		observe(update)
	}
}

func (l *Loop) refreshInspection() {
	if !l.Available() {
		return // the core may hold changes that were never committed
	}
	began := time.Now()
	isCheap := l.inspectionTime < cheapInspection
	isDue := began.Sub(l.lastInspection) > inspectionSpacing*l.inspectionTime
	if !isCheap && !isDue {
		return
	}
	l.inspection.Store(l.parts.Core.Inspect(wallClock()))
	l.lastInspection = began

	// The cap keeps one very slow inspection from delaying the next by more than a tick.
	l.inspectionTime = min(time.Since(began), tickInterval/inspectionSpacing)
}

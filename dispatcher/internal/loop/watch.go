package loop

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// inspectionShare is the most of the loop's time that goes on inspections, as one part in so many.
const inspectionShare = 50

// A Turn is what the loop publishes after each step, and each second if there is none.
type Turn struct {
	Summary    *model.Summary
	Inspection *model.Inspection // up to a second old in a vast or busy cluster

	// These are of the step, if there was one.
	Tally        model.Measurements
	Decisions    []model.Decision
	Pass, Commit time.Duration
}

// Inspection returns what the loop last published of its state. It never waits.
func (l *Loop) Inspection() *model.Inspection { return l.inspection.Load() }

func (l *Loop) publish(turn Turn) {
	if began := time.Now(); l.Available() && (l.inspectionCost < time.Millisecond/10 || began.Sub(l.inspected) > inspectionShare*l.inspectionCost) {
		l.inspection.Store(l.Core.Inspect(now()))
		l.inspected, l.inspectionCost = began, min(time.Since(began), pulse/inspectionShare)
	}
	turn.Summary, turn.Inspection = l.Summary(), l.Inspection()
	for _, observe := range l.Observers {
		observe(turn)
	}
}

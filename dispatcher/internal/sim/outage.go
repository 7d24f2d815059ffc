package sim

// This file cuts the dispatcher off from its nodes in each way that package loop knows of.
// Each method lets the time of the outage pass.

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// LoseDatabase fails a commit, and every load for a while. The loop turns away all agents and events meanwhile.
func (w *World) LoseDatabase(d time.Duration) {
	w.step()
	w.disconnectAgents()
	w.stopStepping(d)
	w.inbox = nil
	w.reload()
}

// LoseLease leaves the dispatcher unsure for a while that it still leads. It turns agents away, and goes on stepping.
func (w *World) LoseLease(d time.Duration) {
	w.refusesAgents = true
	w.disconnectAgents()
	for end := w.now.Add(d); w.now.Before(end) && w.err == nil; {
		w.unheardSince = w.now
		w.RunFor(min(time.Second, end.Sub(w.now)))
		w.step()
	}
	w.refusesAgents = false
	w.unheardSince = time.Time{}
}

// Freeze suspends the dispatcher's process for a while. The agents give up on their connections.
func (w *World) Freeze(d time.Duration) {
	w.unheardSince = w.now
	w.disconnectAgents()
	w.stopStepping(d)
	w.step()
	w.unheardSince = time.Time{}
}

func (w *World) stopStepping(d time.Duration) {
	w.stopped = true
	w.wake = time.Time{}
	w.RunFor(d)
	w.stopped = false
}

// withResumed begins a batch with the news of an outage, if there is one.
func (w *World) withResumed(batch []delivery) []delivery {
	if w.unheardSince.IsZero() {
		return batch
	}
	resumed := delivery{event: model.Resumed{Since: w.unheardSince}}
	w.unheardSince = w.now
	return append([]delivery{resumed}, batch...)
}

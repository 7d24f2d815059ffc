package loop

// This file notices the times at which agents could not reach the loop. The core
// must learn of each before it looks at a timeout, or it would give up on healthy nodes.

import "time"

// pauseThreshold is the gap between two ticks that shows that the loop was not
// running: it was waiting for the database, or the whole process was suspended.
const pauseThreshold = 2 * tickInterval

// SetCutOff says whether agents are unable to reach the loop, as when the dispatcher cannot tell that it still leads.
func (l *Loop) SetCutOff(cutOff bool) {
	if cutOff != l.cutOff.Load() {
		l.cutOffChanged.Store(true)
		l.cutOff.Store(cutOff)
	}
}

// hadOutage reports whether agents may have been unable to reach the loop since its last tick.
func (l *Loop) hadOutage(now time.Time) bool {
	return l.cutOff.Load() || l.cutOffChanged.Load() || now.Sub(l.lastTick) > pauseThreshold
}

// CheckDatabase has the loop commit within a second, even if nothing has changed. That
// fails if the database has lost earlier commits, and the loop then loads what is left.
func (l *Loop) CheckDatabase() { l.checkRequested.Store(true) }

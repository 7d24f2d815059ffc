package watch

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
)

// Polls that wake nobody are limited, so that idle streams cost little however
// often the dispatcher commits. On a busy dispatcher, the first event of a stream
// that was idle can therefore be late by up to idlePollInterval.
const (
	idlePollInterval = 100 * time.Millisecond
	idlePollBurst    = 10
)

// Events wakes streams of events. It is safe for concurrent use.
type Events struct {
	store    *store.Store
	watchers watcherSet[*EventWatcher]
}

// NewEvents returns an Events for a store. It does nothing until it has a watcher.
func NewEvents(db *store.Store) *Events { return &Events{store: db} }

// An EventWatcher tells one stream when there are events that match its filter.
type EventWatcher struct {
	events *Events
	filter api.Filter
	woken  chan struct{}

	mu      sync.Mutex
	matched bool  // a poll has found something, and Take has not yet reported it
	skipTo  int64 // the stream has nothing unread before this transition
}

// Watch returns a watcher, which the caller must close. If it is the only one, polling
// begins at latest, which must be from an earlier call of [store.Store.LatestCursor].
func (e *Events) Watch(filter api.Filter, latest store.Cursor) *EventWatcher {
	watcher := &EventWatcher{events: e, filter: filter, woken: make(chan struct{}, 1)}
	e.watchers.add(watcher, func(ctx context.Context) {
		poller := eventPoller{Events: e, next: latest.Transition}
		poller.run(ctx)
	})
	return watcher
}

// Close stops watching.
func (w *EventWatcher) Close() { w.events.watchers.remove(w) }

// Woken returns a channel that receives when [EventWatcher.Take] has a match to report.
func (w *EventWatcher) Woken() <-chan struct{} { return w.woken }

// Take moves a stream's position past the transitions that have nothing for it.
// It also reports whether there may be events for it after the new position.
//
// The stream must read to the end of the stored events before the first call,
// and again after each call that reports a match. Otherwise it would skip events.
func (w *EventWatcher) Take(position store.Cursor) (moved store.Cursor, matched bool) {
	w.mu.Lock()
	defer w.mu.Unlock()

	matched = w.matched
	w.matched = false
	if w.skipTo > position.Transition {
		position = store.Cursor{Transition: w.skipTo}
	}
	return position, matched
}

// reportMatch says that the stream has something to read. It returns false if
// the stream has not yet taken the last report, as happens when its reader is slow.
func (w *EventWatcher) reportMatch() (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()

	isNew = !w.matched
	w.matched = true
	wake(w.woken)
	return isNew
}

// reportNoMatch says that the last poll found nothing for the stream. next is the first transition after that poll.
func (w *EventWatcher) reportNoMatch(next int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.matched { // otherwise the stream has yet to read an earlier match, and must not skip it
		w.skipTo = next
	}
}

// An eventPoller is the state of the goroutine that serves the watchers of an [Events].
type eventPoller struct {
	*Events
	next int64 // the first transition that has not been looked at

	index        *filterIndex
	indexVersion int
}

func (p *eventPoller) run(ctx context.Context) {
	idlePolls := rate.NewLimiter(rate.Every(idlePollInterval), idlePollBurst)
	for ctx.Err() == nil {
		// Subscribe before reading, or a change between the read and the wait would be missed.
		changed := p.store.Changed()

		anyWoken, more, err := p.poll(ctx)
		switch {
		case err != nil:
			// Each stream finds out for itself whether the database fails, and if so tells its reader.
			p.wakeAll()
			sleep.For(ctx, retryInterval)
		case more:
			continue
		case anyWoken:
			pause(ctx, minPollInterval, changed)
		default:
			pause(ctx, max(minPollInterval, idlePolls.Reserve().Delay()), changed)
		}
	}
}

// poll looks at the next transitions, and reports to each watcher.
func (p *eventPoller) poll(ctx context.Context) (anyWoken, more bool, err error) {
	ctx, cancel := pollContext(ctx)
	defer cancel()

	activity, err := p.store.ActivitySince(ctx, p.next)
	if err != nil || activity.Next == p.next {
		return false, false, err
	}
	if activity.Next < p.next {
		// The database has lost its latest commits, in a failover. Go on from its new end.
		p.next = activity.Next
		p.wakeAll()
		return true, false, nil
	}

	// The watchers are listed only now. One that comes later finds this activity in its own first read.
	index := p.currentIndex()
	matches, err := index.match(ctx, p.store, activity.Containers)
	if err != nil {
		return false, false, err
	}
	for _, watcher := range index.all {
		if !matches[watcher] {
			watcher.reportNoMatch(activity.Next)
			continue
		}
		isNew := watcher.reportMatch()
		anyWoken = anyWoken || isNew
	}
	p.next = activity.Next
	return anyWoken, activity.More, nil
}

func (p *eventPoller) currentIndex() *filterIndex {
	version := p.watchers.currentVersion()
	if version != p.indexVersion {
		p.index = newFilterIndex(p.watchers.all())
		p.indexVersion = version
	}
	return p.index
}

func (p *eventPoller) wakeAll() {
	for _, watcher := range p.watchers.all() {
		watcher.reportMatch()
	}
}

package watch

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

// A poll looks up every container that is watched. So the more watchers there are, the further
// apart the polls are, and they take the same small share of a CPU for ten as for a thousand.
const (
	pollIntervalPerWatcher = 500 * time.Microsecond
	maxOutputPollInterval  = time.Second
)

// Output wakes the streams that follow containers' output. It is safe for concurrent use.
type Output struct {
	store    *store.Store
	watchers watcherSet[*OutputWatcher]
}

// NewOutput returns an Output for a store. It does nothing until it has a watcher.
func NewOutput(db *store.Store) *Output { return &Output{store: db} }

// An OutputWatcher tells one stream when its container has new output or a new state.
type OutputWatcher struct {
	output    *Output
	container container.ID
	woken     chan struct{}
}

// Watch returns a watcher, which the caller must close.
func (o *Output) Watch(id container.ID) *OutputWatcher {
	watcher := &OutputWatcher{output: o, container: id, woken: make(chan struct{}, 1)}
	o.watchers.add(watcher, o.run)
	return watcher
}

// Close stops watching.
func (w *OutputWatcher) Close() { w.output.watchers.remove(w) }

// Woken returns a channel that receives when the stream should read again.
func (w *OutputWatcher) Woken() <-chan struct{} { return w.woken }

// progressByWatcher is what a poll found for each watcher.
type progressByWatcher map[*OutputWatcher]store.OutputProgress

func (o *Output) run(ctx context.Context) {
	var previous progressByWatcher
	for ctx.Err() == nil {
		// Subscribe before reading, or a change between the read and the wait would be missed.
		changed := o.store.Changed()

		watchers := o.watchers.all()
		current, err := o.poll(ctx, watchers)
		for _, watcher := range watchers {
			// After a failure, each stream finds out for itself whether the database fails.
			before, known := previous[watcher]
			if err != nil || !known || before != current[watcher] {
				wake(watcher.woken)
			}
		}
		previous = current

		if err != nil {
			sleep.For(ctx, retryInterval)
			continue
		}
		interval := time.Duration(len(watchers)) * pollIntervalPerWatcher
		interval = min(max(interval, minPollInterval), maxOutputPollInterval)
		pause(ctx, interval, changed)
	}
}

func (o *Output) poll(ctx context.Context, watchers []*OutputWatcher) (progressByWatcher, error) {
	ctx, cancel := pollContext(ctx)
	defer cancel()

	ids := make([]container.ID, len(watchers))
	for i, watcher := range watchers {
		ids[i] = watcher.container
	}
	byContainer, err := o.store.OutputProgress(ctx, ids)
	if err != nil {
		return nil, err
	}
	progress := make(progressByWatcher, len(watchers))
	for _, watcher := range watchers {
		progress[watcher] = byContainer[watcher.container]
	}
	return progress, nil
}

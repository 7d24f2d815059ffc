// Package eventlog writes the files that requests name as their event_log.
//
// The loop never waits for these files. Its commits only record, for each log, a
// backlog: the range of stored events that the log does not have yet. This package
// polls for backlogs, appends their events to the files, and then tells the loop
// how far it got. Each log is written by a goroutine of its own, so a file system
// that is slow, hung or gone delays only the logs that are on it.
package eventlog

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
)

const (
	// minPollInterval lets the events of several commits share one write.
	minPollInterval = 50 * time.Millisecond
	// retryInterval is how soon a log is tried again after a problem. It is also
	// how often backlogs are polled when nothing is being committed.
	retryInterval = time.Second

	// A log gets a warning when one write has taken warnSlowAfter, or it has been queued for warnQueuedAfter.
	warnSlowAfter   = 2 * time.Second
	warnQueuedAfter = time.Minute

	// idleTimeout is how long a log is remembered, and its pipe kept open, after its last write.
	idleTimeout = time.Minute

	// A writer that is stuck holds its events, and perhaps a pipe.
	// maxWritersPerSource keeps one source from using all the writers.
	maxWriters          = 5000
	maxWritersPerSource = 1000
)

// A Writer keeps every event log up to date.
type Writer struct {
	Store   *store.Store
	Storage *storage.Access
	// Ask gives an event to the loop, and waits until it is committed.
	Ask func(context.Context, model.Event) (model.Answer, error)
	Log *slog.Logger

	// readMu makes all the logs together use only one database connection.
	readMu sync.Mutex

	mu              sync.Mutex
	targets         map[model.EventLog]*target
	writers         int // the goroutines that are writing a log
	writersBySource map[source]int
}

// A source is one owner's use of one entry of storage.allow, on one file system.
type source struct{ owner, root, fileSystem string }

// A target is the state of one event log.
type target struct {
	// While busy is true, only the target's goroutine may use the sink.
	sink   sink
	source source

	// Writer.mu guards the rest.

	busy        bool        // a goroutine is writing the log
	idleSince   time.Time   // when the last such goroutine finished
	writeBegan  time.Time   // when the current file operation began; zero if there is none
	queuedSince time.Time   // since when it has waited for a free writer; zero if it is not waiting
	warning     api.Warning // zero if there is no problem
}

func (t *target) hasWarning() bool { return t.warning.Code != "" }

// Run writes logs until ctx ends. It does not wait for a write that hangs.
func (w *Writer) Run(ctx context.Context) {
	w.mu.Lock()
	w.targets = map[model.EventLog]*target{}
	w.writersBySource = map[source]int{}
	w.mu.Unlock()

	for ctx.Err() == nil {
		// Take the channel before reading, so that no commit in between is missed.
		changed := w.Store.Changed()
		w.poll(ctx)
		time.Sleep(minPollInterval)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(retryInterval):
		}
	}
}

// poll starts a goroutine for each log that is behind, and checks on the others.
func (w *Writer) poll(ctx context.Context) {
	polledAt := time.Now()
	backlogs, err := w.Store.Backlogs(ctx)
	if err != nil {
		return // the loop reports a failing database
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, backlog := range backlogs {
		w.startWriter(ctx, backlog, polledAt)
	}
	for _, t := range w.targets {
		w.checkTarget(t)
	}
}

// startWriter starts a goroutine for a backlog, if one may start now. The caller holds w.mu.
func (w *Writer) startWriter(ctx context.Context, backlog store.Backlog, polledAt time.Time) {
	t := w.targetFor(backlog.EventLog)

	// If a goroutine finished after the poll began, it may have written this very backlog.
	backlogIsStale := t.idleSince.After(polledAt)
	backingOff := t.hasWarning() && time.Since(t.idleSince) < retryInterval
	if t.busy || backlogIsStale || backingOff {
		return
	}
	if w.writers >= maxWriters || w.writersBySource[t.source] >= maxWritersPerSource {
		t.queuedSince = cmp.Or(t.queuedSince, polledAt)
		return
	}

	t.busy = true
	t.queuedSince = time.Time{}
	w.writers++
	w.writersBySource[t.source]++
	go func() {
		err := w.catchUp(ctx, t, backlog)
		w.finishWriter(t, err)
	}()
}

// targetFor returns the state of a log, which it creates if need be. The caller holds w.mu.
func (w *Writer) targetFor(log model.EventLog) *target {
	if t, ok := w.targets[log]; ok {
		return t
	}
	location, _ := w.Storage.Locate(log.Owner, log.Path) // if the path is refused, the first write says so
	t := &target{
		sink:   sink{log: log, storage: w.Storage},
		source: source{owner: log.Owner, root: location.Root, fileSystem: location.FileSystem()},
	}
	w.targets[log] = t
	return t
}

// checkTarget warns about a log that is stuck, and forgets one that is idle. The caller holds w.mu.
func (w *Writer) checkTarget(t *target) {
	switch {
	case !t.writeBegan.IsZero() && time.Since(t.writeBegan) > warnSlowAfter:
		w.warn(t, explain.EventLogSlow(t.sink.log, t.writeBegan))
	case !t.queuedSince.IsZero():
		if time.Since(t.queuedSince) > warnQueuedAfter {
			w.warn(t, explain.EventLogQueued(t.sink.log, t.queuedSince))
		}
	case !t.busy && time.Since(t.idleSince) > idleTimeout:
		t.sink.closePipe()
		delete(w.targets, t.sink.log)
	}
}

// warn sets a target's warning. Until the log catches up, a later warning only
// replaces the message, and is not logged. The caller holds w.mu.
func (w *Writer) warn(t *target, warning api.Warning) {
	if t.hasWarning() {
		warning.Since = t.warning.Since
	} else {
		w.Log.Warn("an event log is behind", "path", t.sink.log.Path, "owner", t.sink.log.Owner, "trouble", warning.Message)
	}
	t.warning = warning
}

// catchUp writes a backlog to its log, and returns any error of the file. After
// an error of the database it just stops: the loop reports those, and a later
// poll finds what is left of the backlog.
func (w *Writer) catchUp(ctx context.Context, t *target, backlog store.Backlog) error {
	if err := w.timeWrite(t, func() error { return t.sink.checkWritable(ctx) }); err != nil {
		return err
	}
	for backlog.Next <= backlog.Last {
		events, next, ok := w.readEvents(ctx, backlog)
		if !ok {
			break
		}
		if err := w.timeWrite(t, func() error { return t.sink.append(ctx, events) }); err != nil {
			return err
		}
		if _, err := w.Ask(ctx, model.EventLogWritten{EventLog: backlog.EventLog, Next: next}); err != nil {
			t.sink.inSync = false // the file now has events that the database says it lacks
			break
		}
		backlog.Next = next
	}
	return nil
}

// readEvents returns the first events of a backlog, and where the remainder starts.
func (w *Writer) readEvents(ctx context.Context, backlog store.Backlog) (events []api.Event, next int64, ok bool) {
	w.readMu.Lock()
	defer w.readMu.Unlock()
	events, next, err := w.Store.BacklogEvents(ctx, backlog)
	return events, next, err == nil
}

// timeWrite runs a file operation, and lets [Writer.checkTarget] see how long it has been running.
func (w *Writer) timeWrite(t *target, write func() error) error {
	w.mu.Lock()
	t.writeBegan = time.Now()
	w.mu.Unlock()

	err := write()

	w.mu.Lock()
	t.writeBegan = time.Time{}
	w.mu.Unlock()
	return err
}

// finishWriter records how a target's goroutine ended.
func (w *Writer) finishWriter(t *target, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t.busy = false
	t.idleSince = time.Now()
	w.writers--
	w.writersBySource[t.source]--

	switch {
	case err != nil:
		w.warn(t, explain.EventLogFailing(t.sink.log, err, t.idleSince))
	case t.hasWarning():
		t.warning = api.Warning{}
		w.Log.Info("an event log has caught up", "path", t.sink.log.Path, "owner", t.sink.log.Owner)
	}
}

// Warnings returns a warning for each log that has a problem, the oldest first.
func (w *Writer) Warnings() []api.Warning {
	w.mu.Lock()
	defer w.mu.Unlock()
	var warnings []api.Warning
	for _, t := range w.targets {
		if t.hasWarning() {
			warnings = append(warnings, t.warning)
		}
	}
	slices.SortFunc(warnings, func(a, b api.Warning) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Message, b.Message))
	})
	return warnings
}

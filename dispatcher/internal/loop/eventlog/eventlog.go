// Package eventlog writes the files that requests name as their event_log.
//
// It works behind the loop. SQL says which targets are behind, and from where;
// each has a goroutine of its own, so one that is slow, hung or gone delays only itself.
package eventlog

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
)

const (
	// lookPause lets events gather into fewer writes.
	lookPause = 50 * time.Millisecond
	// idleLook is how often to look when nothing is committed, which is also when a failed target is tried again.
	idleLook = time.Second
	// slowAfter is how long a write may take before it is reported.
	slowAfter = 2 * time.Second
	// linger is how long a target is remembered, and a pipe kept open, after its last event.
	linger = time.Minute
	// These bound the threads that hung file systems can hold: in all, and for one source.
	mostWriting          = 5000
	mostWritingPerSource = 1000
)

// A Writer keeps every target up to date.
type Writer struct {
	Store   *store.Store
	Storage *storage.Access
	Ask     func(context.Context, model.Event) (model.Answer, error) // the loop's
	Log     *slog.Logger

	reading sync.Mutex // however many logs there are, they take one of the database's connections

	mu       sync.Mutex
	targets  map[model.EventLog]*target
	writing  int
	bySource map[source]int // of writing
}

// A source is one owner's use of one entry of storage.allow.
type source struct{ owner, root string }

// A target is one file. Writer.mu guards its fields, but for sink, which is its goroutine's while busy.
type target struct {
	sink
	source  source
	busy    bool
	freed   time.Time // when it last ceased to be
	began   time.Time // the write under way, if one is
	passed  time.Time // since when it has been passed over, if it is
	trouble api.Warning
}

// Run writes until ctx ends. It does not wait for a write that hangs.
func (w *Writer) Run(ctx context.Context) {
	w.mu.Lock()
	w.targets, w.bySource = map[model.EventLog]*target{}, map[source]int{}
	w.mu.Unlock()
	for ctx.Err() == nil {
		changed, asked := w.Store.Changed(), time.Now()
		if backlogs, err := w.Store.Backlogs(ctx); err == nil { // the loop reports a database that fails
			w.start(ctx, backlogs, asked)
		}
		time.Sleep(lookPause)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(idleLook):
		}
	}
}

func (w *Writer) start(ctx context.Context, backlogs []store.Backlog, asked time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range backlogs {
		t := w.targets[b.EventLog]
		if t == nil {
			location, _ := w.Storage.Locate(b.Owner, b.Path) // the sink reports a refusal
			t = &target{sink: sink{storage: w.Storage, EventLog: b.EventLog}, source: source{b.Owner, location.Root}}
			w.targets[b.EventLog] = t
		}
		// A backlog that was read while the target was busy may be one that it has since written.
		resting := t.freed.After(asked) || t.trouble.Code != "" && time.Since(t.freed) < idleLook
		switch {
		case t.busy || resting:
		case w.writing < mostWriting && w.bySource[t.source] < mostWritingPerSource:
			t.busy, t.passed = true, time.Time{}
			w.writing++
			w.bySource[t.source]++
			go w.catchUp(ctx, t, b)
		default:
			t.passed = cmp.Or(t.passed, asked)
		}
	}
	for key, t := range w.targets {
		switch {
		case !t.began.IsZero() && time.Since(t.began) > slowAfter:
			w.report(t, "is slow or hung", t.began)
		case !t.passed.IsZero():
			if time.Since(t.passed) > linger {
				w.report(t, "waits its turn behind other logs", t.passed)
			}
		case !t.busy && time.Since(t.freed) > linger:
			t.close()
			delete(w.targets, key)
		}
	}
}

// report notes a target's trouble, and logs the first of a spell. The caller holds w.mu.
func (w *Writer) report(t *target, trouble string, since time.Time) {
	if t.trouble.Code == "" {
		w.Log.Warn("an event log is behind", "path", t.Path, "owner", t.Owner, "trouble", trouble)
	}
	t.trouble = api.Warning{Code: "event_log", Owner: t.Owner, Since: cmp.Or(t.trouble.Since, since.UTC()),
		Message: "the event log " + t.Path + " " + trouble + "; it will catch up, and nothing else waits for it"}
}

func (w *Writer) catchUp(ctx context.Context, t *target, b store.Backlog) {
	writeErr := w.watch(t, t.reach)
	for writeErr == nil && b.Next <= b.Last {
		w.reading.Lock()
		events, next, err := w.Store.Unlogged(ctx, b)
		w.reading.Unlock()
		if err != nil {
			break
		}
		if writeErr = w.watch(t, func() error { return t.append(events) }); writeErr != nil {
			break
		}
		if _, err := w.Ask(ctx, model.EventLogWritten{EventLog: b.EventLog, Next: next}); err != nil {
			t.sure = false
			break
		}
		b.Next = next
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	t.busy, t.freed = false, time.Now()
	w.bySource[t.source]--
	if w.writing--; writeErr != nil {
		w.report(t, "cannot be written ("+writeErr.Error()+")", t.freed)
	} else if t.trouble.Code != "" {
		t.trouble = api.Warning{}
		w.Log.Info("an event log has caught up", "path", t.Path, "owner", t.Owner)
	}
}

// watch does something to a target, which is reported if that takes long.
func (w *Writer) watch(t *target, do func() error) error {
	mark := func(began time.Time) {
		w.mu.Lock()
		defer w.mu.Unlock()
		t.began = began
	}
	mark(time.Now())
	defer mark(time.Time{})
	return do()
}

// Warnings returns the targets that are in trouble, the longest first.
func (w *Writer) Warnings() (warnings []api.Warning) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.targets {
		if t.trouble.Code != "" {
			warnings = append(warnings, t.trouble)
		}
	}
	slices.SortFunc(warnings, func(a, b api.Warning) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Message, b.Message)) })
	return warnings
}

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

	"github.com/berth-dispatch/berth/dispatcher/internal/queue"
	"github.com/berth-dispatch/berth/dispatcher/internal/step"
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
	// mostWriting bounds the threads that hung file systems can hold.
	mostWriting = 2000
)

// A Writer keeps every target up to date.
type Writer struct {
	Store   *queue.Store
	Storage *storage.Access
	Ask     func(context.Context, step.Event) (step.Answer, error) // the loop's
	Log     *slog.Logger

	mu      sync.Mutex
	targets map[step.Target]*target
	writing int
}

// A target is one file. Writer.mu guards its fields, but for sink, which is its goroutine's while busy.
type target struct {
	sink
	busy    bool
	freed   time.Time // when it last ceased to be
	began   time.Time // the write under way, if one is
	trouble api.Warning
}

// Run writes until ctx ends. It does not wait for a write that hangs.
func (w *Writer) Run(ctx context.Context) {
	w.mu.Lock()
	w.targets = map[step.Target]*target{}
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

func (w *Writer) start(ctx context.Context, backlogs []queue.Backlog, asked time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range backlogs {
		t := w.targets[b.Target]
		if t == nil {
			t = &target{sink: sink{storage: w.Storage, Target: b.Target}}
			w.targets[b.Target] = t
		}
		// A backlog that was read while the target was busy may be one that it has since written.
		resting := t.freed.After(asked) || t.trouble.Code != "" && time.Since(t.freed) < idleLook
		if !t.busy && !resting && w.writing < mostWriting {
			t.busy = true
			w.writing++
			go w.catchUp(ctx, t, b)
		}
	}
	for key, t := range w.targets {
		switch {
		case !t.began.IsZero() && time.Since(t.began) > slowAfter:
			w.report(t, "is slow or hung", t.began)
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

func (w *Writer) catchUp(ctx context.Context, t *target, b queue.Backlog) {
	var writeErr error
	for from := (queue.Cursor{Transition: b.Next}); from.Transition <= b.Last; {
		events, next, _, err := w.Store.Events(ctx, from, queue.EventFilter{Filter: api.Filter{Owner: b.Owner}, Log: b.Path})
		if err != nil || next == from {
			break
		}
		if writeErr = w.write(t, events); writeErr != nil {
			break
		}
		if _, err := w.Ask(ctx, step.Logged{Target: b.Target, Next: next.Transition}); err != nil {
			t.sure = false
			break
		}
		from = next
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	t.busy, t.freed = false, time.Now()
	if w.writing--; writeErr != nil {
		w.report(t, "cannot be written ("+writeErr.Error()+")", t.freed)
	} else if t.trouble.Code != "" {
		t.trouble = api.Warning{}
		w.Log.Info("an event log has caught up", "path", t.Path, "owner", t.Owner)
	}
}

func (w *Writer) write(t *target, events []api.Event) error {
	mark := func(began time.Time) {
		w.mu.Lock()
		defer w.mu.Unlock()
		t.began = began
	}
	mark(time.Now())
	defer mark(time.Time{})
	return t.append(events)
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

// Package loop is the shell around the pure step: it gathers events,
// commits what the step changes, and only then answers callers and sends effects.
//
// All events that arrive during one commit share the next one.
package loop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

// ErrUnavailable means that an event could not be committed. It may be sent again.
var ErrUnavailable = errors.New("the dispatcher cannot store anything just now")

// ErrStopped is an [ErrUnavailable] of an event that the loop never took, and so had no effect.
var ErrStopped = fmt.Errorf("%w: its loop has stopped", ErrUnavailable)

const (
	// pulse is how often the loop looks up when nothing happens. A far longer
	// gap shows that the process was not running.
	pulse     = time.Second
	longPause = 3 * pulse
	// proofOfLife is how often the loop commits while work waits, whether or
	// not anything changes, so that history knows when it was running.
	proofOfLife = 5 * time.Second

	storeTimeout = 2 * time.Minute
	reloadPause  = 250 * time.Millisecond
)

// A Store is where the loop keeps the truth. See [store.Store].
type Store interface {
	Load(ctx context.Context) (model.Stored, error)
	Commit(ctx context.Context, changes *model.Changes) error
	Commits() int64
}

// Agents is the connections of the agents. Neither method may block.
type Agents interface {
	Send(order model.Order)
	HangUpAll()
}

// Parts is what a [Loop] is made of.
type Parts struct {
	Core     *core.Core
	Store    Store
	Driver   cloud.Driver
	Surveyor cloud.Surveyor // if the core's catalog is provisional
	// Check makes a check of files and gates, and posts its result.
	Check func(ctx context.Context, check model.DependencyCheck, post func(model.Event))
	// Tell, if set, hears when a stall begins and ends. It must not block.
	Tell func(stall model.Stall, stalled bool)
	// Observers see each turn, and must not block.
	Observers   []func(Turn)
	CallTimeout time.Duration
	Log         *slog.Logger
}

// A Loop owns a [core.Core].
type Loop struct {
	Parts
	agents     Agents
	calls      sync.WaitGroup // those to the cloud
	summary    atomic.Pointer[model.Summary]
	inspection atomic.Pointer[model.Inspection]
	available  atomic.Bool

	mu      sync.Mutex
	inbox   []envelope
	refusal error         // why no event is let in, if none is
	arrived chan struct{} // holds a signal while inbox may not be empty

	crowd                                crowd
	wake, stepped, committed, inspected  time.Time
	passCost, commitCost, inspectionCost time.Duration // the last of each
}

// An envelope is an event, and where its answer goes if anybody waits for it.
type envelope struct {
	event  model.Event
	answer chan model.Answer
}

func (e envelope) reply(answer model.Answer) {
	if e.answer != nil {
		e.answer <- answer
	}
}

// New loads the stored state, and makes the first step.
func New(ctx context.Context, parts Parts) (*Loop, error) {
	l := &Loop{Parts: parts, arrived: make(chan struct{}, 1)}
	if err := l.load(ctx); err != nil {
		return nil, err
	}
	out := l.step(nil)
	if err := l.commit(ctx, &out); err != nil {
		return nil, err
	}
	l.deliver(ctx, nil, &out)
	return l, nil
}

// now has no monotonic reading, so that times in memory and in SQL compare alike.
func now() time.Time { return time.Now().Round(0).UTC() }

// Summary returns queue against nodes as of the last commit. It never waits.
func (l *Loop) Summary() *model.Summary { return l.summary.Load() }

// Available reports whether the loop has its database.
func (l *Loop) Available() bool { return l.available.Load() }

// Post hands an event to the loop. If it cannot be committed it is dropped, and
// every agent is made to connect and report again.
func (l *Loop) Post(event model.Event) { l.enqueue(envelope{event: event}) }

// Ask hands an event to the loop, and returns its answer once it is committed.
// If ctx ends first, the event may still take effect.
func (l *Loop) Ask(ctx context.Context, event model.Event) (model.Answer, error) {
	e := envelope{event: event, answer: make(chan model.Answer, 1)}
	l.enqueue(e)
	select {
	case answer := <-e.answer:
		return answer, answer.Err
	case <-ctx.Done():
		return model.Answer{}, errors.Join(ErrUnavailable, ctx.Err())
	}
}

func (l *Loop) enqueue(e envelope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal != nil {
		e.reply(model.Answer{Err: l.refusal})
		return
	}
	l.inbox = append(l.inbox, e)
	select {
	case l.arrived <- struct{}{}:
	default:
	}
}

// drain takes what has arrived, and says with what later events are refused, or nil.
func (l *Loop) drain(refusal error) []envelope {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch := l.inbox
	l.inbox, l.refusal = nil, refusal
	return batch
}

func refuse(batch []envelope, cause error) {
	for _, e := range batch {
		e.reply(model.Answer{Err: errors.Join(ErrUnavailable, cause)})
	}
}

// Run steps until ctx ends, or until another dispatcher takes over the database.
func (l *Loop) Run(ctx context.Context, agents Agents) error {
	l.agents = agents
	defer l.calls.Wait()
	defer func() { refuse(l.drain(ErrStopped), ErrStopped) }()
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return l.lastWord(ctx)
		case <-l.arrived:
			l.gather(ctx)
		case <-timer.C:
		}
		if err := l.turn(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if l.wake.IsZero() {
			timer.Reset(pulse)
		} else {
			timer.Reset(min(pulse, time.Until(l.wake)))
		}
	}
}

func (l *Loop) turn(ctx context.Context) error {
	batch, began := l.drain(nil), now()
	if began.Sub(l.stepped) > longPause {
		batch = append([]envelope{{event: model.Resumed{}}}, batch...)
	}
	l.stepped = began
	due := !l.wake.IsZero() && !began.Before(l.wake)
	if len(batch) == 0 && !due && !l.owesProof(began) {
		l.publish(Turn{})
		return nil
	}
	return l.process(ctx, batch)
}

func (l *Loop) step(events []model.Event) model.Output {
	began := time.Now()
	out := l.Core.Step(now(), events)
	l.passCost, l.commitCost = time.Since(began), 0
	return out
}

// process commits a batch. If that fails it reloads, and tries the events one
// by one, so that a bad one fails alone. It returns only errors that end the loop.
func (l *Loop) process(ctx context.Context, batch []envelope) error {
	events := make([]model.Event, len(batch))
	for i, e := range batch {
		events[i] = e.event
	}
	commits := l.Store.Commits()
	out := l.step(events)
	err := l.commit(ctx, &out)
	if err == nil {
		l.deliver(ctx, batch, &out)
		return nil
	}
	l.Log.Error("a commit failed; reloading", "events", len(batch), "error", err)
	l.agents.HangUpAll()
	if err := l.load(ctx); err != nil {
		refuse(batch, err)
		return l.awaitStore(ctx, err)
	}
	switch {
	case l.Store.Commits() > commits: // only the database's reply was lost
		out.Effects = model.Effects{} // the reloaded core makes them again
		l.deliver(ctx, batch, &out)
	case len(batch) <= 1:
		refuse(batch, err)
	default:
		return l.processSingly(ctx, batch)
	}
	l.wake = now().Add(reloadPause)
	return nil
}

func (l *Loop) processSingly(ctx context.Context, batch []envelope) error {
	for i := range batch {
		if err := l.process(ctx, batch[i:i+1]); err != nil {
			refuse(batch[i+1:], err)
			return err
		}
	}
	return nil
}

// awaitStore refuses every event until the state can be loaded again.
func (l *Loop) awaitStore(ctx context.Context, err error) error {
	l.Log.Error("the database is unavailable; containers run on, and requests are refused", "error", err)
	l.available.Store(false)
	refuse(l.drain(errors.Join(ErrUnavailable, err)), err)
	for err != nil {
		if errors.Is(err, store.ErrDeposed) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(reloadPause):
		}
		err = l.load(ctx)
	}
	l.Log.Info("the database is available again")
	l.drain(nil)
	l.wake = now()
	return nil
}

func (l *Loop) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stored, err := l.Store.Load(ctx)
	if err == nil {
		l.stepped = now()
		l.Core.Load(l.stepped, stored)
		l.available.Store(true)
	}
	return err
}

// commit finishes even if the loop is being stopped.
func (l *Loop) commit(ctx context.Context, out *model.Output) error {
	if out.Changes.Empty() && !l.owesProof(out.Changes.At) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	l.committed = out.Changes.At
	defer func(began time.Time) { l.commitCost = time.Since(began) }(time.Now())
	return l.Store.Commit(ctx, &out.Changes)
}

func (l *Loop) owesProof(at time.Time) bool {
	s := l.Summary()
	return s != nil && len(s.Reasons) > 0 && at.Sub(l.committed) >= proofOfLife
}

// lastWord records when the loop stopped.
func (l *Loop) lastWord(ctx context.Context) error {
	if !l.Available() {
		return nil
	}
	l.committed = time.Time{}
	return l.commit(ctx, &model.Output{Changes: model.Changes{At: l.Core.Now(now())}})
}

package loop

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// ErrUnavailable means that the loop could not confirm that an event was
// committed. The caller may send the event again.
var ErrUnavailable = errors.New("the dispatcher cannot store anything right now")

// ErrStopped is an [ErrUnavailable] for an event that reached a loop that had
// stopped. The event certainly had no effect, so it can be given to the next loop.
var ErrStopped = fmt.Errorf("%w: its loop has stopped", ErrUnavailable)

// Post gives an event to the loop, and does not wait. If the event cannot be
// committed, it is dropped. Every agent is then made to reconnect, and repeats
// its reports.
func (l *Loop) Post(event model.Event) { l.inbox.put(envelope{event: event}) }

// Ask gives an event to the loop, and returns the core's answer once the step
// is committed. If ctx ends first, the event may still take effect.
func (l *Loop) Ask(ctx context.Context, event model.Event) (model.Answer, error) {
	if l.isOverdue() {
		return model.Answer{}, errors.Join(ErrUnavailable, errOverdue)
	}
	// The buffer lets the loop reply without blocking, even if the caller has gone.
	e := envelope{event: event, answer: make(chan model.Answer, 1)}
	l.inbox.put(e)
	select {
	case answer := <-e.answer:
		return answer, answer.Err
	case <-ctx.Done():
		return model.Answer{}, errors.Join(ErrUnavailable, ctx.Err())
	}
}

// An envelope is an event, with the channel for its answer.
type envelope struct {
	event  model.Event
	answer chan model.Answer // nil if nobody waits for the answer
}

func (e envelope) reply(answer model.Answer) {
	if e.answer != nil {
		e.answer <- answer
	}
}

// refuse answers every caller in a batch with [ErrUnavailable].
func refuse(batch []envelope, cause error) {
	for _, e := range batch {
		e.reply(model.Answer{Err: errors.Join(ErrUnavailable, cause)})
	}
}

// countCallers returns how many of the events have a caller that waits for the answer.
func countCallers(batch []envelope) int {
	callers := 0
	for _, e := range batch {
		if e.answer != nil {
			callers++
		}
	}
	return callers
}

// An inbox holds the events for the next step. It is a slice rather than a
// channel so that senders never block, and the loop can take everything at once.
type inbox struct {
	// arrived holds a signal whenever there may be events to take.
	arrived chan struct{}

	mu        sync.Mutex
	envelopes []envelope
	refusal   error // the answer to every new event while the inbox is closed; nil while it is open
}

func newInbox() *inbox {
	return &inbox{arrived: make(chan struct{}, 1)}
}

func (in *inbox) put(e envelope) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.refusal != nil {
		e.reply(model.Answer{Err: in.refusal})
		return
	}
	in.envelopes = append(in.envelopes, e)
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

// take empties the inbox, and returns what was in it.
func (in *inbox) take() []envelope {
	in.mu.Lock()
	defer in.mu.Unlock()
	batch := in.envelopes
	in.envelopes = nil
	return batch
}

// close makes the inbox answer all later events with an error. It returns the
// events that were already in it, which the caller must answer.
func (in *inbox) close(refusal error) []envelope {
	in.mu.Lock()
	in.refusal = refusal
	in.mu.Unlock()
	return in.take()
}

func (in *inbox) reopen() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusal = nil
}

// callers returns how many callers are waiting in the inbox.
func (in *inbox) callers() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return countCallers(in.envelopes)
}

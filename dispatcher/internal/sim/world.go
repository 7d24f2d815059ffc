// Package sim runs the real step and the real queue on virtual time, against
// the fake cloud and simulated agents. The same options and calls give the same history.
package sim

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// messageTime is how long a message takes between the dispatcher and an agent.
const messageTime = time.Millisecond

// reloadPause is from a failed commit to the next step.
const reloadPause = 250 * time.Millisecond

// ErrCommit is the answer to an event whose commit failed.
var ErrCommit = errors.New("the commit failed")

// Options describe a [World].
type Options struct {
	Config    *config.Config
	Store     *store.Store     // if nil, nothing is stored: then no dispatcher may restart, and no commit may fail
	Cloud     fake.Options     // the world sets its clock
	Surveyor  cloud.Surveyor   // if set, it gives the offerings, and not the settings
	Offerings []cloud.Offering // if set, these are on offer, and not the settings' types
	Pool      []Standing       // the nodes that are up when the world begins
	Seed      uint64
	CallTime  time.Duration // from a cloud call to its reply

	// BootTime says how long after its launch a machine's agent first speaks.
	BootTime func(fake.Machine) time.Duration
	// Broken, if set, says which machines fail to start every container.
	Broken func(fake.Machine) bool
	// Lateness, if set, says how much longer than CallTime each reply of the cloud takes.
	Lateness func() time.Duration
	// FailCommit, if set, says whether a commit fails, and if so whether it takes effect all the same.
	FailCommit func() (fails, stored bool)
	// Check, if set, answers the checks of files and gates.
	Check func(model.DependencyCheck) model.DependenciesChecked
	// AfterStep, if set, sees each step once it is committed. An error stops the world.
	AfterStep func(*model.Output) error
}

// A World is a cluster on virtual time. A container's command is "sleep SECONDS".
type World struct {
	Cloud *fake.Cloud
	Runs  []*Run // in order of start

	ctx     context.Context
	options Options
	now     time.Time
	store   simStore
	agenda  agenda
	err     error

	core    *core.Core // nil while no dispatcher runs
	term    uint64
	inbox   []delivery
	wake    time.Time
	summary model.Summary

	agents      []*agent
	agentOf     map[string]*agent // by machine
	runsOf      map[container.ID][]*Run
	sessions    map[int64]*agent
	lastSession int64
}

type delivery struct {
	event    model.Event
	answered func(model.Answer)
}

// Epoch returns the time at which every world begins.
func Epoch() time.Time { return time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC) }

// New returns a world whose dispatcher has just started.
func New(ctx context.Context, options Options) *World {
	w := &World{ctx: ctx, options: options, now: Epoch(),
		store: newMemory(), sessions: map[int64]*agent{}, agentOf: map[string]*agent{}, runsOf: map[container.ID][]*Run{}}
	if options.Store != nil {
		w.store = options.Store
	}
	options.Cloud.Now = w.Now
	w.Cloud = fake.New(options.Cloud)
	w.Start()
	return w
}

// Now returns the virtual time.
func (w *World) Now() time.Time { return w.now }

// Err returns the first broken promise or failure of the store. Time stands still after one.
func (w *World) Err() error { return w.err }

// Summary returns queue against nodes, as of the last step.
func (w *World) Summary() model.Summary { return w.summary }

// Inspect returns what operators are shown of the live state.
func (w *World) Inspect() *model.Inspection { return w.core.Inspect(w.now) }

func (w *World) fail(err error) { w.err = cmp.Or(w.err, err) }

// Start starts a dispatcher, if none is running.
func (w *World) Start() {
	if w.core != nil {
		return
	}
	w.fail(w.store.Lead(w.ctx, w.now))
	stored, err := w.store.Load(w.ctx)
	w.fail(err)
	if w.term == 0 && len(w.options.Pool) > 0 {
		w.standUp(&stored)
	}
	var seed [32]byte
	w.term++
	binary.LittleEndian.PutUint64(seed[:], w.options.Seed)
	binary.LittleEndian.PutUint64(seed[8:], w.term)
	c := w.options.Config
	catalog := cloud.Catalog{Offerings: cloud.Offerings(c.InstanceTypes), Provisional: w.options.Surveyor != nil}
	if w.options.Offerings != nil {
		catalog.Offerings = w.options.Offerings
	}
	w.core = core.New(c, catalog, wire.Join{URL: c.AdvertiseURL}, seed)
	w.core.Load(w.now, stored)
	w.step()
}

// Crash ends the dispatcher without warning. Calls in flight take effect, and their replies are lost.
func (w *World) Crash() {
	w.core, w.inbox, w.wake = nil, nil, time.Time{}
	for _, a := range w.agents {
		a.hangUp()
	}
}

// Do gives the dispatcher an event now, and returns the answer.
func (w *World) Do(event model.Event) model.Answer {
	answer := model.Answer{Err: errors.New("no dispatcher is running")}
	if w.core != nil {
		w.inbox = append(w.inbox, delivery{event, func(a model.Answer) { answer = a }})
		w.step()
	}
	return answer
}

// Submit fills the requests from the defaults, and submits them.
func (w *World) Submit(requests ...container.Request) model.Answer {
	for i := range requests {
		w.options.Config.Fill(&requests[i])
	}
	ancestors, err := w.store.Ancestors(w.ctx, workload.NamedParents(requests))
	w.fail(err)
	return w.Do(model.Submit{Requests: requests, ParentGroups: ancestors})
}

// RunFor lets time pass.
func (w *World) RunFor(d time.Duration) { w.RunUntil(d, func() bool { return false }) }

// RunUntil lets time pass until done, or for the limit, and reports whether done.
func (w *World) RunUntil(limit time.Duration, done func() bool) bool {
	for end := w.now.Add(limit); w.err == nil && !done(); {
		next := w.wake
		if at, ok := w.agenda.next(); ok && (next.IsZero() || at.Before(next)) {
			next = at
		}
		if next.IsZero() || next.After(end) {
			w.now = end
			return false
		}
		w.now = next
		w.agenda.keep(w.now)
		if len(w.inbox) > 0 || !w.wake.IsZero() && !w.wake.After(w.now) {
			w.step()
		}
	}
	return w.err == nil
}

// At calls do when the time comes, or next if it has passed.
func (w *World) At(t time.Time, do func()) { w.after(max(0, t.Sub(w.now)), do) }

func (w *World) after(d time.Duration, do func()) { w.agenda.add(w.now.Add(d), do) }

// post delivers an event after a while, unless the dispatcher that it is for has crashed by then.
func (w *World) post(d time.Duration, event model.Event, answered func(model.Answer)) {
	core := w.core
	w.after(d, func() {
		if core != nil && w.core == core {
			w.inbox = append(w.inbox, delivery{event, answered})
		}
	})
}

func (w *World) step() {
	batch := w.inbox
	events := make([]model.Event, len(batch))
	for i, d := range batch {
		events[i] = d.event
	}
	out := w.core.Step(w.now, events)
	w.inbox, w.wake, w.summary = nil, out.Wake, out.Summary
	if !w.wake.IsZero() && !w.wake.After(w.now) {
		w.fail(errors.New("a step asked to be woken at once, and so would spin"))
	}
	if !out.Changes.Empty() && !w.commit(&out) {
		for i := range out.Answers {
			out.Answers[i] = model.Answer{Err: ErrCommit}
		}
		answer(batch, &out)
		return
	}
	answer(batch, &out)
	w.carryOut(&out.Effects)
	if w.options.AfterStep != nil {
		w.fail(w.options.AfterStep(&out))
	}
}

func answer(batch []delivery, out *model.Output) {
	for i, d := range batch {
		if d.answered != nil {
			d.answered(out.Answers[i])
		}
	}
}

// commit reports whether the step is stored. After a failure it reloads, as the real loop does.
func (w *World) commit(out *model.Output) bool {
	fails, stored := false, true
	if w.options.FailCommit != nil {
		fails, stored = w.options.FailCommit()
	}
	if stored = stored || !fails; stored {
		w.fail(w.store.Commit(w.ctx, &out.Changes))
	}
	if fails {
		state, err := w.store.Load(w.ctx)
		w.fail(err)
		w.core.Load(w.now, state)
		out.Effects, w.wake = model.Effects{}, w.now.Add(reloadPause)
		for _, a := range w.agents {
			a.hangUp()
		}
	}
	return stored
}

func (w *World) carryOut(effects *model.Effects) {
	for _, order := range effects.Orders {
		w.after(messageTime, func() {
			if a := w.sessions[order.Session]; a != nil {
				a.obey(order)
			}
		})
	}
	for _, req := range effects.Launches {
		instances, err := w.Cloud.Launch(w.ctx, req)
		w.post(w.replyTime(err), model.Launched{Request: req, Instances: instances, Err: err}, nil)
	}
	for _, ids := range effects.Terminates {
		err := w.Cloud.Terminate(w.ctx, ids)
		w.post(w.replyTime(err), model.Terminated{IDs: ids, Err: err}, nil)
	}
	for _, req := range effects.Lists {
		page, err := w.Cloud.List(w.ctx, req)
		w.post(w.replyTime(err), model.Listed{Request: req, Page: page, Err: err}, nil)
	}
	for _, check := range effects.Checks {
		w.post(w.options.CallTime, w.options.Check(check), nil)
	}
	if effects.LookUp {
		catalog, err := w.options.Surveyor.LookUp(w.ctx)
		w.post(w.replyTime(err), model.LookedUp{Catalog: catalog, Err: err}, nil)
	}
	if len(effects.Launches)+len(effects.Terminates) > 0 {
		w.followCloud()
	}
}

// replyTime makes a call that fails with context.DeadlineExceeded hang until its deadline.
func (w *World) replyTime(err error) time.Duration {
	if errors.Is(err, context.DeadlineExceeded) {
		return time.Duration(w.options.Config.Cloud.CallTimeout)
	}
	if w.options.Lateness != nil {
		return w.options.CallTime + w.options.Lateness()
	}
	return w.options.CallTime
}

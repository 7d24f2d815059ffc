// Package sim runs a whole cluster on virtual time: the real core and the real
// store, against the fake cloud and simulated agents. It takes the place of
// package loop, the network and the machines.
//
// Everything happens on the caller's goroutine, so hours pass in milliseconds,
// and the same options and calls always give the same history. The tests in
// this directory use that to check berth's behaviour under faults. Package
// replay uses it for "berth simulate".
package sim

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

// Options describe a [World].
type Options struct {
	Config *config.Config
	// Store may be nil, which is faster. Nothing is stored then, so the
	// dispatcher must not restart and no commit may fail.
	Store *store.Store
	// Cloud configures the fake cloud. The world supplies its clock.
	Cloud fake.Options
	// Offerings, if set, replaces the instance types in Config.
	Offerings []cloud.Offering
	// Refresher, if set, supplies the catalogue in the way that a real driver
	// does. Nothing is launched until its first refresh has finished.
	Refresher cloud.CatalogRefresher
	// Advisor, if set, gives stalls and warnings the fixes of a real driver.
	Advisor model.Advisor
	// Pool lists the nodes that are already up when the world begins.
	Pool []InitialNodes
	// Learned is what the first dispatcher knows about runtimes and boot times from the start.
	Learned model.Learned
	// Sizes is what machines of some types report. The others report their advertised
	// size less pool.memory_overhead. If SizesKnown is true, the first dispatcher knows them from the start.
	Sizes      []model.ReportedSize
	SizesKnown bool
	// Seed seeds the core's random source.
	Seed uint64
	// CallTime is how long the cloud takes to reply to a call, and how long a dependency check takes.
	CallTime time.Duration

	// BootTime returns the time from a machine's launch until its agent first connects.
	BootTime func(fake.Machine) time.Duration
	// Broken, if set, is asked before each start of a container. If it returns
	// true, the start fails with a fault of the node.
	Broken func(fake.Machine) bool
	// MemoryNeed, if set, returns the memory that a request's containers need. An attempt that has less runs out of it.
	MemoryNeed func(*container.Request) container.Bytes
	// OldAgent, if set, is asked at each connection whether a machine's agent has no capabilities. By default it has all.
	OldAgent func(fake.Machine) bool
	// LacksFolder, if set, says whether a machine lacks the folder of a mount.
	LacksFolder func(m fake.Machine, path string) bool
	// Pull, if set, is asked for each try to pull an image that a machine does not have yet.
	Pull func(m fake.Machine, image string) PullOutcome
	// ExtraLatency, if set, returns how much longer than CallTime the next reply of the cloud takes.
	ExtraLatency func() time.Duration
	// FailCommit, if set, is asked before each commit whether it fails. A failed
	// commit may be stored anyway, as happens when only the database's reply is lost.
	FailCommit func() (fails, storedAnyway bool)
	// CheckDependencies answers the checks of files and gates. It is needed only if some request has them.
	CheckDependencies func(model.DependencyCheck) model.DependenciesChecked
	// AfterStep, if set, is called after each step that was stored. An error stops the world.
	AfterStep func(*model.Output) error
}

// A World is a cluster on virtual time. The command of every container must be
// "sleep SECONDS", which tells the simulated agent how long it runs.
type World struct {
	Cloud *fake.Cloud
	// Runs lists every start of a container's process, in order.
	Runs []*Run

	ctx     context.Context
	options Options
	now     time.Time
	store   storage
	events  eventQueue
	err     error

	// The dispatcher.
	core    *core.Core // nil while no dispatcher runs
	term    uint64     // how many dispatchers have started
	inbox   []delivery // the events for the next step
	wake    time.Time  // when the core wants a step even without events; zero for never
	summary model.Summary

	// See outage.go.
	stopped       bool
	refusesAgents bool
	unheardSince  time.Time

	// The machines.
	agents          []*agent // in order of launch, because map order would not be repeatable
	agentByMachine  map[string]*agent
	agentBySession  map[int64]*agent
	lastSession     int64
	runsByContainer map[container.ID][]*Run
}

// Epoch returns the time at which every world begins.
func Epoch() time.Time { return time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC) }

// New returns a world whose dispatcher has just started and made its first step.
func New(ctx context.Context, options Options) *World {
	w := &World{
		ctx:             ctx,
		options:         options,
		now:             Epoch(),
		store:           newMemoryStorage(),
		agentByMachine:  map[string]*agent{},
		agentBySession:  map[int64]*agent{},
		runsByContainer: map[container.ID][]*Run{},
	}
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

// Err returns the first thing that went wrong: a broken invariant, a failure of
// the store, or an error from [Options.AfterStep]. Time does not pass after that.
func (w *World) Err() error { return w.err }

// Summary returns the counts of containers and nodes after the last step.
func (w *World) Summary() model.Summary { return w.summary }

// Inspect returns the live state that operators are shown. A dispatcher must be running.
func (w *World) Inspect() *model.Inspection { return w.core.Inspect(w.now) }

// Learned returns what the dispatcher knows about runtimes and boot times. It must be running.
func (w *World) Learned() model.Learned { return w.core.Learned() }

// stopIfError keeps the first error for [World.Err].
func (w *World) stopIfError(err error) {
	if w.err == nil {
		w.err = err
	}
}

// RunFor lets time pass.
func (w *World) RunFor(d time.Duration) { w.RunUntil(d, func() bool { return false }) }

// RunUntil lets time pass until done returns true, and reports whether it did.
// It gives up after limit, or when the world has an error.
func (w *World) RunUntil(limit time.Duration, done func() bool) bool {
	deadline := w.now.Add(limit)
	for w.err == nil && !done() {
		next, ok := w.nextActivity()
		if !ok || next.After(deadline) {
			w.now = deadline
			return false
		}
		w.now = next
		w.events.runDue(w.now)
		if !w.stopped && (len(w.inbox) > 0 || w.wakeIsDue()) {
			w.step()
		}
	}
	return w.err == nil
}

// nextActivity returns when the next event or step is due, or false if nothing is.
func (w *World) nextActivity() (time.Time, bool) {
	next, ok := w.events.nextTime()
	if w.wake.IsZero() || ok && next.Before(w.wake) {
		return next, ok
	}
	return w.wake, true
}

func (w *World) wakeIsDue() bool { return !w.wake.IsZero() && !w.wake.After(w.now) }

// At schedules do for the virtual time t, or for now if t has passed.
func (w *World) At(t time.Time, do func()) { w.after(max(0, t.Sub(w.now)), do) }

func (w *World) after(delay time.Duration, do func()) { w.events.add(w.now.Add(delay), do) }

// Package core is the core of the reconcile loop: a function from the time and
// the events that have arrived, to what must be stored, what must then be done,
// and when to wake.
//
// It reads no clock, starts no goroutine, does no I/O and never depends on map
// order, so the same seed and events give the same result. The server and the
// simulator both drive it.
package core

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// A Core is the live state of a dispatcher. One goroutine owns it.
type Core struct {
	config  *config.Config
	catalog cloud.Catalog
	join    wire.Join     // each launch adds its secret
	random  *rand.ChaCha8 // for secrets, tokens and jitter
	calls   calls
	bars    bars
	survey  survey

	// The rest is rebuilt by Load.
	now      time.Time
	term     int64
	pool     *worker.Pool
	work     work
	sizes    map[string]ReportedSize
	marks    marks
	summary  Summary      // as last stored
	menu     []UsableSize // likewise
	scratch  scratch
	takeOver *takeOver // nil unless one is under way
	output   Output    // of the step under way
}

// New returns a Core that is yet to be loaded. If the catalog is provisional,
// the core asks for look-ups. The seed must be secret.
func New(c *config.Config, catalog cloud.Catalog, join wire.Join, seed [32]byte) *Core {
	random := rand.NewChaCha8(seed)
	jitter, limiter := rand.New(random), cloud.NewLimiter(c.Cloud)
	limiter.Transit, limiter.Jitter = cloud.UsualTransit, jitter.Float64
	return &Core{config: c, catalog: catalog, join: join, random: random, calls: calls{limiter: limiter, starved: map[cloud.Op]hunger{}},
		bars:   bars{random: jitter, booted: map[stock]time.Time{}, suspects: map[stock]bool{}},
		survey: survey{wanted: catalog.Provisional, told: map[string]bool{}}}
}

// InheritFrom has a new core go on from one that had other settings, if any: with its bars, and no more tokens than it left.
func (c *Core) InheritFrom(now time.Time, last *Core) {
	if last != nil {
		c.calls.limiter.Inherit(now, last.calls.limiter)
		c.bars.all = slices.DeleteFunc(last.bars.all, func(b *bar) bool { return b.reason.Code == container.CloudError }) // the settings may have mended those
	}
}

// Load replaces the state with what is stored, keeping only the token buckets,
// the bars and the catalog. No agent is connected afterwards.
func (c *Core) Load(now time.Time, s Stored) {
	c.now, c.term = later(now, s.LastStep), s.Term
	c.pool = worker.NewPool(c.now, c.config, s.Pool)
	c.sizes = map[string]ReportedSize{}
	for _, size := range s.ReportedSizes {
		c.sizes[size.Type] = size
	}
	c.marks, c.scratch = marks{}, scratch{}
	if c.takeOver = nil; s.TakingOver {
		c.takeOver = &takeOver{}
	}
	c.bars.releaseAll()
	c.survey.inFlight, c.survey.due = false, cmp.Or(c.survey.due, c.now) // its reply may have been dropped
	c.output = Output{}
	c.summary, c.menu = s.Summary, s.UsableSizes
	c.loadWork(s)
	c.pool.SetAside(c.now, s.Pool.Damaged)
	c.resumeStalls()
}

// Step takes the events in order, and then makes one pass.
//
// The caller commits Output.Changes, and only then gives the answers and
// carries out the effects. If the commit fails, it must Load before the next Step.
func (c *Core) Step(now time.Time, events []Event) Output {
	c.now = c.Now(now)
	c.output.Answers = make([]Answer, len(events))
	for i, event := range events {
		c.output.Answers[i] = c.apply(event)
		c.heedPool()
		c.settleDependants()
	}
	c.pool.Expire(c.now)
	c.heedPool()
	c.failUnsatisfiable()
	c.settleDependants()
	c.check()
	c.finishTakeOver()

	c.callAheadOfLaunches()
	c.pass()
	c.callAfterLaunches()

	c.wakeAt(c.pool.NextDeadline())
	c.summarize()
	c.work.spells.sweep()
	out := c.output
	out.Changes.At, out.Changes.Changes = c.now, c.pool.Flush()
	out.Changes.OwnerUsage = c.work.shares.flush(c.now)
	clear(c.work.behind)
	c.output = Output{}
	return out
}

// Now returns the time that a step would have if the clock read now. Each step
// has a time of its own, which orders history even if the clock goes back.
func (c *Core) Now(now time.Time) time.Time { return later(now, c.now.Add(time.Nanosecond)) }

func (c *Core) wakeAt(t time.Time) {
	if !t.IsZero() && (c.output.Wake.IsZero() || t.Before(c.output.Wake)) {
		c.output.Wake = t
	}
}

// passed reports whether t has come. If it has not, the core will wake then.
func (c *Core) passed(t time.Time) bool {
	if c.now.Before(t) {
		c.wakeAt(t)
		return false
	}
	return true
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

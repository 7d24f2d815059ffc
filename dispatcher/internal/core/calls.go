package core

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// mostLaunchesInARow is how many launches in a row may go ahead of other calls that are
// due, where they compete for cloud.max_ops_per_second.
const mostLaunchesInARow = 4

// calls decides which cloud call gets the next token.
type calls struct {
	limiter    *cloud.Limiter
	throttled  *cloud.Error // the last reply to a launch, if it was a throttled one
	launchRun  int          // launches since the last call of another kind
	listNext   bool         // a termination went last, so a listing goes before another
	starved    map[cloud.Op]hunger
	unblocking bool // a termination is due that waiting work needs
}

// A hunger is a call that is due, and lacks a token.
type hunger struct {
	since  time.Time
	bucket string
}

// callAheadOfLaunches makes the calls that new launches must not crowd out.
func (c *Core) callAheadOfLaunches() {
	if c.calls.unblocking {
		c.terminate()
	}
	if c.calls.launchRun >= mostLaunchesInARow {
		c.callAfterLaunches()
	}
	repeats, next := c.pool.Repeats(c.now, c.payForLaunch)
	c.output.Effects.Launches = append(c.output.Effects.Launches, repeats...)
	c.wakeAt(next)
}

func (c *Core) callAfterLaunches() {
	if c.calls.listNext {
		c.ask()
	}
	for c.terminate() {
	}
	c.ask()
}

// ask makes the calls that change nothing, the longer overdue first. Before
// there is a catalog nothing can be launched, so look-ups then go first.
func (c *Core) ask() {
	if c.catalog.Provisional || c.lookUpDue().Before(c.pool.ListDue()) {
		c.lookUp()
	}
	c.list()
	c.lookUp()
}

// due reports whether a call that falls due at t can be paid for now. If not,
// the core will wake when it can. The zero time is never.
func (c *Core) due(t time.Time, op cloud.Op) bool {
	if t.IsZero() || !c.passed(t) {
		return false
	}
	if !c.passed(c.calls.limiter.Next(c.now, op)) {
		c.starve(op)
		return false
	}
	return true
}

func (c *Core) starve(op cloud.Op) {
	c.calls.starved[op] = cmp.Or(c.calls.starved[op], hunger{c.now, c.calls.limiter.Slowest(c.now, op)})
}

// pay takes the tokens of one call, if they are there.
func (c *Core) pay(op cloud.Op, instances int) bool {
	if !c.calls.limiter.Take(c.now, op, instances) {
		return false
	}
	h := cmp.Or(c.calls.starved[op], hunger{c.now, string(op)})
	c.output.Measurements.TokenWaits = append(c.output.Measurements.TokenWaits, TokenWait{op, h.bucket, c.now.Sub(h.since)})
	delete(c.calls.starved, op)
	return true
}

// answered notes the result of a call, and returns its error as a cloud's.
func (c *Core) answered(op cloud.Op, instances int, err error) *cloud.Error {
	call := Call{op, instances, cloud.Classify(err)}
	c.calls.limiter.Observe(c.now, op, instances, call.Err)
	c.output.Measurements.Calls = append(c.output.Measurements.Calls, call)
	return call.Err
}

// terminate makes one call for the terminations that are due, if it can.
func (c *Core) terminate() bool {
	due := c.pool.TerminateDue()
	if due.IsZero() {
		delete(c.calls.starved, cloud.OpTerminate)
	}
	if !c.due(due, cloud.OpTerminate) {
		return false
	}
	_, room := c.calls.limiter.Room(c.now, cloud.OpTerminate)
	ids := c.pool.Terminate(c.now, min(room, c.calls.limiter.Batch(cloud.OpTerminate)))
	c.pay(cloud.OpTerminate, len(ids))
	c.calls.launchRun, c.calls.listNext, c.calls.unblocking = 0, true, false
	c.output.Effects.Terminates = append(c.output.Effects.Terminates, ids)
	return true
}

func (c *Core) list() {
	if c.due(c.pool.ListDue(), cloud.OpList) {
		c.pay(cloud.OpList, 0)
		c.calls.launchRun, c.calls.listNext = 0, false
		c.output.Effects.Lists = append(c.output.Effects.Lists, c.pool.List(c.now))
	}
}

func (c *Core) payForLaunch(instances int) bool {
	paid := c.pay(cloud.OpLaunch, instances)
	if paid {
		c.calls.launchRun++
	}
	return paid
}

// budget tells the scheduler what launches it can pay for.
func (c *Core) budget() scheduler.Budget {
	b := scheduler.Budget{Exceeded: c.overBudget, Batch: c.calls.limiter.Batch(cloud.OpLaunch)}
	if most := c.config.Cloud.MaxLaunchBatch; most > 0 {
		b.Batch = min(b.Batch, most)
	}
	b.Calls, b.Instances = c.calls.limiter.Room(c.now, cloud.OpLaunch)
	return b
}

func (c *Core) overBudget(calls, instances int) container.Reason {
	if c.calls.throttled != nil {
		return refusal(cloud.Offering{}, c.calls.throttled)
	}
	setting, rate := c.calls.limiter.Binding(c.now, cloud.OpLaunch, calls, instances)
	return container.Reason{Code: container.RateLimited,
		Message: fmt.Sprintf("its launch waits for a token: %s gives %g a second", setting, rate)}
}

// launch makes a call that the budget has room for.
func (c *Core) launch(planned scheduler.Launch) {
	o, join := planned.Offering, c.join
	join.Secret = c.randomWord()
	c.payForLaunch(planned.Count)
	l := c.pool.Launch(c.now, cloud.LaunchRequest{Token: c.randomWord(), Offering: o, Count: planned.Count, Join: join.Encode()}, join.Secret)
	c.bars.launched(l, time.Duration(c.config.Cloud.CallTimeout+c.config.Pool.BootTimeout))
	c.output.Effects.Launches = append(c.output.Effects.Launches, l.Request)

	reason, purpose := "demand", "for "+plural(planned.Containers, "container")+" that no node has room for"
	if planned.Containers == 0 {
		reason, purpose = "min_idle", fmt.Sprintf("to keep pool.min_idle (%d) idle", c.config.Pool.MinIdle)
	}
	if o.Volume.Size > o.Volume.Least {
		purpose += fmt.Sprintf(", with volumes raised to %s", o.Volume.Size)
	}
	c.decide(Decision{Action: "launch", Reason: reason, Type: o.Type, Count: planned.Count,
		Message: fmt.Sprintf("%d × %s at %.4g an hour each, %s", planned.Count, o, o.Price, purpose)})
}

func (c *Core) randomWord() string {
	var word [16]byte
	_, _ = c.random.Read(word[:]) // it never fails
	return hex.EncodeToString(word[:])
}

func (c *Core) applyLaunched(e Launched) Answer {
	err := c.answered(cloud.OpLaunch, e.Request.Count, e.Err)
	if c.calls.throttled = nil; err != nil && err.Class == cloud.Throttled {
		c.calls.throttled = err
	}
	if o := e.Request.Offering; len(e.Instances) > 0 {
		c.decide(Decision{Action: "launched", Reason: "delivered", Type: o.Type, Count: len(e.Instances), Message: fmt.Sprintf("the cloud gave %d of %d × %s: %s",
			len(e.Instances), e.Request.Count, o, listOf(e.Instances, 3, ", ", func(i cloud.Instance) string { return i.ID }))})
	}
	c.pool.Launched(c.now, e.Request.Tags.Launch, e.Instances, err)
	return Answer{}
}

func (c *Core) applyTerminated(e Terminated) Answer {
	err := c.answered(cloud.OpTerminate, len(e.IDs), e.Err)
	c.pool.Terminated(c.now, e.IDs, err)
	if err != nil {
		c.decide(Decision{Action: "terminate_failed", Reason: string(container.CloudError),
			Message: fmt.Sprintf("ending %s failed, and will be tried again (%v)", plural(len(e.IDs), "instance"), err)})
	}
	return Answer{}
}

func (c *Core) applyListed(e Listed) Answer {
	err := c.answered(cloud.OpList, 0, e.Err)
	c.pool.Listed(c.now, e.Request, e.Page, err)
	if err != nil {
		c.decide(Decision{Action: "list_failed", Reason: string(container.CloudError),
			Message: fmt.Sprintf("listing instances failed, and will be tried again (%v)", err)})
	}
	return Answer{}
}

// endIdle carries out the scheduler's decision to end a node.
func (c *Core) endIdle(end scheduler.End) {
	cause := worker.Cause{Code: "idle", Message: fmt.Sprintf("it was idle for pool.idle_timeout (%s)", c.config.Pool.IdleTimeout)}
	if end.For != "" {
		cause = worker.Cause{Code: string(end.For), Message: "it was idle, and held room that waiting work needs for another type"}
		c.calls.unblocking = true
	}
	c.pool.End(c.now, c.pool.Node(end.Node), cause)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

package capacity

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// maxConsecutiveLaunches is how many launches may go ahead of other calls that are due.
const maxConsecutiveLaunches = 4

// Calls makes the cloud calls of each step, as effects, and handles their replies.
//
// All kinds of call may share one limit, cloud.max_ops_per_second, so their order
// matters. New launches normally go first, because people are waiting for them.
// They never shut the other calls out, and terminations take turns with listings.
type Calls struct {
	step     *step.State
	config   *config.Config
	pool     *worker.Pool
	catalog  *Catalog
	backoffs *Backoffs
	tokens   tokens
	consoles consoles
	failing  failingCalls

	join   wire.Join     // how new nodes reach the dispatcher; each launch adds its own secret
	random *rand.ChaCha8 // for those secrets, and for idempotency tokens

	programs map[container.Arch]string // see [Calls.SetPrograms]

	rateLimit model.RateLimit // the limit that launches last waited for
	// launchBottleneck is the bucket that delays the launches of this pass the most, or "" if that is not known.
	launchBottleneck string

	expensive          []expensiveLaunch
	expensiveCheckedAt time.Time

	launchThrottled     *cloud.Error // the reply to the last launch, if the cloud throttled it
	consecutiveLaunches int
	listBeforeTerminate bool // the last call other than a launch was a termination
	terminationIsUrgent bool // waiting work needs the room that a terminating node holds
}

// NewCalls returns a Calls whose token buckets are full. It needs [Calls.UsePool] before its first step.
func NewCalls(s *step.State, c *config.Config, catalog *Catalog, backoffs *Backoffs, join wire.Join, random *rand.ChaCha8) *Calls {
	limiter := cloud.NewLimiter(c.Cloud)
	limiter.Transit = cloud.UsualTransit
	limiter.Jitter = rand.New(random).Float64
	return &Calls{
		step:     s,
		config:   c,
		catalog:  catalog,
		backoffs: backoffs,
		tokens:   newTokens(s, limiter),
		failing:  newFailingCalls(),
		join:     join,
		random:   random,
	}
}

// UsePool sets the pool, which is a new one after every load.
func (c *Calls) UsePool(pool *worker.Pool) { c.pool = pool }

// InheritFrom empties the buckets as far as they were empty before a reload of the settings.
func (c *Calls) InheritFrom(now time.Time, previous *Calls) {
	c.tokens.limiter.Inherit(now, previous.tokens.limiter)
	c.tokens.waited = previous.tokens.waited
}

// Buckets returns the level of each token bucket.
func (c *Calls) Buckets(now time.Time) []cloud.Level { return c.tokens.limiter.Levels(now) }

// SendUrgent makes the calls that go ahead of new launches. It comes before the scheduling pass.
func (c *Calls) SendUrgent() {
	if c.terminationIsUrgent {
		c.sendTermination()
	}
	if c.consecutiveLaunches >= maxConsecutiveLaunches {
		c.SendRemaining()
	}
	c.repeatUnansweredLaunches()
}

// SendRemaining makes the terminations, listings, lookups and console reads that are due, as far as the tokens go.
func (c *Calls) SendRemaining() {
	if c.listBeforeTerminate {
		c.sendReads()
	}
	for sent := true; sent; {
		sent = c.sendTermination()
	}
	c.sendReads()
	c.sendConsoleReads()
}

// sendReads makes a listing and a lookup, which share a bucket. The one that has
// been due for longer goes first. So does a lookup while the catalogue is
// provisional, since nothing can be launched until then.
func (c *Calls) sendReads() {
	if c.catalog.current.Provisional || c.catalog.refresh.nextLookup().Before(c.pool.ListDue()) {
		c.sendLookup()
	}
	c.sendListing()
	c.sendLookup()
	c.tokens.stopWaitingUnlessDue(cloud.OpList, c.pool.ListDue(), c.catalog.refresh.nextLookup())
}

func (c *Calls) sendListing() {
	if c.payForRead(c.pool.ListDue()) {
		c.step.Out.Effects.Lists = append(c.step.Out.Effects.Lists, c.pool.List(c.step.Now))
	}
}

func (c *Calls) sendLookup() {
	if c.payForRead(c.catalog.refresh.nextLookup()) {
		c.catalog.refresh.inFlight = true
		c.step.Out.Effects.LookUp = true
	}
}

// payForRead takes a token for a listing or a lookup if it is due, and reports whether it did.
func (c *Calls) payForRead(due time.Time) bool {
	if !c.tokens.await(cloud.OpList, due) {
		return false
	}
	c.tokens.take(cloud.OpList, 0)
	c.consecutiveLaunches = 0
	c.listBeforeTerminate = false
	return true
}

// TerminateIdle carries out the scheduler's decision to terminate an idle node.
// The call is made later, together with any others that are due.
func (c *Calls) TerminateIdle(t scheduler.Termination) {
	node := c.pool.Node(t.Node)
	settings := &c.config.Pool
	idleFor := c.step.Now.Sub(node.Since)

	var cause worker.Cause
	switch {
	case t.For != "":
		cause = explain.IdleAndInTheWay(t.For)
		c.terminationIsUrgent = true
	case idleFor < time.Duration(settings.IdleTimeout):
		cause = explain.IdleWithNoWorkExpected(idleFor, cmp.Or(settings.Strategy, config.StrategyBalanced))
	default:
		cause = explain.IdleTooLong(settings.IdleTimeout)
	}
	c.pool.StartTermination(c.step.Now, node, cause)
}

// sendTermination makes one call for as many due terminations as it can pay for.
// It reports whether it made one.
func (c *Calls) sendTermination() bool {
	due := c.pool.TerminateDue()
	c.tokens.stopWaitingUnlessDue(cloud.OpTerminate, due)
	if !c.tokens.await(cloud.OpTerminate, due) {
		return false
	}

	limiter := c.tokens.limiter
	_, affordable := limiter.Room(c.step.Now, cloud.OpTerminate)
	ids := c.pool.Terminate(c.step.Now, min(affordable, limiter.Batch(cloud.OpTerminate)))
	c.tokens.take(cloud.OpTerminate, len(ids))
	c.step.Out.Effects.Terminates = append(c.step.Out.Effects.Terminates, ids)

	c.consecutiveLaunches = 0
	c.listBeforeTerminate = true
	c.terminationIsUrgent = false
	return true
}

// HandleTerminated applies the reply to a termination.
func (c *Calls) HandleTerminated(reply model.Terminated) {
	err := c.tokens.observe(cloud.OpTerminate, len(reply.IDs), reply.Err)
	c.pool.Terminated(c.step.Now, reply.IDs, err)
	c.failing.observeTermination(c.step.Now, reply)
	if err != nil {
		c.step.Record(explain.TerminationFailed(len(reply.IDs), err))
	}
}

// HandleListed applies the reply to a listing.
func (c *Calls) HandleListed(reply model.Listed) {
	err := c.tokens.observe(cloud.OpList, 0, reply.Err)
	c.pool.Listed(c.step.Now, reply.Request, reply.Page, err)
	c.failing.observeRead(model.ListCall, c.step.Now, reply.Err, reply.Page.Next == "")
	if err != nil {
		c.step.Record(explain.ListingFailed(err))
	}
}

// HandleLookedUp applies the reply to a lookup.
func (c *Calls) HandleLookedUp(reply model.LookedUp) {
	err := c.tokens.observe(cloud.OpList, 0, reply.Err)
	refreshSucceeded := reply.Catalog != nil && c.catalog.refresh.failure == nil
	c.failing.observeRead(model.LookupCall, c.step.Now, reply.Err, refreshSucceeded)
	c.catalog.handleLookup(reply, err)
}

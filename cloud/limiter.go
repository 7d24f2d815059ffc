package cloud

import (
	"math"
	"time"

	"github.com/berth-dispatch/berth/config"
)

// An Op is a kind of cloud call. Its value is its key under cloud.rate_limits.
type Op string

// The operations, one for each method of [Driver]. Catalogue lookups and console reads count as OpList.
const (
	OpLaunch    Op = "launch"
	OpTerminate Op = "terminate"
	OpList      Op = "list"
)

// Overall is the [Level.Name] of the bucket that all operations share.
const Overall = "max_ops_per_second"

// UsualTransit is a value for [Limiter.Transit] that allows for a database
// commit, a TLS handshake and the network.
const UsualTransit = 250 * time.Millisecond

const (
	// unlimitedBatch is the batch size until throttling reduces it. It is small
	// enough that adding to it cannot overflow.
	unlimitedBatch = math.MaxInt32 / 2

	// minBatchGrowth is the least that a success adds to a reduced batch size. If
	// the cloud only limits the number of calls, large batches then return quickly.
	minBatchGrowth = 10
)

// A Limiter keeps cloud calls within the configured rate limits.
//
// It models the token buckets that clouds use themselves. A call takes one token
// from its operation's bucket, and one from the overall bucket if
// cloud.max_ops_per_second is set. A launch or a termination also takes one token
// for each instance, from a bucket of instances.
//
// Calls never queue in a Limiter. The caller asks how much [Limiter.Room] there
// is, builds a call that fits, pays with [Limiter.Take], and reports the result
// to [Limiter.Observe]. Demand accumulates while a bucket is empty, so a low
// limit leads to larger batches instead of a backlog of stale calls.
//
// A Limiter reads no clock, and is not safe for concurrent use.
type Limiter struct {
	// Transit is how much longer one call may take to reach the cloud than the
	// next. The cloud's bucket starts to refill only when the first call arrives,
	// so a full bucket here waits for Transit before it refills. Otherwise it
	// would run ahead of the cloud's bucket, and calls would be throttled.
	Transit time.Duration

	// Jitter, if set, returns a random fraction from 0 to 1. The wait after a
	// throttled call grows by that fraction, so that dispatchers which share an
	// account do not all retry at the same moment.
	Jitter func() float64

	overall *bucket // nil if cloud.max_ops_per_second is not set
	ops     map[Op]*opLimits
}

// opLimits is the state that a Limiter keeps for one operation.
type opLimits struct {
	calls     *bucket
	instances *bucket // nil for OpList

	// batchSize is the maximum number of instances for one call.
	batchSize int
	// slowdowns counts how often the rate was halved since the last success.
	slowdowns int
	// justSlowed is true from a slowdown until the next call is sent. Calls that
	// were already in flight say nothing about the new rate, so their throttled
	// replies must not halve it again.
	justSlowed bool
}

// NewLimiter returns a Limiter with the limits in c. Its buckets start full.
func NewLimiter(c config.Cloud) *Limiter {
	const prefix = "cloud.rate_limits."
	limits := c.RateLimits
	l := &Limiter{ops: map[Op]*opLimits{
		OpLaunch: {
			calls:     newBucket(prefix+"launch", limits.Launch),
			instances: newBucket(prefix+"launch_instances", limits.LaunchInstances),
			batchSize: unlimitedBatch,
		},
		OpTerminate: {
			calls:     newBucket(prefix+"terminate", limits.Terminate),
			instances: newBucket(prefix+"terminate_instances", limits.TerminateInstances),
			batchSize: unlimitedBatch,
		},
		OpList: {
			calls:     newBucket(prefix+"list", limits.List),
			batchSize: unlimitedBatch,
		},
	}}

	if perSecond := c.MaxOpsPerSecond; perSecond > 0 {
		// The burst is one second's worth of calls, and at least one call.
		burst := int(min(max(1, perSecond), math.MaxInt32))
		l.overall = newBucket("cloud."+Overall, config.Bucket{Rate: perSecond, Burst: burst})
	}
	return l
}

// Inherit copies the token debt of another Limiter into l, whose buckets must be
// full. It is for a reload of the settings, which does not refill the cloud's buckets.
func (l *Limiter) Inherit(now time.Time, from *Limiter) {
	buckets := l.buckets()
	for i, old := range from.buckets() {
		b := buckets[i]
		if b == nil || old == nil {
			continue
		}
		spent := old.tokens.Burst() - old.available(now)
		b.take(now, min(b.available(now), spent), 0)
	}
}

// Room returns how many calls of op can be made now, and how many instances
// those calls can include in total. If either number is zero, both are.
func (l *Limiter) Room(now time.Time, op Op) (calls, instances int) {
	limits := l.ops[op]
	calls = min(l.overall.available(now), limits.calls.available(now))
	instances = limits.instances.available(now)
	if calls == 0 || instances == 0 {
		return 0, 0
	}
	return calls, instances
}

// Take takes the tokens for one call of op with the given number of instances.
// If there are not enough, it takes none and returns false.
func (l *Limiter) Take(now time.Time, op Op, instances int) bool {
	callRoom, instanceRoom := l.Room(now, op)
	if callRoom == 0 || instanceRoom < instances {
		return false
	}

	limits := l.ops[op]
	l.overall.take(now, 1, l.Transit)
	limits.calls.take(now, 1, l.Transit)
	limits.instances.take(now, instances, l.Transit)
	limits.justSlowed = false
	return true
}

// Batch returns the maximum number of instances for the next call of op. It is
// effectively unlimited unless the cloud has been throttling op.
func (l *Limiter) Batch(op Op) int { return l.ops[op].batchSize }

// Next returns the earliest time at which there is room for a call of op. It
// returns now if there is room already.
func (l *Limiter) Next(now time.Time, op Op) time.Time {
	limits := l.ops[op]
	wait := max(
		l.overall.untilNextToken(now),
		limits.calls.untilNextToken(now),
		limits.instances.untilNextToken(now),
	)
	return now.Add(wait)
}

// Observe adjusts the limits of op to the result of a call that included the
// given number of instances. err is nil if the call succeeded.
//
// A refused call affected no instances, so its instance tokens are returned.
// A throttled call empties the bucket of calls and halves its rate. The cloud
// does not say whether it was short of call tokens or instance tokens, so if the
// throttling continues, the batch size is halved too. Successful calls gradually
// restore both.
func (l *Limiter) Observe(now time.Time, op Op, instances int, err *Error) {
	limits := l.ops[op]
	if err == nil {
		limits.speedUp(now)
		return
	}
	if err.Class != OutcomeUnknown {
		limits.instances.refund(now, instances)
	}
	if err.Class == Throttled && !limits.justSlowed {
		limits.slowDown(now, instances, l.Jitter)
	}
}

// speedUp moves the rate and the batch size back towards their configured values.
func (o *opLimits) speedUp(now time.Time) {
	o.calls.recoverRate(now)
	growth := max(o.batchSize/4, minBatchGrowth)
	o.batchSize = min(o.batchSize+growth, unlimitedBatch)
	o.slowdowns = 0
}

// slowDown responds to a throttled call that included the given number of instances.
func (o *opLimits) slowDown(now time.Time, instances int, jitter func() float64) {
	o.calls.take(now, o.calls.available(now), 0)
	o.calls.halveRate(now)
	if jitter != nil {
		o.calls.pause(now, o.calls.timeToGain(jitter()))
	}

	o.justSlowed = true
	o.slowdowns++
	if o.slowdowns > 1 {
		o.batchSize = max(1, instances/2)
	}
}

// A Level is the current state of one token bucket, for metrics and charts.
type Level struct {
	// Name is a key of cloud.rate_limits, or [Overall].
	Name string
	// Tokens is the number of tokens in the bucket now, and Burst is its capacity.
	Tokens float64
	Burst  int
	// Rate is the current refill rate in tokens per second. After throttling, it is below FullRate.
	Rate float64
	// FullRate is the configured refill rate.
	FullRate float64
}

// Levels returns the state of every bucket, always in the same order.
func (l *Limiter) Levels(now time.Time) []Level {
	var levels []Level
	for _, b := range l.buckets() {
		if b != nil {
			levels = append(levels, b.level(now))
		}
	}
	return levels
}

// Slowest returns the [Level.Name] of the bucket that a single call of op would
// have to wait longest for.
func (l *Limiter) Slowest(now time.Time, op Op) string {
	return l.bottleneck(now, op, 1, 1).name()
}

// Binding finds the rate limit that would delay the given number of calls and
// instances the longest. It returns the full name of that setting and its
// configured rate, so that a message can tell the operator what to raise.
func (l *Limiter) Binding(now time.Time, op Op, calls, instances int) (setting string, perSecond float64) {
	b := l.bottleneck(now, op, calls, instances)
	return b.setting, float64(b.fullRate)
}

// bottleneck returns the bucket that needs the longest to supply its part of the tokens. It is never nil.
func (l *Limiter) bottleneck(now time.Time, op Op, calls, instances int) *bucket {
	limits := l.ops[op]
	slowest := limits.calls
	longestWait := limits.calls.secondsUntil(now, calls)

	if wait := l.overall.secondsUntil(now, calls); wait > longestWait {
		slowest = l.overall
		longestWait = wait
	}
	if limits.instances.secondsUntil(now, instances) > longestWait {
		slowest = limits.instances
	}
	return slowest
}

// buckets returns all buckets in a fixed order. The last is nil if there is no overall limit.
func (l *Limiter) buckets() []*bucket {
	launch := l.ops[OpLaunch]
	terminate := l.ops[OpTerminate]
	return []*bucket{
		launch.calls, launch.instances,
		terminate.calls, terminate.instances,
		l.ops[OpList].calls,
		l.overall,
	}
}

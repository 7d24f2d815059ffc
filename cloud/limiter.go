package cloud

import (
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-dispatch/berth/config"
)

// An Op is a kind of call. Its value is its key under cloud.rate_limits.
type Op string

// The operations.
const (
	OpLaunch    Op = "launch"
	OpTerminate Op = "terminate"
	OpList      Op = "list"
)

const (
	slowest      = 1.0 / 64 // the least share of its rate that throttling leaves a bucket
	recoveryStep = 1.25     // what a success multiplies a slowed rate by
	longestWait  = 24 * time.Hour
)

// A Limiter holds the token buckets that cloud calls are paid from.
//
// Nothing queues in it: the caller asks what there is [Limiter.Room] for and
// forms a call of that size, so a slow bucket makes bigger batches. It reads no
// clock, and is not safe for concurrent use.
type Limiter struct {
	overall *bucket
	ops     map[Op]opBuckets
}

type opBuckets struct{ calls, instances *bucket }

// A bucket that is nil is never empty.
type bucket struct {
	tokens   *rate.Limiter
	fullRate rate.Limit
	setting  string
}

// NewLimiter returns a Limiter whose buckets are full.
func NewLimiter(c config.Cloud) *Limiter {
	named := func(name string, b config.Bucket) *bucket { return newBucket("cloud.rate_limits."+name, b) }
	limits := c.RateLimits
	l := &Limiter{ops: map[Op]opBuckets{
		OpLaunch:    {named("launch", limits.Launch), named("launch_instances", limits.LaunchInstances)},
		OpTerminate: {named("terminate", limits.Terminate), named("terminate_instances", limits.TerminateInstances)},
		OpList:      {named("list", limits.List), nil},
	}}
	if ops := c.MaxOpsPerSecond; ops > 0 {
		l.overall = newBucket("cloud.max_ops_per_second", config.Bucket{Rate: ops, Burst: int(min(max(1, ops), math.MaxInt32))})
	}
	return l
}

func newBucket(setting string, b config.Bucket) *bucket {
	return &bucket{tokens: rate.NewLimiter(rate.Limit(b.Rate), b.Burst), fullRate: rate.Limit(b.Rate), setting: setting}
}

// Room returns how many calls of op could be paid for now, and how many
// instances they could name between them. If either is none, both are.
func (l *Limiter) Room(now time.Time, op Op) (calls, instances int) {
	b := l.ops[op]
	calls, instances = min(l.overall.level(now), b.calls.level(now)), b.instances.level(now)
	if calls == 0 || instances == 0 {
		return 0, 0
	}
	return calls, instances
}

// Take pays for one call on so many instances. If it cannot, it takes nothing
// and returns false.
func (l *Limiter) Take(now time.Time, op Op, instances int) bool {
	if calls, room := l.Room(now, op); calls == 0 || room < instances {
		return false
	}
	l.overall.take(now, 1)
	l.ops[op].calls.take(now, 1)
	l.ops[op].instances.take(now, instances)
	return true
}

// Next returns the earliest time, from now on, with room for a call of op.
func (l *Limiter) Next(now time.Time, op Op) time.Time {
	b := l.ops[op]
	return now.Add(max(l.overall.wait(now), b.calls.wait(now), b.instances.wait(now)))
}

// Binding names the setting whose bucket is shortest of what so many calls of
// op, on so many instances, would take.
func (l *Limiter) Binding(now time.Time, op Op, calls, instances int) (setting string, perSecond float64) {
	b := l.ops[op]
	binding, longest := b.calls, b.calls.secondsUntil(now, calls)
	if wait := l.overall.secondsUntil(now, calls); wait > longest {
		binding, longest = l.overall, wait
	}
	if b.instances.secondsUntil(now, instances) > longest {
		binding = b.instances
	}
	return binding.setting, float64(binding.fullRate)
}

// Observe adapts op's bucket to the result of a call. A throttled reply empties
// it and halves its rate; successes bring the rate back.
func (l *Limiter) Observe(now time.Time, op Op, err *Error) {
	b := l.ops[op].calls
	switch {
	case err == nil:
		b.tokens.SetLimitAt(now, min(b.tokens.Limit()*recoveryStep, b.fullRate))
	case err.Class == Throttled:
		b.take(now, b.level(now))
		b.tokens.SetLimitAt(now, max(b.tokens.Limit()/2, b.fullRate*slowest))
	}
}

func (b *bucket) level(now time.Time) int {
	if b == nil {
		return math.MaxInt32
	}
	return int(max(0, b.tokens.TokensAt(now)))
}

func (b *bucket) take(now time.Time, n int) {
	if b != nil {
		b.tokens.AllowN(now, n)
	}
}

func (b *bucket) secondsUntil(now time.Time, tokens int) float64 {
	if b == nil {
		return 0
	}
	return max(0, float64(tokens)-b.tokens.TokensAt(now)) / float64(b.tokens.Limit())
}

// wait returns the time to the next whole token. It rounds up, so that whoever
// wakes then finds the token there.
func (b *bucket) wait(now time.Time) time.Duration {
	seconds := min(b.secondsUntil(now, 1), longestWait.Seconds())
	return time.Duration(math.Ceil(seconds*1e6)) * time.Microsecond
}

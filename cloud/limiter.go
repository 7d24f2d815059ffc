package cloud

import (
	"math"
	"strings"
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
	slowest      = 1.0 / 64 // throttling can slow a bucket to this share of its rate,
	crawl        = 0.125    // and however high that is set, to so many calls a second
	recoveryStep = 1.25     // what a success multiplies a slowed rate by at least
	leastGrowth  = 10       // of a shrunk batch at each success, so that a cloud which is short only of calls soon gets large ones again
	anyNumber    = math.MaxInt32 / 2
	longestWait  = 24 * time.Hour
)

// UsualTransit is a [Limiter.Transit] that allows for a commit, a handshake and the network.
const UsualTransit = 250 * time.Millisecond

// A Limiter holds the token buckets that cloud calls are paid from.
//
// Nothing queues in it: the caller asks what there is [Limiter.Room] for and
// forms a call of that size, so a slow bucket makes bigger batches. It reads no
// clock, and is not safe for concurrent use.
type Limiter struct {
	// Transit is how much longer one call may take to reach the cloud than the
	// next. A full bucket waits that long before it refills, so that it never
	// runs ahead of the cloud's own.
	Transit time.Duration
	// Jitter, if set, returns a fraction by which to lengthen the wait after a
	// throttled reply, so that those who share an account fall out of step.
	Jitter func() float64

	overall *bucket
	ops     map[Op]*opBuckets
}

type opBuckets struct {
	calls, instances *bucket
	batch            int  // the most instances that one call should name
	throttles        int  // in a row
	slowed           bool // by the last of them, and there has been no call since
}

// A bucket that is nil is never empty.
type bucket struct {
	tokens   *rate.Limiter
	fullRate rate.Limit
	setting  string
	paused   time.Time // it gains nothing until then
}

// NewLimiter returns a Limiter whose buckets are full.
func NewLimiter(c config.Cloud) *Limiter {
	named := func(name string, b config.Bucket) *bucket { return newBucket("cloud.rate_limits."+name, b) }
	limits := c.RateLimits
	l := &Limiter{ops: map[Op]*opBuckets{
		OpLaunch:    {calls: named("launch", limits.Launch), instances: named("launch_instances", limits.LaunchInstances), batch: anyNumber},
		OpTerminate: {calls: named("terminate", limits.Terminate), instances: named("terminate_instances", limits.TerminateInstances), batch: anyNumber},
		OpList:      {calls: named("list", limits.List), batch: anyNumber},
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
	b := l.ops[op]
	l.overall.take(now, 1, l.Transit)
	b.calls.take(now, 1, l.Transit)
	b.instances.take(now, instances, l.Transit)
	b.slowed = false
	return true
}

// Batch returns the most instances that a new call of op should name.
func (l *Limiter) Batch(op Op) int { return l.ops[op].batch }

// Next returns the earliest time, from now on, with room for a call of op.
func (l *Limiter) Next(now time.Time, op Op) time.Time {
	b := l.ops[op]
	return now.Add(max(l.overall.wait(now), b.calls.wait(now), b.instances.wait(now)))
}

// Overall is the name of the bucket that all calls share.
const Overall = "max_ops_per_second"

// A Level is how a bucket stands.
type Level struct {
	Name           string // a key of cloud.rate_limits, or [Overall]
	Tokens         float64
	Burst          int
	Rate, FullRate float64 // as throttling has left it, and as it is set
}

func (l *Limiter) buckets() []*bucket {
	launch, terminate := l.ops[OpLaunch], l.ops[OpTerminate]
	return []*bucket{launch.calls, launch.instances, terminate.calls, terminate.instances, l.ops[OpList].calls, l.overall}
}

// Levels returns that of each bucket.
func (l *Limiter) Levels(now time.Time) (levels []Level) {
	for _, b := range l.buckets() {
		if b != nil {
			levels = append(levels, Level{b.name(), max(0, b.tokens.TokensAt(b.at(now))),
				b.tokens.Burst(), float64(b.tokens.Limit()), float64(b.fullRate)})
		}
	}
	return levels
}

func (b *bucket) name() string { return b.setting[strings.LastIndexByte(b.setting, '.')+1:] }

// Slowest returns the [Level.Name] of the bucket that a call of op would wait longest for.
func (l *Limiter) Slowest(now time.Time, op Op) string { return l.binding(now, op, 1, 1).name() }

// Inherit takes from each full bucket what is missing from its like in another limiter.
func (l *Limiter) Inherit(now time.Time, from *Limiter) {
	for i, was := range from.buckets() {
		if b := l.buckets()[i]; b != nil && was != nil {
			b.take(now, min(b.level(now), was.tokens.Burst()-was.level(now)), 0)
		}
	}
}

// Binding names the setting whose bucket is shortest of what so many calls of
// op, on so many instances, would take.
func (l *Limiter) Binding(now time.Time, op Op, calls, instances int) (setting string, perSecond float64) {
	b := l.binding(now, op, calls, instances)
	return b.setting, float64(b.fullRate)
}

func (l *Limiter) binding(now time.Time, op Op, calls, instances int) *bucket {
	b := l.ops[op]
	binding, longest := b.calls, b.calls.secondsUntil(now, calls)
	if wait := l.overall.secondsUntil(now, calls); wait > longest {
		binding, longest = l.overall, wait
	}
	if b.instances.secondsUntil(now, instances) > longest {
		binding = b.instances
	}
	return binding
}

// Observe adapts op's buckets to the result of a call on so many instances.
//
// A refusal gives back the tokens of its instances, since it touched none.
// A throttled reply empties the bucket of calls and halves its rate. The cloud
// does not say which of its buckets was short, so if that does not help, the
// batch is halved too. Successes bring both back.
func (l *Limiter) Observe(now time.Time, op Op, instances int, err *Error) {
	b := l.ops[op]
	calls := b.calls
	if err != nil && err.Class != OutcomeUnknown && b.instances != nil {
		b.instances.tokens.AllowN(b.instances.at(now), -instances)
	}
	switch {
	case err == nil:
		share := float64(calls.tokens.Limit() / calls.fullRate)
		share = min(max(share*recoveryStep, math.Pow(share, 1/recoveryStep)), 1) // faster from far down
		calls.tokens.SetLimitAt(calls.at(now), calls.fullRate*rate.Limit(share))
		b.batch, b.throttles = min(b.batch+max(b.batch/4, leastGrowth), anyNumber), 0
	case err.Class == Throttled && !b.slowed: // calls that were in flight together tell one thing
		calls.take(now, calls.level(now), 0)
		calls.tokens.SetLimitAt(calls.at(now), max(calls.tokens.Limit()/2, min(calls.fullRate*slowest, crawl)))
		if l.Jitter != nil {
			calls.pause(now, calls.timeFor(l.Jitter()))
		}
		if b.throttles, b.slowed = b.throttles+1, true; b.throttles > 1 {
			b.batch = max(1, instances/2)
		}
	}
}

// at returns the time at which to read the tokens.
func (b *bucket) at(now time.Time) time.Time {
	if now.Before(b.paused) {
		return b.paused
	}
	return now
}

func (b *bucket) level(now time.Time) int {
	if b == nil {
		return math.MaxInt32
	}
	return int(max(0, b.tokens.TokensAt(b.at(now))))
}

// take pauses a bucket that would be full by the time that the call arrives,
// until then. A small bucket pauses for less, lest it be paused at every call.
func (b *bucket) take(now time.Time, n int, transit time.Duration) {
	if b == nil {
		return
	}
	burst := b.tokens.Burst()
	if transit = min(transit, b.timeFor(float64(burst-1)/2)); b.level(now.Add(transit)) == burst {
		b.pause(now, transit)
	}
	b.tokens.AllowN(b.at(now), n)
}

func (b *bucket) pause(now time.Time, d time.Duration) {
	limit := b.tokens.Limit()
	b.tokens.SetLimitAt(b.at(now), 0)
	b.paused = b.at(now.Add(d))
	b.tokens.SetLimitAt(b.paused, limit)
}

// timeFor returns how long the bucket takes to gain so many tokens.
func (b *bucket) timeFor(tokens float64) time.Duration {
	return time.Duration(min(tokens/float64(b.tokens.Limit()), longestWait.Seconds()) * float64(time.Second))
}

func (b *bucket) secondsUntil(now time.Time, tokens int) float64 {
	if b == nil || b.level(now) >= tokens {
		return 0
	}
	from := b.at(now)
	return from.Sub(now).Seconds() + (float64(tokens)-b.tokens.TokensAt(from))/float64(b.tokens.Limit())
}

// wait returns the time to the next whole token. It rounds up, so that whoever
// wakes then finds the token there.
func (b *bucket) wait(now time.Time) time.Duration {
	seconds := min(b.secondsUntil(now, 1), longestWait.Seconds())
	wait := time.Duration(math.Ceil(seconds*1e6)) * time.Microsecond
	if b.level(now.Add(wait)) == 0 { // it came out even, and rounding left the token a hair short
		wait += time.Microsecond
	}
	return wait
}

package cloud

import (
	"math"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-dispatch/berth/config"
)

const (
	// Throttling stops reducing a rate at minRateFraction of the configured rate,
	// or at minRatePerSecond if that is lower. The second bound lets berth slow
	// down enough even when the configured rate is far too high.
	minRateFraction  = 1.0 / 64
	minRatePerSecond = 0.125

	// recoveryFactor is the least that a success multiplies a reduced rate by.
	recoveryFactor = 1.25

	// maxWait caps computed waits, so that a tiny rate cannot overflow a time.Duration.
	maxWait = 24 * time.Hour
)

// A bucket is a token bucket whose refill can be slowed down and paused.
//
// A nil bucket stands for no limit. The methods that take or count tokens accept
// one, and treat it as never empty.
type bucket struct {
	tokens *rate.Limiter
	// fullRate is the configured rate. The current rate is tokens.Limit().
	fullRate rate.Limit
	// setting is the full name of the setting that configures the bucket.
	setting string
	// pausedUntil is the time before which the bucket gains no tokens.
	pausedUntil time.Time
}

func newBucket(setting string, limit config.Bucket) *bucket {
	return &bucket{
		tokens:   rate.NewLimiter(rate.Limit(limit.Rate), limit.Burst),
		fullRate: rate.Limit(limit.Rate),
		setting:  setting,
	}
}

// name returns the last part of the setting's name, such as "launch_instances".
func (b *bucket) name() string {
	return b.setting[strings.LastIndexByte(b.setting, '.')+1:]
}

func (b *bucket) level(now time.Time) Level {
	return Level{
		Name:     b.name(),
		Tokens:   max(0, b.tokens.TokensAt(b.clock(now))),
		Burst:    b.tokens.Burst(),
		Rate:     float64(b.tokens.Limit()),
		FullRate: float64(b.fullRate),
	}
}

// clock returns the time to pass to b.tokens. A rate.Limiter cannot be paused,
// so pause moves it forward to the end of the pause, and until then every use of
// it must give that same time.
func (b *bucket) clock(now time.Time) time.Time {
	if now.Before(b.pausedUntil) {
		return b.pausedUntil
	}
	return now
}

// pause stops the bucket from gaining tokens for the next d. The tokens that it
// already holds can still be taken.
func (b *bucket) pause(now time.Time, d time.Duration) {
	limit := b.tokens.Limit()
	b.tokens.SetLimitAt(b.clock(now), 0)
	b.pausedUntil = b.clock(now.Add(d))
	b.tokens.SetLimitAt(b.pausedUntil, limit)
}

// available returns the number of whole tokens in the bucket.
func (b *bucket) available(now time.Time) int {
	if b == nil {
		return math.MaxInt32
	}
	return int(max(0, b.tokens.TokensAt(b.clock(now))))
}

// take removes n tokens, which the caller has checked are available. If the
// bucket would be full by the time that the call reaches the cloud, take also
// pauses it until then; [Limiter.Transit] explains why.
func (b *bucket) take(now time.Time, n int, transit time.Duration) {
	if b == nil {
		return
	}

	// A small bucket is nearly full at every call, and pausing it each time would
	// lower its rate. So the pause is at most the time to refill half of it.
	burst := b.tokens.Burst()
	transit = min(transit, b.timeToGain(float64(burst-1)/2))
	if b.available(now.Add(transit)) == burst {
		b.pause(now, transit)
	}
	b.tokens.AllowN(b.clock(now), n)
}

// refund puts n tokens back.
func (b *bucket) refund(now time.Time, n int) {
	if b != nil {
		b.tokens.AllowN(b.clock(now), -n)
	}
}

// halveRate halves the refill rate, down to a minimum.
func (b *bucket) halveRate(now time.Time) {
	minRate := min(b.fullRate*minRateFraction, minRatePerSecond)
	b.tokens.SetLimitAt(b.clock(now), max(b.tokens.Limit()/2, minRate))
}

// recoverRate raises a reduced refill rate one step towards the configured rate.
func (b *bucket) recoverRate(now time.Time) {
	current := float64(b.tokens.Limit() / b.fullRate)

	// Taking a root makes the larger step when the rate is far below the
	// configured one, where multiplying alone would need many successes.
	next := max(current*recoveryFactor, math.Pow(current, 1/recoveryFactor))
	b.tokens.SetLimitAt(b.clock(now), b.fullRate*rate.Limit(min(next, 1)))
}

// timeToGain returns how long the bucket takes to gain the tokens at its current rate.
func (b *bucket) timeToGain(tokens float64) time.Duration {
	seconds := min(tokens/float64(b.tokens.Limit()), maxWait.Seconds())
	return time.Duration(seconds * float64(time.Second))
}

// secondsUntil returns how long it takes for the given number of tokens to become available.
func (b *bucket) secondsUntil(now time.Time, tokens int) float64 {
	if b == nil || b.available(now) >= tokens {
		return 0
	}
	refillStart := b.clock(now)
	missing := float64(tokens) - b.tokens.TokensAt(refillStart)
	return refillStart.Sub(now).Seconds() + missing/float64(b.tokens.Limit())
}

// untilNextToken returns how long it takes for one whole token to become
// available. It rounds up, so that a caller who sleeps that long finds the token there.
func (b *bucket) untilNextToken(now time.Time) time.Duration {
	const microsecondsPerSecond = 1e6
	seconds := min(b.secondsUntil(now, 1), maxWait.Seconds())
	wait := time.Duration(math.Ceil(seconds*microsecondsPerSecond)) * time.Microsecond

	// If the wait was a whole number of microseconds already, floating-point error
	// can leave the bucket just short of a token.
	if b.available(now.Add(wait)) == 0 {
		wait += time.Microsecond
	}
	return wait
}

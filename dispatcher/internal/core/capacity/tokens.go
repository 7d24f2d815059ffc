package capacity

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// tokens pays for cloud calls from the rate limiter, and measures how long they wait for it.
//
// A wait is counted as it accrues. If it were counted only at its end, the limit
// that has stalled the pool for an hour would be the one that shows no wait.
type tokens struct {
	step    *step.State
	limiter *cloud.Limiter
	waiting map[cloud.Op]*tokenWait  // the kinds of call that are due, and have no token
	waited  map[string]time.Duration // for each bucket, all the waiting that has been counted
}

// A tokenWait is the wait of the next call of one kind.
type tokenWait struct {
	since   time.Time
	counted time.Time // the wait has been counted up to this time
	bucket  string    // the bucket that is holding the call back now
}

func newTokens(s *step.State, limiter *cloud.Limiter) tokens {
	return tokens{step: s, limiter: limiter, waiting: map[cloud.Op]*tokenWait{}, waited: map[string]time.Duration{}}
}

func allOps() [3]cloud.Op { return [...]cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList} }

// await returns true if a call is due and can be paid for now. Otherwise it asks
// for a step when that will be so. A zero due time means that there is no call to make.
func (t *tokens) await(op cloud.Op, due time.Time) bool {
	if due.IsZero() || t.step.WakeIfFuture(due) {
		return false
	}
	if t.step.WakeIfFuture(t.limiter.Next(t.step.Now, op)) {
		t.waitFor(op, t.limiter.Slowest(t.step.Now, op))
		return false
	}
	return true
}

// waitFor charges a call's wait to a bucket from now on. The bucket can change
// during a wait, as when a refused launch gives its instance tokens back.
func (t *tokens) waitFor(op cloud.Op, bucket string) {
	now := t.step.Now
	if t.waiting[op] == nil {
		t.waiting[op] = &tokenWait{since: now, counted: now}
	}
	t.count(now, op, &t.step.Out.Measurements)
	t.waiting[op].bucket = bucket
}

// count adds the part of a call's wait that has not been counted yet, if the call is waiting.
func (t *tokens) count(now time.Time, op cloud.Op, measured *model.Measurements) {
	wait := t.waiting[op]
	if wait == nil || !now.After(wait.counted) {
		return
	}
	part := model.TokenWait{Op: op, Bucket: wait.bucket, Length: now.Sub(wait.counted)}
	measured.AccruedWaits = append(measured.AccruedWaits, part)
	t.waited[part.Bucket] += part.Length
	wait.counted = now
}

// stopWaiting ends a call's wait, because the call was made or is no longer
// wanted. It reports whether the call was waiting.
func (t *tokens) stopWaiting(op cloud.Op) bool {
	wait := t.waiting[op]
	if wait == nil {
		return false
	}
	measured := &t.step.Out.Measurements
	t.count(t.step.Now, op, measured)
	whole := model.TokenWait{Op: op, Bucket: wait.bucket, Length: t.step.Now.Sub(wait.since)}
	measured.TokenWaits = append(measured.TokenWaits, whole)
	delete(t.waiting, op)
	return true
}

// stopWaitingUnlessDue ends a wait if none of the calls that it could be for is due any more.
func (t *tokens) stopWaitingUnlessDue(op cloud.Op, dueTimes ...time.Time) {
	for _, due := range dueTimes {
		if !due.IsZero() && !due.After(t.step.Now) {
			return
		}
	}
	t.stopWaiting(op)
}

// take pays for one call on a number of instances, and reports whether it could.
func (t *tokens) take(op cloud.Op, instances int) bool {
	if !t.limiter.Take(t.step.Now, op, instances) {
		return false
	}
	waited := t.stopWaiting(op)
	if !waited {
		measured := &t.step.Out.Measurements
		measured.TokenWaits = append(measured.TokenWaits, model.TokenWait{Op: op, Bucket: string(op)})
	}
	return true
}

// observe tells the limiter the result of a call, so that it can slow down or
// recover. It returns the error with its class, or nil.
func (t *tokens) observe(op cloud.Op, instances int, err error) *cloud.Error {
	call := model.Call{Op: op, Instances: instances, Err: cloud.Classify(err)}
	t.limiter.Observe(t.step.Now, op, instances, call.Err)
	t.step.Out.Measurements.Calls = append(t.step.Out.Measurements.Calls, call)
	return call.Err
}

// CountWaits adds to measured the time for which calls have waited for the rate
// limits since that was last counted. It may be called between steps.
func (c *Calls) CountWaits(now time.Time, measured *model.Measurements) {
	for _, op := range allOps() {
		c.tokens.count(now, op, measured)
	}
}

// BucketWaits says how much each bucket has delayed calls, up to now. It leaves out those that never have.
func (c *Calls) BucketWaits(now time.Time) map[string]model.BucketWait {
	waits := map[string]model.BucketWait{}
	for _, bucket := range slices.Sorted(maps.Keys(c.tokens.waited)) {
		waits[bucket] = model.BucketWait{Total: c.tokens.waited[bucket]}
	}
	for _, op := range slices.Sorted(maps.Keys(c.tokens.waiting)) {
		wait := c.tokens.waiting[op]
		sum := waits[wait.bucket]
		sum.Total += max(0, now.Sub(wait.counted))
		if sum.Since.IsZero() || wait.since.Before(sum.Since) {
			sum.Since = wait.since
		}
		waits[wait.bucket] = sum
	}
	return waits
}

package capacity

import (
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// tokens pays for cloud calls from the rate limiter, and measures how long each had to wait.
type tokens struct {
	step    *step.State
	limiter *cloud.Limiter
	waiting map[cloud.Op]tokenWait // the kinds of call that are due, and have no token
}

type tokenWait struct {
	since  time.Time
	bucket string // the bucket that was empty
}

// await returns true if a call is due and can be paid for now. Otherwise it asks
// for a step when that will be so. A zero due time means that there is no call to make.
func (t *tokens) await(op cloud.Op, due time.Time) bool {
	if due.IsZero() || t.step.WakeIfFuture(due) {
		return false
	}
	if t.step.WakeIfFuture(t.limiter.Next(t.step.Now, op)) {
		t.startWaiting(op)
		return false
	}
	return true
}

func (t *tokens) startWaiting(op cloud.Op) {
	if _, already := t.waiting[op]; !already {
		t.waiting[op] = tokenWait{since: t.step.Now, bucket: t.limiter.Slowest(t.step.Now, op)}
	}
}

func (t *tokens) stopWaiting(op cloud.Op) { delete(t.waiting, op) }

// take pays for one call on a number of instances, and reports whether it could.
func (t *tokens) take(op cloud.Op, instances int) bool {
	if !t.limiter.Take(t.step.Now, op, instances) {
		return false
	}
	measured := model.TokenWait{Op: op, Bucket: string(op)}
	if wait, waited := t.waiting[op]; waited {
		measured.Bucket = wait.bucket
		measured.Length = t.step.Now.Sub(wait.since)
	}
	t.step.Out.Measurements.TokenWaits = append(t.step.Out.Measurements.TokenWaits, measured)
	t.stopWaiting(op)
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

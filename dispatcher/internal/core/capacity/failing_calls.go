package capacity

// This file remembers which terminations, listings and lookups are failing, so
// that package diagnosis can warn of them. Failed launches are in evidence.go.

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/worker"
)

// failingCalls holds the failures that no success has followed.
type failingCalls struct {
	// reads has an entry for listings and for lookups, once one has failed or has
	// succeeded in full. The entry is nil after a success.
	reads map[model.CallKind]*model.FailingCall

	// terminations is by instance, because the cloud may refuse to terminate one
	// instance while it terminates all the others.
	terminations        map[string]*model.FailingCall
	terminationAnswered bool
}

func newFailingCalls() failingCalls {
	return failingCalls{
		reads:        map[model.CallKind]*model.FailingCall{},
		terminations: map[string]*model.FailingCall{},
	}
}

// withFailure adds a failure to the earlier ones, which may be nil.
func withFailure(earlier *model.FailingCall, kind model.CallKind, now time.Time, err error) *model.FailingCall {
	failing := &model.FailingCall{Kind: kind, Err: err, Since: now, Latest: now}
	if earlier != nil {
		failing.Since = earlier.Since
	}
	return failing
}

// observeRead records the reply to one request of a listing or a refresh. Only the
// end of the whole series is a success, since the same later request may fail every time.
func (f *failingCalls) observeRead(kind model.CallKind, now time.Time, err error, endsSeries bool) {
	if err != nil {
		f.reads[kind] = withFailure(f.reads[kind], kind, now, err)
	} else if endsSeries {
		f.reads[kind] = nil
	}
}

func (f *failingCalls) observeTermination(now time.Time, reply model.Terminated) {
	f.terminationAnswered = true
	for _, instance := range reply.IDs {
		if reply.Err == nil {
			delete(f.terminations, instance)
		} else {
			f.terminations[instance] = withFailure(f.terminations[instance], model.TerminateCall, now, reply.Err)
		}
	}
}

// Failing returns the failures of one kind of call, or nil if it is not failing.
// isKnown is false if the call is needed, and has had no outcome since the dispatcher started or reloaded.
func (c *Calls) Failing(kind model.CallKind) (failing *model.FailingCall, isKnown bool) {
	switch {
	case kind == model.TerminateCall:
		return c.failingTerminations(), c.failing.terminationAnswered || c.pool.TerminateDue().IsZero()
	case kind == model.LookupCall && !c.catalog.refresh.enabled:
		return nil, true
	default:
		failing, isKnown = c.failing.reads[kind]
		return failing, isKnown
	}
}

// failingTerminations adds up the nodes whose termination failed, and forgets those that have gone.
// The error is that of the node that has failed for the longest time.
func (c *Calls) failingTerminations() *model.FailingCall {
	if len(c.failing.terminations) == 0 {
		return nil
	}

	remaining := map[string]*model.FailingCall{}
	var oldest *model.FailingCall
	var costPerHour float64
	for _, node := range c.pool.Unsettled() {
		failing := c.failing.terminations[node.Instance]
		if failing == nil || node.State != worker.Terminating {
			continue
		}
		remaining[node.Instance] = failing
		costPerHour += node.Offering.Price
		if oldest == nil || failing.Since.Before(oldest.Since) {
			oldest = failing
		}
	}
	c.failing.terminations = remaining
	if oldest == nil {
		return nil
	}

	total := *oldest
	total.Nodes = len(remaining)
	total.CostPerHour = costPerHour
	return &total
}

package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

const (
	// repeatTerminationAfter is how long an instance may still be there after
	// the cloud accepted its termination, before berth asks again.
	repeatTerminationAfter = 30 * time.Second

	// maxInstancesPerTermination is the size of the largest call.
	maxInstancesPerTermination = 1000
)

// terminationState follows the calls that ask the cloud to terminate one node.
type terminationState struct {
	// due is when to ask, or to ask again.
	due time.Time

	// notBefore postpones due. See [Pool.DelayTermination].
	notBefore time.Time

	// acceptedAt is when the cloud first accepted the request, or when a listing
	// last showed the instance after that. It is zero until the cloud accepts.
	acceptedAt time.Time

	// failures counts the failed calls, for the backoff.
	failures int

	// reducedBatch is 0, or else the size of the largest call that may include
	// this node. See [Pool.Terminated].
	reducedBatch int
}

// maxBatch returns the size of the largest call that may include the node.
func (t *terminationState) maxBatch() int { return cmp.Or(t.reducedBatch, maxInstancesPerTermination) }

// nextCall returns when the node may next be included in a call.
func (t *terminationState) nextCall() time.Time {
	if t.notBefore.After(t.due) {
		return t.notBefore
	}
	return t.due
}

// DelayTermination keeps a node out of [Pool.Terminate] until the given time, so
// that its instance can be examined first. The zero time ends the delay.
func (p *Pool) DelayTermination(n *Node, until time.Time) { n.termination.notBefore = until }

// TerminateDue returns when to call [Pool.Terminate] next. Zero means never.
func (p *Pool) TerminateDue() time.Time {
	var due time.Time
	for _, n := range p.Unsettled() {
		if n.State == Terminating {
			due = earliest(due, n.termination.nextCall())
		}
	}
	return due
}

// Terminate returns up to limit instances for one call to the cloud. The caller
// makes that call, and passes the reply to [Pool.Terminated].
//
// Nodes that were in a refused call are not mixed with the others, and come
// after them. So one instance that cannot be terminated does not hold up the rest.
func (p *Pool) Terminate(now time.Time, limit int) []string {
	var due []*Node
	for _, n := range p.Unsettled() {
		if n.State == Terminating && !now.Before(n.termination.nextCall()) {
			due = append(due, n)
		}
	}
	if len(due) == 0 {
		return nil
	}
	slices.SortStableFunc(due, func(a, b *Node) int {
		return cmp.Compare(b.termination.maxBatch(), a.termination.maxBatch())
	})

	batch := due[0].termination.maxBatch()
	var ids []string
	for _, n := range due {
		if len(ids) >= min(limit, batch) || n.termination.maxBatch() != batch {
			break
		}
		// If the reply is lost, the node becomes due again by itself.
		n.termination.due = now.Add(time.Duration(p.cloudConfig.CallTimeout) + repeatTerminationAfter)
		ids = append(ids, n.Instance)
	}
	return ids
}

// Terminated handles the cloud's reply to a call that asked to terminate ids.
// Success means only that the cloud has accepted; a listing confirms the rest.
//
// One instance that cannot be terminated makes the cloud refuse the whole call.
// If the error names that instance, it is retried alone, and the others are
// retried at once. If not, the call is retried in halves until the instance is alone.
func (p *Pool) Terminated(now time.Time, ids []string, err *cloud.Error) {
	shouldSplit := len(ids) > 1 && mayBeCausedByOneInstance(err)
	for _, id := range ids {
		n := p.byInstance[id]
		if n == nil {
			continue // It went while the call was in flight.
		}

		t := &n.termination
		switch {
		case err == nil:
			t.due = now.Add(repeatTerminationAfter)
			t.acceptedAt = earliest(t.acceptedAt, now)
		case !shouldSplit:
			t.failures++
			t.due = now.Add(retryDelay(t.failures))
		case len(err.Culprits) == 0:
			t.reducedBatch = (len(ids) + 1) / 2
			t.due = now
		case slices.Contains(err.Culprits, id):
			t.reducedBatch = 1
			t.due = now.Add(minRetryDelay)
		default:
			t.due = now
		}
	}
	p.expectChange(now, minListingInterval)
}

// mayBeCausedByOneInstance reports whether a smaller call might avoid the
// error. Throttling, timeouts and wrong credentials would hit any call.
func mayBeCausedByOneInstance(err *cloud.Error) bool {
	if err == nil || err.Scope == cloud.ScopeAll {
		return false
	}
	return err.Class != cloud.Throttled && err.Class != cloud.OutcomeUnknown
}

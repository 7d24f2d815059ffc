package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

const (
	// endAgainAfter is how long an instance may stay alive after its
	// termination was accepted, before it is asked for again.
	endAgainAfter = 30 * time.Second
	mostPerEnd    = 1000
)

// TerminateDue returns when a termination is next to be asked for; zero for never.
func (p *Pool) TerminateDue() time.Time {
	var due time.Time
	for _, n := range p.Unsettled() {
		if n.State == Terminating {
			due = earliest(due, n.endDue)
		}
	}
	return due
}

// Terminate returns up to so many instances whose termination is due. The
// caller asks for it. Those that no refusal has touched come first.
func (p *Pool) Terminate(now time.Time, most int) []string {
	due := slices.DeleteFunc(slices.Clone(p.Unsettled()), func(n *Node) bool { return n.State != Terminating || now.Before(n.endDue) })
	slices.SortStableFunc(due, func(a, b *Node) int { return cmp.Compare(b.company(), a.company()) })
	var ids []string
	for _, n := range due {
		if len(ids) >= min(most, n.company()) || n.company() != due[0].company() {
			break
		}
		n.endDue = now.Add(time.Duration(p.cloud.CallTimeout) + endAgainAfter)
		ids = append(ids, n.Instance)
	}
	return ids
}

// company returns the most instances that a termination of n may name.
func (n *Node) company() int { return cmp.Or(n.endBatch, mostPerEnd) }

// Terminated takes the reply to a termination.
//
// One instance that cannot be ended makes the cloud refuse a whole call. If the
// cloud names it, it is tried alone from then on, and the rest again at once.
// If not, the call is tried again in halves until it is alone.
func (p *Pool) Terminated(now time.Time, ids []string, err *cloud.Error) {
	spoiled := err != nil && err.Class != cloud.Throttled && err.Class != cloud.OutcomeUnknown && err.Scope != cloud.ScopeAll && len(ids) > 1
	for _, id := range ids {
		switch n := p.byInstance[id]; {
		case n == nil:
		case err == nil:
			n.endDue, n.endTaken = now.Add(endAgainAfter), earliest(n.endTaken, now)
		case !spoiled:
			n.endFailures++
			n.endDue = now.Add(backoff(n.endFailures))
		case len(err.Culprits) == 0:
			n.endBatch, n.endDue = (len(ids)+1)/2, now
		case slices.Contains(err.Culprits, id):
			n.endBatch, n.endDue = 1, now.Add(backoff(1))
		default:
			n.endDue = now
		}
	}
	p.expect(now, soonestListing)
}

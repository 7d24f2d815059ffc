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
	for _, n := range p.nodes {
		if n.State == Terminating {
			due = earliest(due, n.endDue)
		}
	}
	return due
}

// Terminate returns up to so many instances whose termination is due. The
// caller asks for it. Those that have failed least come first, and batches
// halve after a refusal and double after a success, so one instance that cannot
// be ended is soon alone.
func (p *Pool) Terminate(now time.Time, most int) []string {
	due := slices.DeleteFunc(slices.Clone(p.nodes), func(n *Node) bool { return n.State != Terminating || now.Before(n.endDue) })
	slices.SortStableFunc(due, func(a, b *Node) int { return cmp.Compare(a.endFailures, b.endFailures) })
	var ids []string
	for _, n := range due[:min(len(due), most, p.endBatch)] {
		n.endDue = now.Add(time.Duration(p.cloud.CallTimeout) + endAgainAfter)
		ids = append(ids, n.Instance)
	}
	return ids
}

// Terminated takes the reply to a termination.
func (p *Pool) Terminated(now time.Time, ids []string, err *cloud.Error) {
	switch {
	case err == nil:
		p.endBatch = min(2*p.endBatch, mostPerEnd)
	case err.Class != cloud.Throttled && err.Class != cloud.OutcomeUnknown && len(ids) > 1:
		p.endBatch = len(ids) / 2
	}
	for _, id := range ids {
		switch n := p.byInstance[id]; {
		case n == nil:
		case err == nil:
			n.endDue, n.endTaken = now.Add(endAgainAfter), earliest(n.endTaken, now)
		default:
			n.endFailures++
			n.endDue = now.Add(backoff(n.endFailures))
		}
	}
	p.expect(now, soonestListing)
}

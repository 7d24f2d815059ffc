package loop

import (
	"context"
	"time"
)

// This file only affects throughput. A client that submits in a loop sends its
// next request as soon as it has an answer. If the loop began a commit for the
// first such client to come back, the others would miss it. The clients would
// split into two groups, each waiting through the other's commit, and throughput
// would halve. So after answering many callers, the loop waits briefly for them.

const (
	// minCallersToGather keeps a few callers from ever being delayed for each other.
	minCallersToGather = 4
	// maxGatherTime limits the wait when commits are slow.
	maxGatherTime = 4 * time.Millisecond
)

// expectedCallers is how many callers the next batch is likely to have, and how long to wait for them.
type expectedCallers struct {
	count    int
	deadline time.Time
}

// expectCallersBack counts the callers that a batch is about to answer, and those
// that arrived during its commit. It must be called before the batch is answered,
// or a caller that comes back quickly would be counted twice.
func (l *Loop) expectCallersBack(batch []envelope) {
	// Waiting much longer than a commit takes would cost more than an extra commit.
	maxWait := min(2*l.commitTime, maxGatherTime)
	l.expected = expectedCallers{
		count:    l.inbox.callers() + countCallers(batch),
		deadline: time.Now().Add(maxWait),
	}
}

// gather waits until the expected callers are in the inbox, or until the deadline.
func (l *Loop) gather(ctx context.Context) {
	if l.expected.count < minCallersToGather {
		return
	}
	timeout := time.After(time.Until(l.expected.deadline))
	for l.inbox.callers() < l.expected.count {
		select {
		case <-l.inbox.arrived:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

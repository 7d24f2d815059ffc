package loop

import (
	"context"
	"time"
)

const (
	// fewestGathered is how many callers at once make a crowd. Fewer never wait for each other.
	fewestGathered = 4
	longestGather  = 4 * time.Millisecond
)

// A crowd is the callers that were answered by a commit, or came during it. Those that ask again as soon as they
// are answered would go on as two halves, each of which waits out the other's commit.
type crowd struct {
	size  int
	until time.Time // waiting any longer for it would cost more than a commit
}

// noteCrowd is for the moment before a batch is answered.
func (l *Loop) noteCrowd(batch []envelope) {
	l.crowd = crowd{l.callers() + callersIn(batch), time.Now().Add(min(2*l.commitCost, longestGather))}
}

// gather waits a moment for the crowd to come back, so that it shares one commit.
func (l *Loop) gather(ctx context.Context) {
	if l.crowd.size < fewestGathered {
		return
	}
	for patience := time.After(time.Until(l.crowd.until)); l.callers() < l.crowd.size; {
		select {
		case <-l.arrived:
		case <-patience:
			return
		case <-ctx.Done():
			return
		}
	}
}

// callers returns how many in the inbox wait for an answer.
func (l *Loop) callers() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return callersIn(l.inbox)
}

func callersIn(batch []envelope) (n int) {
	for _, e := range batch {
		if e.answer != nil {
			n++
		}
	}
	return n
}

package loop

import (
	"errors"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

const (
	// A commit of ordinary size is overdue after usualCommitTime, and is given up after commitTimeout.
	// It is then probably waiting for a lock that something else holds, or for a synchronous standby.
	usualCommitTime = 15 * time.Second
	commitTimeout   = 2 * time.Minute

	// bulkTimeout is for a load, and for a commit of bulkContainers or more. It can be
	// long, because the store notices a dead connection without it.
	bulkTimeout    = 30 * time.Minute
	bulkContainers = 10_000

	// briefFailure is how long commits may fail without a warning, so that a quick failover raises none.
	briefFailure = 5 * time.Second
)

var errOverdue = errors.New("the database is taking too long over a commit or a load")

// Available reports whether the loop's state agrees with its database.
func (l *Loop) Available() bool { return l.available.Load() }

// CanCommit reports whether an event would probably be stored.
func (l *Loop) CanCommit() bool {
	// One failure may be caused by a bad event. The loop then tries an empty commit, so
	// a second failure in a row points to the database.
	return l.Available() && l.failedCommits.Load() < 2 && !l.isOverdue()
}

// FailingSince returns when commits began to fail, or when one became overdue. Otherwise it returns the zero time.
func (l *Loop) FailingSince() time.Time {
	if l.failedCommits.Load() > 0 && time.Since(*l.failingSince.Load()) > briefFailure {
		return *l.failingSince.Load()
	}
	// While the loop is not available, what is overdue is a load, which may just be large.
	overdueAt := l.overdueAt.Load()
	if overdueAt != nil && time.Now().After(*overdueAt) && l.Available() {
		return *overdueAt
	}
	return time.Time{}
}

func (l *Loop) countFailedCommit() {
	if l.failedCommits.Load() == 0 {
		l.failingSince.Store(new(time.Now()))
	}
	l.failedCommits.Add(1)
}

// markOverdueAfter makes the loop count as overdue after a time, unless done is called first.
func (l *Loop) markOverdueAfter(limit time.Duration) (done func()) {
	l.overdueAt.Store(new(time.Now().Add(limit)))
	return func() { l.overdueAt.Store(nil) }
}

func (l *Loop) isOverdue() bool {
	at := l.overdueAt.Load()
	return at != nil && time.Now().After(*at)
}

// timeLimits returns when a commit is overdue, and when to give up on it.
func timeLimits(changes *model.Changes) (usual, timeout time.Duration) {
	containers := 0
	for i := range changes.Groups {
		containers += changes.Groups[i].Count
	}
	for i := range changes.Transitions {
		t := &changes.Transitions[i]
		containers += int(t.Last-t.First) + 1
	}
	if containers >= bulkContainers {
		return bulkTimeout, bulkTimeout
	}
	return usualCommitTime, commitTimeout
}

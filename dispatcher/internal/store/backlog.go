package store

import (
	"context"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
)

// A Backlog is the range of transitions whose events have not yet been written to an event log.
type Backlog struct {
	model.EventLogBehind
	Next int64 `db:"next_id"` // the first transition of the range
	Last int64 `db:"last_id"`
}

// Backlogs returns the backlog of each event log that is behind.
func (s *Store) Backlogs(ctx context.Context) ([]Backlog, error) {
	return queryAll[Backlog](ctx, s.state.reader, `SELECT * FROM event_logs`)
}

// BacklogEvents returns the first events of a backlog, which may be none, and the
// transition to go on from.
//
// A second call from the same transition returns the same events, and perhaps
// more after them. The log's writer relies on that to resume after a crash.
func (s *Store) BacklogEvents(ctx context.Context, backlog Backlog) (events []api.Event, next int64, err error) {
	err = s.state.read(ctx, func(t tx) (err error) {
		next, err = firstRelevantTransition(t, backlog)
		if err != nil {
			return err
		}
		if next > backlog.Next {
			// Whether a call skips depends on the size of the backlog, which can change.
			// A call that skips therefore returns no events, to keep the promise above.
			return nil
		}

		until, err := lastTransitionToRead(t, backlog.Next, backlog.Last, containersPerRead)
		if err != nil {
			return err
		}
		next = until + 1
		events, err = readEvents(t, eventQuery{
			from:     Cursor{Transition: backlog.Next},
			until:    until,
			filter:   api.Filter{Owner: backlog.Owner, First: backlog.Lowest, Last: backlog.Highest},
			eventLog: backlog.Path,
		})
		return err
	})
	return events, next, err
}

// firstRelevantTransition returns the first transition of a backlog that may
// concern its log. With that, a log of a few containers need not read everything
// that other containers have done meanwhile.
func firstRelevantTransition(t tx, backlog Backlog) (int64, error) {
	littleToSkip := backlog.Last-backlog.Next <= transitionsPerRead
	tooManyToSearch := backlog.Highest-backlog.Lowest > containersPerRead
	if littleToSkip || tooManyToSearch {
		return backlog.Next, nil
	}
	// "id + 0" keeps the planner to the index by container.
	return queryOne[int64](t.ctx, t, `
		SELECT COALESCE(MIN(id + 0), ?)
		FROM transitions
		WHERE first_id BETWEEN ? AND ? AND last_id >= ?
			AND id + 0 BETWEEN ? AND ?`,
		backlog.Last+1,
		blockStart(backlog.Lowest), backlog.Highest, backlog.Lowest,
		backlog.Next, backlog.Last)
}

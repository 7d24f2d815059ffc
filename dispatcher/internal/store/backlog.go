package store

import (
	"context"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
)

// A Backlog is the transitions whose events a target lacks.
type Backlog struct {
	model.EventLogBehind
	Next int64 `db:"next_id"`
	Last int64 `db:"last_id"`
}

// Backlogs returns the targets that are behind.
func (s *Store) Backlogs(ctx context.Context) ([]Backlog, error) {
	return queryAll[Backlog](ctx, s.state.reader, `SELECT * FROM event_logs`)
}

// Unlogged returns the first events of a backlog, perhaps none, and the transition to go on from.
// Asked again from the same transition, it returns the same events, and perhaps more.
func (s *Store) Unlogged(ctx context.Context, b Backlog) (events []api.Event, next int64, err error) {
	err = s.state.read(ctx, func(t tx) error {
		// A leap is a reading of its own, since where it lands depends on how wide the backlog is.
		if next, err = b.leap(t); err != nil || next > b.Next {
			return err
		}
		until, err := window(t, b.Next, b.Last)
		if next = until + 1; err == nil {
			events, err = eventsIn(t, Cursor{Transition: b.Next}, until, api.Filter{Owner: b.Owner, First: b.Lowest, Last: b.Highest}, b.Path)
		}
		return err
	})
	return events, next, err
}

// leap returns the first transition that may concern the target. So a log of a
// few containers need not read all that others have done meanwhile.
func (b *Backlog) leap(t tx) (int64, error) {
	if b.Last-b.Next <= transitionsPerRead || b.Highest-b.Lowest > containersPerRead {
		return b.Next, nil
	}
	// The sum keeps a planner to the index by container.
	return queryOne[int64](t.ctx, t, `SELECT COALESCE(MIN(id + 0), ?) FROM transitions
		WHERE first_id BETWEEN ? AND ? AND last_id >= ? AND id + 0 BETWEEN ? AND ?`,
		b.Last+1, b.Lowest-b.Lowest%blockSize, b.Highest, b.Lowest, b.Next, b.Last)
}

package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// One reading of events looks at so many transitions, and stops once they cover so many containers.
const (
	transitionsPerRead = 1024
	containersPerRead  = 4096
)

// A Cursor is a place among events: after one container of one transition.
type Cursor struct {
	Transition int64
	Container  container.ID // 0 is before the first
}

func (c Cursor) String() string { return fmt.Sprintf("%d-%d", c.Transition, int64(c.Container)) }

// ParseCursor reads what [Cursor.String] wrote, and "0" for the beginning.
func ParseCursor(text string) (c Cursor, err error) {
	if _, err = fmt.Sscanf(text, "%d-%d", &c.Transition, (*int64)(&c.Container)); text == "0" {
		return Cursor{}, nil
	}
	if err == nil && (c.String() != text || c.Transition < 0 || c.Container < 0) {
		err = errors.New("it is not a cursor")
	}
	return c, err
}

// Latest returns the cursor that follows every event so far.
func (s *Store) Latest(ctx context.Context) (Cursor, error) {
	last, err := queryOne[int64](ctx, s.state.reader, `SELECT last_transition FROM cluster`)
	return Cursor{Transition: last + 1}, err
}

// Events returns some of the events that follow a cursor, perhaps none, and the
// cursor to go on from. If more is false, that one follows every event so far.
// Of the filter, States, LabelNames, NamePrefix and EndedSince do not apply.
func (s *Store) Events(ctx context.Context, from Cursor, f api.Filter) (events []api.Event, next Cursor, more bool, err error) {
	err = s.state.read(ctx, func(t tx) error {
		last, err := queryOne[int64](ctx, t, `SELECT last_transition FROM cluster`)
		if next = from; err != nil || from.Transition > last {
			return err
		}
		until, err := window(t, from.Transition, last)
		if err != nil {
			return err
		}
		next, more = Cursor{Transition: until + 1}, until < last
		events, err = eventsIn(t, from, until, f, "")
		return err
	})
	return events, next, more, err
}

// window returns the last transition that one reading takes.
func window(t tx, first, last int64) (int64, error) {
	last = min(last, first+transitionsPerRead)
	wide, err := queryAll[struct{ ID, Count int64 }](t.ctx, t, `SELECT id, last_id - first_id AS count FROM transitions
		WHERE id BETWEEN ? AND ? AND last_id - first_id > 0 ORDER BY id`, first, last)
	covered := int64(0)
	for _, row := range wide {
		if covered += row.Count; covered >= containersPerRead {
			return row.ID, nil
		}
	}
	return last, err
}

type eventRow struct {
	Transition int64                 `db:"transition"`
	At         nanos                 `db:"at"`
	State      container.State       `db:"state"`
	Node       container.NodeID      `db:"node_id"`
	Attempts   int                   `db:"attempts"`
	ID         container.ID          `db:"id"`
	Group      container.GroupID     `db:"group_id"`
	First      container.ID          `db:"first_id"`
	Owner      string                `db:"owner"`
	ExitCode   *int                  `db:"exit_code"`
	Outcome    container.OutcomeCode `db:"outcome"`
	reasonColumns
}

// eventsIn also narrows them to the requests with an event_log, if it is given one.
func eventsIn(t tx, from Cursor, until int64, f api.Filter, log string) ([]api.Event, error) {
	var c conditions
	c.add("t.id BETWEEN ? AND ? AND t.was <> t.state AND (t.id > ? OR c.id > ?)", from.Transition, until, from.Transition, from.Container)
	c.add("c.id BETWEEN t.first_id AND t.last_id AND g.id = c.group_id")
	// The sums keep a planner from starting at any index but that of transitions by id.
	if f.Last != 0 {
		c.add("t.first_id + 0 <= ? AND c.id + 0 <= ?", f.Last, f.Last)
	}
	if f.First != 0 {
		c.add("t.last_id + 0 >= ? AND c.id + 0 >= ?", f.First, f.First)
	}
	if f.Group != 0 {
		c.add("c.group_id + 0 = ?", f.Group)
	}
	if f.Owner != "" {
		c.add("g.owner || '' = ?", f.Owner)
	}
	if log != "" {
		c.add("g.event_log = ?", log)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Labels)) {
		c.add("EXISTS (SELECT 1 FROM labels WHERE name = ? AND value = ? AND group_id = g.id)", name, f.Labels[name])
	}
	rows, err := queryAll[eventRow](t.ctx, t, `SELECT t.id AS transition, t.at, t.state, t.reason, t.message, t.node_id, t.attempts,
		c.id, c.group_id, c.exit_code, c.outcome, g.first_id, g.owner
		FROM transitions t CROSS JOIN containers c CROSS JOIN container_groups g`+c.clause()+` ORDER BY t.id, c.id`, c.args...)
	if err != nil {
		return nil, err
	}
	ids := make([]container.GroupID, len(rows))
	for i, row := range rows {
		ids[i] = row.Group
	}
	groups, err := groupsOf(t, ids)
	if err != nil {
		return nil, err
	}
	events := make([]api.Event, len(rows))
	for i, row := range rows {
		events[i] = row.event(groups[row.Group].request)
	}
	return events, nil
}

func (row *eventRow) event(r *container.Request) api.Event {
	e := api.Event{Cursor: Cursor{row.Transition, row.ID}.String(), At: row.At.time(), ID: row.ID, Name: r.Name, Owner: row.Owner,
		Group: row.Group, Index: r.FirstIndex + int(row.ID-row.First), State: row.State, Node: row.Node, Attempts: row.Attempts}
	if row.State.Ended() {
		e.ExitCode, e.Outcome = row.ExitCode, container.Outcome{Code: row.Outcome, Message: row.Message}
	} else {
		e.Reason = row.reason().For(e.Index)
	}
	return e
}

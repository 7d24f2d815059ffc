package store

import (
	"context"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// launchActions lists, for an IN clause and as the index has them, the actions that are launches and their replies.
	launchActions = `('launch', 'launched', 'launch_failed')`

	// foldGap is the longest pause between repeats of one entry. Probes are at most a minute apart.
	foldGap = 3 * time.Minute
	// rowsPerPage is how many rows one page folds at most.
	rowsPerPage = 20_000
)

type decisionRow struct {
	ID int64 `db:"id"`
	At nanos `db:"at"`
	decisionFields
}

type decisionFields struct {
	Action, Reason, Message, Type string
	Count                         int
	Node                          container.NodeID `db:"node_id"`
	First                         container.ID     `db:"first_id"`
	Last                          container.ID     `db:"last_id"`
	Class                         model.ClassID    `db:"class_id"`
}

// Decisions returns up to limit entries that match and follow the cursor, oldest
// first, and the cursor to go on from. If more is false, that follows every decision so far.
func (s *Store) Decisions(ctx context.Context, f api.DecisionFilter, cursor int64, limit int) (found []api.Decision, next int64, more bool, err error) {
	log := folder{entries: []api.Decision{}, open: map[decisionFields]int{}, ofOne: f.Container != 0}
	err = s.state.read(ctx, func(t tx) error {
		for read := 0; read < rowsPerPage; read += limit + 1 {
			c := decisionConditions(f, cursor)
			rows, err := all[decisionRow](ctx, t, `SELECT * FROM decisions`+c.where()+` ORDER BY id LIMIT ?`, append(c.args, limit+1)...)
			for _, row := range rows {
				if more = !log.add(row, limit); more {
					return nil
				}
				cursor = row.ID
			}
			if err != nil {
				return err
			}
			if len(rows) <= limit {
				cursor, err = one[int64](ctx, t, `SELECT last_decision FROM cluster`)
				return err
			}
		}
		more = true
		return nil
	})
	return log.entries, cursor, more, err
}

// BeforeLatest returns the cursor from which the last n decisions that match follow.
func (s *Store) BeforeLatest(ctx context.Context, f api.DecisionFilter, n int64) (int64, error) {
	c := decisionConditions(f, 0)
	return one[int64](ctx, s.state.reader, `SELECT COALESCE((SELECT id FROM decisions`+c.where()+` ORDER BY id DESC LIMIT 1 OFFSET ?), 0)`, append(c.args, n)...)
}

// latestLaunches returns launches and their replies, the latest first.
func latestLaunches(t tx, since, until nanos, limit int) ([]decisionRow, error) {
	return all[decisionRow](t.ctx, t, `SELECT * FROM decisions WHERE action IN `+launchActions+`
		AND at BETWEEN ? AND ? ORDER BY at DESC, id DESC LIMIT ?`, since, until, limit)
}

func decisionConditions(f api.DecisionFilter, cursor int64) (c conditions) {
	c.and("id > ?", cursor)
	if !f.Since.IsZero() { // ids rise with time, so the scan can start at the first match
		c.and("id >= (SELECT id FROM decisions WHERE at >= ? ORDER BY at, id LIMIT 1)", nanosOf(f.Since))
	}
	if !f.Until.IsZero() {
		c.and("at < ?", nanosOf(f.Until))
	}
	if f.Action != "" {
		c.and("action = ?", storable(f.Action))
	}
	if f.Type != "" {
		c.and("? IN (type, action)", storable(f.Type))
	}
	if f.Reason != "" {
		c.and("reason = ?", storable(f.Reason))
	}
	if f.Node != 0 {
		c.and("node_id = ?", f.Node)
	}
	if id := f.Container; id != 0 {
		// Other ids lie between a decision's first and last too, so its status then must place it in that line, or on that node.
		c.and(`first_id <= ? AND last_id >= ? AND (first_id = last_id OR (
			SELECT t.reason = '' AND t.state IN ('queued', 'locked') AND t.class_id = decisions.class_id
				OR t.node_id <> 0 AND t.node_id = decisions.node_id AND t.at = decisions.at
			FROM transitions t WHERE t.first_id BETWEEN ? AND ? AND t.last_id >= ? AND t.at <= decisions.at ORDER BY t.id + 0 DESC LIMIT 1))`,
			id, id, id-id%block, id, id)
	}
	return c
}

// A folder makes one entry of the repeats of a decision. All are stored, so that any span of time can be asked for.
type folder struct {
	entries []api.Decision
	ofOne   bool                   // the log is one container's, for which a place on a node is a success too
	open    map[decisionFields]int // the entries that may yet be repeated
}

// add reports false, and does nothing, if the row would make more than limit entries.
func (f *folder) add(row decisionRow, limit int) bool {
	key, at := row.decisionFields, row.At.time()
	key.Message, _, _ = strings.Cut(key.Message, "; next try at ")
	if i, seen := f.open[key]; seen && at.Sub(f.entries[i].LastAt) <= foldGap {
		e := &f.entries[i]
		e.Times, e.LastAt, e.Message = e.Times+1, at, row.Message
		return true
	}
	if len(f.entries) == limit {
		return false
	}
	if row.Action == "launched" || f.ofOne && row.Node != 0 { // what follows a success is a new story
		clear(f.open)
	}
	f.open[key] = len(f.entries)
	f.entries = append(f.entries, api.Decision{At: at, LastAt: at, Times: 1, Action: row.Action, Reason: row.Reason, Message: row.Message,
		Node: row.Node, Type: row.Type, Count: row.Count, First: row.First, Last: row.Last})
	return true
}

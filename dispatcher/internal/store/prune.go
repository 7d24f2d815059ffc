package store

import (
	"context"
	"time"
)

// keysPerPrune is how much one transaction removes, which holds up the loop.
const keysPerPrune = 1000

// A pruning removes some rows of one table. Both queries take args.
type pruning struct {
	find   string // the keys of rows to remove
	remove string // those of some keys, as [queriesForIDs] takes it
	args   []any
}

// Prune removes the history from before the cutoff, but for what explains a container that is still stored.
func (s *Store) Prune(ctx context.Context, cutoff time.Time) error {
	kept, err := queryOne[struct {
		Since nanos
		Class int64
	}](ctx, s.state.reader, `SELECT COALESCE((SELECT submitted_at FROM container_groups ORDER BY id LIMIT 1), last_step) AS since,
		COALESCE((SELECT MIN(class_id) FROM transitions), last_class + 1) AS class FROM cluster`)
	if err != nil {
		return err
	}
	old := nanosOf(cutoff)
	unneeded := min(old, kept.Since)
	for _, p := range []pruning{
		prune("decisions", "id", `at < ? AND (at < ? OR action NOT IN `+launchActions+`)`, old, unneeded),
		prune("summaries", "at", `at < (SELECT MAX(at) FROM summaries WHERE at <= ?)`, old),
		prune("menus", "at", `at < (SELECT MAX(at) FROM menus WHERE at <= ?)`, unneeded),
		prune("stalls", "began_at", `ended_at BETWEEN 1 AND ?`, old),
		prune("outages", "term", `ended_at < ?`, unneeded),
		prune("nodes", "id", `state = 'terminated' AND since < ?`, old),
		prune("launches", "id", `created_at < ? AND id NOT IN (SELECT launch_id FROM nodes)`, old),
		prune("waits", "class_id", `class_id < ? OR at < (SELECT MAX(at) FROM waits w WHERE w.class_id = waits.class_id AND w.at <= ?)`, kept.Class, unneeded),
		prune("classes", "id", `id < ?`, kept.Class),
	} {
		if err := s.carryOut(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func prune(table, key, condition string, args ...any) pruning {
	return pruning{`SELECT DISTINCT ` + key + ` FROM ` + table + ` WHERE (` + condition + `) LIMIT ?`,
		`DELETE FROM ` + table + ` WHERE ` + key + ` %s AND (` + condition + `)`, args}
}

// carryOut searches without the write lock, and takes it only to remove.
func (s *Store) carryOut(ctx context.Context, p pruning) error {
	for {
		keys, err := queryAll[int64](ctx, s.state.reader, p.find, append(p.args, keysPerPrune)...)
		if err != nil || len(keys) == 0 {
			return err
		}
		for query := range queriesForIDs(p.remove, keys) {
			if err := s.state.write(ctx, func(t tx) error { return t.exec(query, p.args...) }); err != nil {
				return err
			}
		}
	}
}

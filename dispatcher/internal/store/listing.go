package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	noID container.ID = math.MaxInt64 // is above every id

	// leastStride keeps a small page of a sparse filter from taking many steps.
	leastStride = 256

	// These select runs. What is left of a group that is being purged is its end.
	eachContainer = `SELECT id, id FROM containers`
	eachGroup     = `SELECT CASE WHEN first_id = last_id THEN first_id ELSE (SELECT MIN(c.id) FROM containers c WHERE c.id >= first_id) END, last_id FROM `

	namePrefix = `SUBSTR(name, 1, LENGTH(CAST(? AS TEXT))) = ?`
)

// A run is consecutive ids.
type run struct{ First, Last container.ID }

// A source is one condition of a filter, read from an index of its own. It
// returns, in order, all that meets the condition from an id up to a horizon.
type source func(t tx, from container.ID, stride int) (runs []run, horizon container.ID, err error)

// Containers returns up to limit containers that match and come after the given one.
func (s *Store) Containers(ctx context.Context, f api.Filter, after container.ID, limit int) (found []api.Container, err error) {
	err = s.state.read(ctx, func(t tx) error {
		ids, err := matching(t, f, after, limit)
		if err == nil {
			found, err = view(t, ids)
		}
		return err
	})
	return found, err
}

// matching returns the ids of a page.
//
// No index serves every mix of conditions, and a planner that picks the wrong one
// reads a million rows. So each condition is read from its own, and each skips
// to where the others have their next match.
func matching(t tx, f api.Filter, after container.ID, limit int) (ids []container.ID, err error) {
	sources := sourcesOf(f)
	if len(sources) == 0 {
		sources = append(sources, query(eachContainer+` WHERE id >= ? ORDER BY id LIMIT ?`))
	}
	for from, last := max(after+1, f.First), min(cmp.Or(f.Last, noID), noID-1); from <= last && len(ids) < limit; {
		matches, next, err := leap(t, f, sources, run{from, last}, max(limit, leastStride))
		if err != nil {
			return nil, err
		}
		for _, r := range matches {
			for id := r.First; id <= r.Last && len(ids) < limit; id++ {
				ids = append(ids, id)
			}
		}
		from = next
	}
	return ids, nil
}

// leap returns what all the sources agree on at the start of a run, and where to go on from.
func leap(t tx, f api.Filter, sources []source, within run, stride int) (matches []run, next container.ID, err error) {
	var rarest []run // those of the source that reaches furthest
	matches, horizon, furthest := []run{within}, within.Last, container.ID(0)
	for _, read := range sources {
		runs, itsHorizon, err := read(t, within.First, stride)
		if err != nil || len(runs) == 0 {
			return nil, noID, err
		}
		if itsHorizon > furthest {
			rarest, furthest = runs, itsHorizon
		}
		matches, horizon, within.First = intersect(matches, runs), min(horizon, itsHorizon), max(within.First, runs[0].First)
	}
	// To skip through a common condition for the sake of a rare one is to read it all.
	if few := idsIn(intersect(rarest, []run{{within.First, min(within.Last, furthest)}}), stride); len(few) > 0 && few[len(few)-1]-horizon > container.ID(stride) {
		matches, err = sift(t, f, few)
		return matches, min(furthest, within.Last) + 1, err
	}
	return intersect(matches, []run{{0, horizon}}), max(horizon+1, within.First), nil
}

// idsIn returns nil if there are more than most.
func idsIn(runs []run, most int) (ids []container.ID) {
	for _, r := range runs {
		if len(ids)+int(r.Last-r.First) >= most {
			return nil
		}
		for id := r.First; id <= r.Last; id++ {
			ids = append(ids, id)
		}
	}
	return ids
}

// sift returns those of some containers that match.
func sift(t tx, f api.Filter, ids []container.ID) (matches []run, err error) {
	const labelled = `EXISTS (SELECT 1 FROM labels l WHERE l.group_id = c.group_id AND l.name || '' = ?` // by the index of groups
	var c conditions
	c.add(`c.id %s AND g.id = c.group_id AND (ended_at = 0 OR ended_at >= ?)`, nanosOf(f.EndedSince))
	c.add(`CAST(? AS BIGINT) IN (0, g.id + 0) AND ? IN ('', owner || '') AND `+namePrefix, f.Group, f.Owner, f.NamePrefix, f.NamePrefix)
	for name, value := range f.Labels {
		c.add(labelled+` AND l.value = ?)`, name, value)
	}
	for _, name := range f.LabelNames {
		c.add(labelled+`)`, name)
	}
	var (
		id    int64
		state string
	)
	for query := range queriesForIDs(`SELECT c.id, state FROM containers c CROSS JOIN container_groups g`+c.clause()+` ORDER BY c.id`, ids) {
		err = cmp.Or(err, scanEach(t.ctx, t, query, c.args, []any{&id, &state}, func() {
			if len(f.States) == 0 || slices.Contains(f.States, container.State(state)) {
				matches = append(matches, run{container.ID(id), container.ID(id)})
			}
		}))
	}
	return matches, err
}

func intersect(a, b []run) (both []run) {
	for len(a) > 0 && len(b) > 0 {
		if r := (run{max(a[0].First, b[0].First), min(a[0].Last, b[0].Last)}); r.First <= r.Last {
			both = append(both, r)
		}
		if a[0].Last < b[0].Last {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return both
}

// byIndex ends a query with a condition: that a column has the last of the arguments
// as its value. The rows come from the index of that column and a key, from a place on.
//
// Given an equals sign, PostgreSQL may take the value for a common one and read the key's own
// index, so it is asked for an order that only the other has. SQLite could not seek to such a pair.
func byIndex(start, column, key, from string, args ...any) source {
	equal := query(start+fmt.Sprintf(`%s = ? AND %s >= %s ORDER BY %[2]s LIMIT ?`, column, key, from), args...)
	paired := query(start+fmt.Sprintf(`%s <= ? AND (%[1]s, %s) >= (?, %s) ORDER BY %[1]s, %[2]s LIMIT ?`, column, key, from), append(args, args[len(args)-1])...)
	return func(t tx, from container.ID, stride int) ([]run, container.ID, error) {
		if t.DriverName() == postgres {
			return paired(t, from, stride)
		}
		return equal(t, from, stride)
	}
}

// sourcesOf returns one for each condition of a filter, but for its first and last id.
func sourcesOf(f api.Filter) (sources []source) {
	const (
		fromGroup = `COALESCE((SELECT group_id FROM containers WHERE id >= ? ORDER BY id LIMIT 1), 9223372036854775807)`
		labelled  = eachGroup + `labels l JOIN container_groups g ON g.id = l.group_id WHERE l.name = ? AND `
		groups    = eachGroup + `container_groups`
	)
	if f.Group != 0 {
		sources = append(sources, query(groups+` WHERE id = ? AND last_id >= ? LIMIT ?`, f.Group))
	}
	for _, name := range slices.Sorted(maps.Keys(f.Labels)) {
		sources = append(sources, byIndex(labelled, "l.value", "l.group_id", fromGroup, name, f.Labels[name]))
	}
	for _, name := range f.LabelNames {
		sources = append(sources, query(labelled+`l.group_id >= `+fromGroup+` ORDER BY l.group_id LIMIT ?`, name))
	}
	if f.NamePrefix != "" {
		sources = append(sources, query(groups+` WHERE `+namePrefix+` AND id >= `+fromGroup+` ORDER BY id LIMIT ?`, f.NamePrefix, f.NamePrefix))
	}
	if f.Owner != "" {
		sources = append(sources, byIndex(groups+` WHERE `, "owner", "id", fromGroup, f.Owner))
	}
	var states []source
	for _, state := range f.States {
		states = append(states, byIndex(eachContainer+` WHERE `, "state", "id", "?", state))
	}
	if len(states) > 0 {
		sources = append(sources, union(states))
	}
	if !f.EndedSince.IsZero() {
		sources = append(sources, query(eachContainer+` WHERE (ended_at = 0 OR ended_at >= ?) AND id >= ? ORDER BY id LIMIT ?`, nanosOf(f.EndedSince)))
	}
	return sources
}

// query is a source whose last two parameters are the first id and the stride.
func query(text string, args ...any) source {
	return func(t tx, from container.ID, stride int) ([]run, container.ID, error) {
		var (
			runs        []run
			first, last int64
		)
		err := scanEach(t.ctx, t, text, append(slices.Clip(args), from, stride), []any{&first, &last}, func() { runs = append(runs, run{container.ID(first), container.ID(last)}) })
		if len(runs) < stride {
			return runs, noID - 1, err
		}
		return runs, runs[len(runs)-1].Last, err
	}
}

func union(sources []source) source {
	return func(t tx, from container.ID, stride int) (runs []run, horizon container.ID, err error) {
		horizon = noID - 1
		for _, read := range sources {
			more, itsHorizon, err := read(t, from, stride)
			if err != nil {
				return nil, 0, err
			}
			runs, horizon = append(runs, more...), min(horizon, itsHorizon)
		}
		slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.First, b.First) })
		return slices.Compact(runs), horizon, nil
	}
}

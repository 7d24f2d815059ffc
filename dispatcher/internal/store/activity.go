package store

// This file reads just enough about recent changes to tell which streams have
// something new. Package watch does that once on behalf of all of them.

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// containersPerActivity bounds the memory of one [Activity].
const containersPerActivity = 16_384

// An Activity says which containers have had events in a range of transitions.
type Activity struct {
	Containers []container.ID // in order, without repeats

	// Next is the first transition after the range. If the database has lost its
	// latest commits, as it can in a failover, Next may be before the start of the range.
	Next int64

	More bool // whether later transitions are stored already
}

// ActivitySince returns the activity in a range that begins at a transition.
func (s *Store) ActivitySince(ctx context.Context, first int64) (Activity, error) {
	// This runs after most commits. It is one statement so that it needs no transaction.
	const query = `
		SELECT last_transition, COALESCE(t.id, 0), COALESCE(t.first_id, 0), COALESCE(t.last_id, 0)
		FROM cluster LEFT JOIN transitions t ON t.id BETWEEN ? AND ? AND t.was <> t.state
		ORDER BY t.id`
	var latest, transition, firstID, lastID int64
	var ids []container.ID
	until := first + transitionsPerRead
	into := []any{&latest, &transition, &firstID, &lastID}
	err := scanEach(ctx, s.state.reader, query, []any{first, until}, into, func() {
		if transition == 0 || transition > until {
			return // the join found no transition, or the range has been cut short below
		}
		for id := firstID; id <= lastID; id++ {
			ids = append(ids, container.ID(id))
		}
		if len(ids) >= containersPerActivity {
			until = transition
		}
	})
	if err != nil {
		return Activity{}, err
	}
	slices.Sort(ids)
	return Activity{Containers: slices.Compact(ids), Next: min(until, latest) + 1, More: until < latest}, nil
}

// GroupFacts is what a filter of events can ask about a group.
type GroupFacts struct {
	ID          container.GroupID
	First, Last container.ID
	Owner       string
	Labels      map[string]string
}

// ScanGroupsOf calls visit for the groups of some containers, at least once
// each. It reads their labels only if asked. visit must not keep its argument.
func (s *Store) ScanGroupsOf(ctx context.Context, ids []container.ID, withLabels bool, visit func(*GroupFacts)) error {
	const (
		selectGroup = `SELECT g.id, g.first_id, g.last_id, g.owner, `
		from        = ` FROM (SELECT DISTINCT group_id FROM containers WHERE id %s) c CROSS JOIN container_groups g`
		where       = ` WHERE g.id = c.group_id`
	)
	template := selectGroup + `'', ''` + from + where
	if withLabels {
		template = selectGroup + `COALESCE(l.name, ''), COALESCE(l.value, '')` +
			from + ` LEFT JOIN labels l ON l.group_id = g.id` + where + ` ORDER BY c.group_id`
	}

	var (
		id, first, last    int64
		owner, name, value string
	)
	// A group has one row for each label, so it is complete only when the next begins.
	group := GroupFacts{Labels: map[string]string{}}
	collect := func() {
		if group.ID != container.GroupID(id) {
			if group.ID != 0 {
				visit(&group)
			}
			clear(group.Labels)
			group.ID = container.GroupID(id)
			group.First = container.ID(first)
			group.Last = container.ID(last)
			group.Owner = owner
		}
		if name != "" {
			group.Labels[name] = value
		}
	}
	for query := range queriesForIDs(template, ids) {
		err := scanEach(ctx, s.state.reader, query, nil, []any{&id, &first, &last, &owner, &name, &value}, collect)
		if err != nil {
			return err
		}
	}
	if group.ID != 0 {
		visit(&group)
	}
	return nil
}

// An OutputProgress changes whenever a stream that follows a container's output has something to do.
type OutputProgress struct {
	State     container.State // empty if the container has been purged
	Attempts  int
	LastPiece string // identifies the last piece of output; empty unless the container is on a node
}

// OutputProgress returns the progress of each of some containers.
func (s *Store) OutputProgress(ctx context.Context, ids []container.ID) (map[container.ID]OutputProgress, error) {
	progress := make(map[container.ID]OutputProgress, len(ids))
	var id, attempts int64
	var text string

	for query := range queriesForIDs(`SELECT id, state, attempts FROM containers WHERE id %s`, ids) {
		var started []string // as rows of a VALUES clause
		err := scanEach(ctx, s.state.reader, query, nil, []any{&id, &text, &attempts}, func() {
			state := container.State(text)
			progress[container.ID(id)] = OutputProgress{State: state, Attempts: int(attempts)}
			if state == container.Locked || state == container.Running {
				started = append(started, "("+strconv.FormatInt(id, 10)+")")
			}
		})
		if err != nil {
			return nil, err
		}
		if len(started) == 0 {
			continue
		}

		err = scanEach(ctx, s.output.reader, selectLastPieces(started), nil, []any{&id, &text}, func() {
			found := progress[container.ID(id)]
			found.LastPiece = text
			progress[container.ID(id)] = found
		})
		if err != nil {
			return nil, err
		}
	}
	return progress, nil
}

// selectLastPieces seeks to the end of each container's output, where GROUP BY would read all of it.
func selectLastPieces(rows []string) string {
	return `
		WITH followed (id) AS (VALUES ` + strings.Join(rows, ",") + `)
		SELECT followed.id, COALESCE((
			SELECT attempt || '-' || ends_at
			FROM output
			WHERE container_id = followed.id
			ORDER BY attempt DESC, ends_at DESC
			LIMIT 1
		), '')
		FROM followed`
}

package store

import (
	"cmp"
	"context"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A Glance is the little of a container that engines poll for.
type Glance struct {
	ID      container.ID
	State   container.State
	Reason  container.ReasonCode // its own, and not that of its place in line
	Outcome container.OutcomeCode
}

// Glance returns one container, or ErrNotFound if there is none or it is not the owner's. No owner stands for any.
func (s *Store) Glance(ctx context.Context, id container.ID, owner string) (Glance, error) {
	return queryOne[Glance](ctx, s.state.reader, `SELECT c.id, state, reason, outcome FROM containers c JOIN classes k ON k.id = c.class_id
		WHERE c.id = ? AND ? IN ('', k.owner)`, id, owner)
}

// Glances is [Store.Containers] at a fraction of the cost.
func (s *Store) Glances(ctx context.Context, f api.Filter, after container.ID, limit int) (found []Glance, err error) {
	const glances = `SELECT id, state, reason, outcome FROM containers WHERE `
	var (
		id                     int64
		state, reason, outcome string
	)
	into, visit := []any{&id, &state, &reason, &outcome}, func() {
		found = append(found, Glance{container.ID(id), container.State(state), container.ReasonCode(reason), container.OutcomeCode(outcome)})
	}
	found = make([]Glance, 0, limit)
	if len(sourcesOf(f)) == 0 && f.First+f.Last == 0 {
		err = scanEach(ctx, s.state.reader, glances+`id > ? ORDER BY id LIMIT ?`, []any{after, limit}, into, visit)
		return found, err
	}
	err = s.state.read(ctx, func(t tx) error {
		ids, err := matching(t, f, after, limit)
		return cmp.Or(err, scanByIDs(t, glances+`id %s ORDER BY id`, ids, into, visit))
	})
	return found, err
}

// A Detail is all that is stored of a container, but for its output and its history.
type Detail struct {
	api.Container
	Task   string      // the TES task that it was made from, if any
	Record wire.Record // of its last attempt, once it has ended
}

// Details returns those of the containers that exist.
func (s *Store) Details(ctx context.Context, of []Glance) (details []Detail, err error) {
	ids := make([]container.ID, len(of))
	for i := range of {
		ids[i] = of[i].ID
	}
	byID := map[container.ID]*Detail{}
	err = s.state.read(ctx, func(t tx) error {
		containers, err := view(t, ids)
		details = make([]Detail, len(containers))
		for i, c := range containers {
			details[i].Container, byID[c.ID] = c, &details[i]
		}
		var (
			id   int64
			task string
		)
		return cmp.Or(err, scanByIDs(t, `SELECT c.id, g.task FROM containers c JOIN container_groups g ON g.id = c.group_id WHERE c.id %s`, ids,
			[]any{&id, &task}, func() { cmp.Or(byID[container.ID(id)], &Detail{}).Task = task }))
	})
	if err != nil {
		return nil, err
	}
	// A record is stored before its container ends, so this later read finds it.
	return details, s.output.read(ctx, func(t tx) error {
		var (
			id, attempt int64
			record      string
		)
		return scanByIDs(t, `SELECT container_id, attempt, record FROM records WHERE container_id %s`, ids, []any{&id, &attempt, &record}, func() {
			if d := byID[container.ID(id)]; d != nil && d.State.Ended() && d.Attempts == int(attempt) {
				d.Record = decodeJSON[wire.Record](record)
			}
		})
	})
}

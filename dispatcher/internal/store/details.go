package store

import (
	"context"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// Workflow engines poll thousands of containers for their state, and ask for the
// details of few. So there is a very small view of a container, and a very full one.

// A ContainerStatus is the few columns of a container that say how far it has come.
type ContainerStatus struct {
	ID      container.ID
	State   container.State
	Reason  container.ReasonCode // only a reason of its own, never that of its class's queue
	Outcome container.OutcomeCode
}

// ContainerStatus returns one container. It fails with [ErrNotFound] if there is none, or
// if it belongs to another owner. An empty owner matches any.
func (s *Store) ContainerStatus(ctx context.Context, id container.ID, owner string) (ContainerStatus, error) {
	return queryOne[ContainerStatus](ctx, s.state.reader, `
		SELECT c.id, state, reason, outcome
		FROM containers c
		JOIN classes k ON k.id = c.class_id
		WHERE c.id = ? AND ? IN ('', k.owner)`,
		id, owner)
}

// ContainerStatuses lists the same containers as [Store.Containers], at a fraction of the cost.
func (s *Store) ContainerStatuses(
	ctx context.Context, filter api.Filter, after container.ID, limit int,
) ([]ContainerStatus, error) {
	const selectColumns = `SELECT id, state, reason, outcome FROM containers`
	var (
		id                     int64
		state, reason, outcome string
	)
	into := []any{&id, &state, &reason, &outcome}
	found := make([]ContainerStatus, 0, limit)
	collect := func() {
		found = append(found, ContainerStatus{
			ID:      container.ID(id),
			State:   container.State(state),
			Reason:  container.ReasonCode(reason),
			Outcome: container.OutcomeCode(outcome),
		})
	}

	matchesAll := len(sourcesOf(filter)) == 0 && filter.First == 0 && filter.Last == 0
	if matchesAll {
		const query = selectColumns + ` WHERE id > ? ORDER BY id LIMIT ?`
		err := scanEach(ctx, s.state.reader, query, []any{after, limit}, into, collect)
		return found, err
	}
	err := s.state.read(ctx, func(t tx) error {
		ids, err := findPage(t, filter, after, limit)
		if err != nil {
			return err
		}
		return scanByIDs(t, selectColumns+` WHERE id %s ORDER BY id`, ids, into, collect)
	})
	return found, err
}

// A Detail is everything that is stored about a container, except its output and its history.
type Detail struct {
	api.Container
	Task   string      // the TES task that it was made from, if any
	Record wire.Record // the record of its last attempt, once it has ended
}

// Details returns the details of some containers, in order of id. It leaves out those that no longer exist.
func (s *Store) Details(ctx context.Context, containers []ContainerStatus) ([]Detail, error) {
	ids := idsOf(containers)
	var details []Detail
	byID := map[container.ID]*Detail{}
	err := s.state.read(ctx, func(t tx) error {
		found, err := readContainers(t, ids)
		if err != nil {
			return err
		}
		details = make([]Detail, len(found))
		for i := range found {
			details[i].Container = found[i]
			byID[found[i].ID] = &details[i]
		}
		return fillInTasks(t, ids, byID)
	})
	if err != nil {
		return nil, err
	}

	// Records are in the other schema, and so in another snapshot. A record is
	// stored before its container ends, so reading it second cannot miss it.
	err = s.output.read(ctx, func(t tx) error { return fillInRecords(t, ids, byID) })
	return details, err
}

// CountDetailsThatFit returns how many of some containers, from the first, are
// small enough for their [Store.Details] to be one page. That is at least one, if there are any.
func (s *Store) CountDetailsThatFit(ctx context.Context, containers []ContainerStatus) (int, error) {
	const selectGroupSizes = `
		SELECT c.id, OCTET_LENGTH(g.request) + OCTET_LENGTH(g.task)
		FROM containers c
		JOIN container_groups g ON g.id = c.group_id
		WHERE c.id %s`
	const selectRecordSizes = `SELECT container_id, OCTET_LENGTH(record) FROM records WHERE container_id %s`

	ids := idsOf(containers)
	var groupSizes, recordSizes map[container.ID]int
	err := s.state.read(ctx, func(t tx) (err error) {
		groupSizes, err = readSizes(t, selectGroupSizes, ids)
		return err
	})
	if err != nil {
		return 0, err
	}
	err = s.output.read(ctx, func(t tx) (err error) {
		recordSizes, err = readSizes(t, selectRecordSizes, ids)
		return err
	})
	if err != nil {
		return 0, err
	}

	total := 0
	for i, id := range ids {
		total += groupSizes[id] + recordSizes[id]
		if total > maxPageRequestBytes && i > 0 {
			return i, nil
		}
	}
	return len(ids), nil
}

func idsOf(containers []ContainerStatus) []container.ID {
	ids := make([]container.ID, len(containers))
	for i := range containers {
		ids[i] = containers[i].ID
	}
	return ids
}

func fillInTasks(t tx, ids []container.ID, details map[container.ID]*Detail) error {
	const query = `
		SELECT c.id, g.task
		FROM containers c
		JOIN container_groups g ON g.id = c.group_id
		WHERE c.id %s`
	var id int64
	var task string
	return scanByIDs(t, query, ids, []any{&id, &task}, func() {
		if detail, ok := details[container.ID(id)]; ok {
			detail.Task = task
		}
	})
}

func fillInRecords(t tx, ids []container.ID, details map[container.ID]*Detail) error {
	const query = `SELECT container_id, attempt, record FROM records WHERE container_id %s`
	var id, attempt int64
	var record string
	return scanByIDs(t, query, ids, []any{&id, &attempt, &record}, func() {
		detail, ok := details[container.ID(id)]
		if ok && detail.State.Ended() && detail.Attempts == int(attempt) {
			detail.Record = decodeJSON[wire.Record](record)
		}
	})
}

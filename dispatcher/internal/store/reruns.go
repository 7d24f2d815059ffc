package store

// This file stores and follows the links between containers and their replacements.

import (
	"context"
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// Requests is [Store.Request] for many groups. It leaves out those that are purged or damaged.
func (s *Store) Requests(ctx context.Context, ids []container.GroupID) (map[container.GroupID]container.Request, error) {
	const query = `SELECT id, request, task FROM container_groups WHERE id %s`
	var id int64
	var text, task string
	requests := make(map[container.GroupID]container.Request, len(ids))
	err := s.state.read(ctx, func(t tx) error {
		return scanByIDs(t, query, ids, []any{&id, &text, &task}, func() {
			request, err := parseRequest(text)
			if err == nil {
				request.Task = task
				requests[container.GroupID(id)] = request
			}
		})
	})
	return requests, err
}

// storeReplacements links the containers of new groups with those that they replace, if they do.
func (c *commit) storeReplacements(groups []model.Group) {
	var pairs [][2]int64 // the id of the new container, and of the old one
	for i := range groups {
		for offset, old := range groups[i].Replaces {
			pairs = append(pairs, [2]int64{int64(groups[i].First) + int64(offset), int64(old)})
		}
	}
	if len(pairs) == 0 {
		return
	}

	// Both databases can turn a JSON array into rows, so many scattered containers take one statement.
	const pairsPerStatement = 16384
	rows := `(SELECT value ->> 0 AS new_id, value ->> 1 AS old_id FROM json_each(?))`
	if c.DriverName() == postgres {
		rows = `(SELECT CAST(value ->> 0 AS BIGINT) AS new_id, CAST(value ->> 1 AS BIGINT) AS old_id
			FROM jsonb_array_elements(CAST(? AS JSONB)))`
	}
	c.flush(containerRows)
	for batch := range slices.Chunk(pairs, pairsPerStatement) {
		list := asJSON[[][2]int64]{batch}
		c.run(`UPDATE containers SET replaces = p.old_id FROM `+rows+` p WHERE containers.id = p.new_id`, list)
		c.run(`UPDATE containers SET replaced_by = p.new_id FROM `+rows+` p WHERE containers.id = p.old_id`, list)
	}
}

// storeChangedDependencies rewrites the dependencies of groups that exist.
func (c *commit) storeChangedDependencies(groups []model.StoredGroup) {
	for _, group := range groups {
		c.flush(groupRows) // the group may have been submitted in this same step
		c.run(`UPDATE container_groups SET dependencies = ? WHERE id = ?`,
			asJSON[*model.Dependencies]{group.Dependencies}, group.Group)
	}
}

// replacingGroups returns the groups that replace some of a group's containers.
func replacingGroups(t tx, group container.GroupID) ([]container.GroupID, error) {
	ids, err := queryAll[container.ID](t.ctx, t,
		`SELECT c.replaced_by FROM container_groups g`+joinContainers(t)+` WHERE g.id = ? AND c.replaced_by <> 0`, group)
	if err != nil {
		return nil, err
	}
	groups, err := groupsOfContainers(t, ids)
	return slices.Compact(slices.Sorted(slices.Values(groups))), err
}

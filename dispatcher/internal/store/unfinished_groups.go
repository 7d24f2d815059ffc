package store

import (
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// maxUnfinishedGroups bounds the groups that are followed for the estimated finish of a run. The earliest are taken.
const maxUnfinishedGroups = 20_000

// readUnfinishedGroups returns [model.Tallies.Unfinished], for containers that have the given tallies.
func readUnfinishedGroups(t tx, filter api.SummaryFilter, tallies []model.Tally) ([]model.UnfinishedGroup, error) {
	if !slices.ContainsFunc(tallies, func(tally model.Tally) bool { return tally.Reason == container.Dependency }) {
		return nil, nil
	}

	type groupTallyRow struct {
		Group       container.GroupID `db:"id"`
		Kind        model.KindID      `db:"kind_id"`
		NotRunning  int               `db:"not_running"`
		Pending     int               `db:"pending"`
		LastStarted nanos             `db:"last_started"`
	}
	const columns = `g.id, g.kind_id, MAX(c.started_at) AS last_started,
		SUM(CASE WHEN c.state = 'running' THEN 0 ELSE 1 END) AS not_running,
		SUM(CASE WHEN c.state = 'pending' THEN 1 ELSE 0 END) AS pending`
	from, where := selectedGroups(filter)
	where.add(`c.state || '' IN ` + unfinishedStates)
	query := `SELECT ` + columns + from + joinContainers(t) + where.clause() + ` GROUP BY g.id, g.kind_id ORDER BY g.id LIMIT ?`
	rows, err := queryAll[groupTallyRow](t.ctx, t, query, append(where.args, maxUnfinishedGroups)...)
	if err != nil {
		return nil, err
	}

	var pending []container.GroupID
	for _, row := range rows {
		if row.Pending > 0 {
			pending = append(pending, row.Group)
		}
	}
	parents, err := readParentsOf(t, pending)
	if err != nil {
		return nil, err
	}

	groups := make([]model.UnfinishedGroup, len(rows))
	for i, row := range rows {
		groups[i] = model.UnfinishedGroup{Group: row.Group, Kind: row.Kind, Parents: parents[row.Group]}
		if row.NotRunning == 0 {
			groups[i].AllStarted = row.LastStarted.time()
		}
	}
	return groups, nil
}

// readParentsOf returns the groups that each of some groups depends on.
func readParentsOf(t tx, groups []container.GroupID) (map[container.GroupID][]container.GroupID, error) {
	var id int64
	var encoded string
	parents := map[container.GroupID][]container.GroupID{}
	err := scanByIDs(t, `SELECT id, dependencies FROM container_groups WHERE id %s`, groups, []any{&id, &encoded}, func() {
		dependencies := decodeJSON[model.Dependencies](encoded)
		parents[container.GroupID(id)] = dependencies.ParentGroups()
	})
	return parents, err
}

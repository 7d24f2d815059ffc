package store

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// Ancestors returns, in order, the groups that are named or have a container
// that is. One that has begun to be purged is left out, since it no longer tells how all of it ended.
func (s *Store) Ancestors(ctx context.Context, named model.Selector) (ancestors []model.ParentGroup, err error) {
	if len(named.IDs)+len(named.Groups) == 0 {
		return nil, nil
	}
	err = s.state.read(ctx, func(t tx) error {
		owning, err := queryByIDs[container.GroupID](t, `SELECT DISTINCT group_id FROM containers WHERE id %s`, named.IDs)
		if err != nil {
			return err
		}
		rows, err := queryByIDs[struct {
			spanRow
			Owner, Request string
			Unfinished     bool
		}](t, `SELECT id, first_id, last_id, owner, request,
			EXISTS (SELECT 1 FROM containers c WHERE c.state IN `+unfinishedStates+` AND c.id BETWEEN g.first_id AND g.last_id) AS unfinished
			FROM container_groups g WHERE id %s AND EXISTS (SELECT 1 FROM containers c WHERE c.id = g.first_id) ORDER BY id`, append(owning, named.Groups...))
		for _, row := range rows {
			r, _ := parseRequest(row.Request) // a damaged one has no name
			a := model.ParentGroup{Span: row.span(), Owner: row.Owner, Name: r.Name, FirstIndex: r.FirstIndex, Ended: !row.Unfinished}
			if a.Ended && err == nil {
				a.Failures, err = readFailures(t, idRange{row.First, row.Last})
			}
			ancestors = append(ancestors, a)
		}
		return err
	})
	return ancestors, err
}

// readFailures returns the containers of a run that failed or were cancelled.
func readFailures(t tx, within idRange) (failures []model.Transition, err error) {
	byFirst := map[container.ID]model.Transition{}
	for _, state := range []container.State{container.Failed, container.Cancelled} {
		ids, err := queryAll[int64](t.ctx, t, `SELECT id FROM containers WHERE state = ? AND id BETWEEN ? AND ? ORDER BY id`, state, within.first, within.last)
		if err != nil {
			return nil, err
		}
		var runs []model.Transition
		for _, id := range ids {
			runs = model.AppendTransition(runs, &model.Transition{First: container.ID(id), Last: container.ID(id), Status: model.Status{State: state}})
		}
		for _, r := range runs {
			byFirst[r.First] = r
		}
	}
	return slices.SortedFunc(maps.Values(byFirst), func(a, b model.Transition) int { return cmp.Compare(a.First, b.First) }), nil
}

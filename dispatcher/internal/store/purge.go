package store

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	groupsPerLook = 2000
	// outputPerPurge is how many containers' output goes in one transaction, which holds up new output.
	outputPerPurge = 256
)

// Expired looks at some of the groups that follow one, and returns those that
// had wholly ended before the cutoff and whose event log has all of them. It
// returns the group to go on after, or 0 if no later one can have expired.
func (s *Store) Expired(ctx context.Context, cutoff time.Time, after container.GroupID) (expired []model.Span, next container.GroupID, err error) {
	rows, err := queryAll[struct {
		spanRow
		Verdict string
	}](ctx, s.state.reader, `SELECT id, first_id, last_id, CASE
			WHEN submitted_at >= ? THEN 'young'
			WHEN EXISTS (SELECT 1 FROM containers c WHERE c.state IN `+unfinishedStates+` AND c.id BETWEEN g.first_id AND g.last_id)
				OR EXISTS (SELECT 1 FROM event_logs l WHERE l.owner = g.owner AND l.path = g.event_log)
				OR EXISTS (SELECT 1 FROM containers c WHERE c.id BETWEEN g.first_id AND g.last_id AND c.ended_at >= ?) THEN 'kept'
			ELSE 'expired' END AS verdict
		FROM container_groups g WHERE id > ? ORDER BY id LIMIT ?`, nanosOf(cutoff), nanosOf(cutoff), after, groupsPerLook)
	for _, row := range rows {
		switch next = row.Group; row.Verdict {
		case "young":
			return expired, 0, nil
		case "expired":
			expired = append(expired, row.span())
		}
	}
	return expired, next, err
}

// BeginPurge removes the output of the runs, and returns the event that removes the rest of them.
func (s *Store) BeginPurge(ctx context.Context, runs []model.PurgeRun) (model.Purge, error) {
	purge := model.Purge{Runs: runs, States: map[container.State]int{}}
	for _, r := range runs {
		counts, err := queryAll[struct {
			State container.State
			Count int
		}](ctx, s.state.reader, `SELECT state || '' AS state, COUNT(*) AS count FROM containers WHERE id BETWEEN ? AND ? GROUP BY 1`, r.First, r.Last)
		for _, row := range counts {
			purge.States[row.State] += row.Count
		}
		for first := r.First; first <= r.Last && err == nil; first += outputPerPurge {
			err = s.output.write(ctx, func(t tx) error {
				last := min(r.Last, first+outputPerPurge-1)
				return cmp.Or(t.exec(`DELETE FROM output WHERE container_id BETWEEN ? AND ?`, first, last),
					t.exec(`DELETE FROM records WHERE container_id BETWEEN ? AND ?`, first, last))
			})
		}
		if err != nil {
			return purge, err
		}
	}
	return purge, nil
}

const (
	purgeContainers = `DELETE FROM containers WHERE id BETWEEN ? AND ?`
	// A row of history goes with the last of its containers.
	purgeTransitions = `DELETE FROM transitions WHERE first_id BETWEEN ? AND ? AND last_id >= ?
		AND NOT EXISTS (SELECT 1 FROM containers c WHERE c.id BETWEEN transitions.first_id AND transitions.last_id)`
	purgeGroups = `DELETE FROM container_groups WHERE id BETWEEN ? AND ?`
	purgeLabels = `DELETE FROM labels WHERE group_id BETWEEN ? AND ?`
	// A receipt goes with the last of its groups.
	purgeReceipts = `DELETE FROM receipts WHERE first_group BETWEEN (SELECT COALESCE(MAX(first_group), 0) FROM receipts WHERE first_group <= ?) AND ?
		AND NOT EXISTS (SELECT 1 FROM container_groups g WHERE g.id BETWEEN receipts.first_group AND receipts.last_group)`
)

func (c *commit) purge(runs []model.PurgeRun) {
	for _, r := range runs {
		c.run(purgeContainers, r.First, r.Last)
		c.run(purgeTransitions, r.First-r.First%blockSize, r.Last, r.First)
		for _, query := range []string{purgeGroups, purgeLabels, purgeReceipts} {
			c.run(query, r.FirstGroup, r.LastGroup)
		}
	}
}

package store

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// chargesPerRollUp is about how many one transaction moves, which holds up the loop.
const chargesPerRollUp = 1000

type chargeRow struct {
	Kind       model.ChargeKind
	Owner      string
	Group      container.GroupID `db:"group_id"`
	Began      nanos             `db:"began_at"`
	Ended      nanos             `db:"ended_at"`
	Cost       float64
	CPUSeconds float64 `db:"cpu_seconds"`
}

// within returns the part of a charge that is from since and before until.
func (r chargeRow) within(since, until nanos) chargeRow {
	share, length := 0.0, r.Ended-r.Began
	if r.Began, r.Ended = max(r.Began, since), min(r.Ended, until); length > 0 {
		share = float64(max(0, r.Ended-r.Began)) / float64(length)
	} else if r.Began == r.Ended && r.Ended < until {
		share = 1
	}
	r.Cost, r.CPUSeconds = r.Cost*share, r.CPUSeconds*share
	return r
}

// RollUp adds the charges that ended before the cutoff to the sums of their hours, with
// their groups' labels. So it must come before those groups are purged.
func (s *Store) RollUp(ctx context.Context, cutoff time.Time) error {
	for {
		ends, err := queryAll[nanos](ctx, s.state.reader, `SELECT ended_at FROM charges WHERE ended_at < ? ORDER BY ended_at LIMIT ?`, nanosOf(cutoff), chargesPerRollUp)
		if err != nil || len(ends) == 0 {
			return err
		}
		if err := s.state.write(ctx, func(t tx) error { return rollUp(t, ends[len(ends)-1]) }); err != nil {
			return err
		}
	}
}

type rollupKey struct {
	hour          nanos
	kind          model.ChargeKind
	owner, labels string
}

func rollUp(t tx, last nanos) error {
	charges, err := queryAll[chargeRow](t.ctx, t, `DELETE FROM charges WHERE ended_at <= ? RETURNING *`, last)
	if err != nil {
		return err
	}
	labels, err := labelsOf(t, charges)
	sums := map[rollupKey]chargeRow{}
	for _, charge := range charges {
		const hour = nanos(time.Hour)
		for at := charge.Began - charge.Began%hour; at < max(charge.Ended, charge.Began+1); at += hour {
			key, part := rollupKey{at, charge.Kind, charge.Owner, cmp.Or(labels[charge.Group], "{}")}, charge.within(at, at+hour)
			if sum, ok := sums[key]; ok {
				part.Began, part.Ended, part.Cost, part.CPUSeconds = min(part.Began, sum.Began), max(part.Ended, sum.Ended), part.Cost+sum.Cost, part.CPUSeconds+sum.CPUSeconds
			}
			sums[key] = part
		}
	}
	for key, sum := range sums {
		err = cmp.Or(err, t.exec(`INSERT INTO rollups (hour, digest, kind, owner, labels, began_at, ended_at, cost, cpu_seconds) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT (hour, digest) DO UPDATE SET cost = rollups.cost + excluded.cost, cpu_seconds = rollups.cpu_seconds + excluded.cpu_seconds,
				began_at = CASE WHEN excluded.began_at < rollups.began_at THEN excluded.began_at ELSE rollups.began_at END,
				ended_at = CASE WHEN excluded.ended_at > rollups.ended_at THEN excluded.ended_at ELSE rollups.ended_at END`,
			key.hour, hashOf(string(key.kind) + "\x00" + key.owner + "\x00" + key.labels)[:32], key.kind, key.owner, key.labels, sum.Began, sum.Ended, sum.Cost, sum.CPUSeconds))
	}
	return err
}

// labelsOf returns those of each charge's group, as JSON.
func labelsOf(t tx, charges []chargeRow) (map[container.GroupID]string, error) {
	groups := make([]container.GroupID, len(charges))
	for i := range charges {
		groups[i] = charges[i].Group
	}
	rows, err := queryByIDs[struct {
		Group       container.GroupID `db:"group_id"`
		Name, Value string
	}](t, `SELECT group_id, name, value FROM labels WHERE group_id %s`, groups)
	sets, texts := map[container.GroupID]map[string]string{}, map[container.GroupID]string{}
	for _, row := range rows {
		if sets[row.Group] == nil {
			sets[row.Group] = map[string]string{}
		}
		sets[row.Group][row.Name] = row.Value
	}
	for group, set := range sets {
		text, _ := json.Marshal(set) // strings always encode
		texts[group] = string(text)
	}
	return texts, err
}

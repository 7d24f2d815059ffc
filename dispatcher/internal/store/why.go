package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// A spell is a time in which a container had one state and one reason.
type spell struct {
	At       nanos            `db:"at"`
	Class    model.ClassID    `db:"class_id"`
	State    container.State  `db:"state"`
	Node     container.NodeID `db:"node_id"`
	Attempts int              `db:"attempts"`
	Note     string           `db:"note"`
	reasonRow
}

// Why tells a container's story up to the given moment, from history alone.
// It fails with ErrNotFound if the container did not exist then.
func (s *Store) Why(ctx context.Context, id container.ID, at time.Time) (api.Why, error) {
	var spells []spell
	until := forever
	if !at.IsZero() {
		until = nanosOf(at)
	}
	err := s.state.read(ctx, func(t tx) (err error) {
		spells, err = all[spell](ctx, t, `SELECT at, class_id, state, node_id, attempts, note, reason, message FROM transitions
			WHERE first_id BETWEEN ? AND ? AND last_id >= ? AND at <= ? ORDER BY id`, id-id%block, id, id, until)
		if err != nil {
			return err
		}
		if len(spells) == 0 {
			return ErrNotFound
		}
		if spells, err = withWaits(t, id, spells, until); err != nil {
			return err
		}
		spells, err = withOutages(t, spells, until)
		return err
	})
	if err != nil {
		return api.Why{}, err
	}
	return tell(spells), nil
}

// withWaits splits each spell in line by the reasons that the class gave to the container's place.
func withWaits(t tx, id container.ID, spells []spell, until nanos) ([]spell, error) {
	var split []spell
	for i, s := range spells {
		last := until
		if i+1 < len(spells) {
			last = spells[i+1].At - 1
		}
		if !inLine(s.State, s.Code) || last < s.At {
			split = append(split, s)
			continue
		}
		rows, err := all[waitRow](t.ctx, t, `SELECT * FROM waits WHERE class_id = ? AND from_id <= ?
			AND at BETWEEN (SELECT COALESCE(MAX(at), 0) FROM waits WHERE class_id = ? AND at <= ?) AND ? ORDER BY at, from_id`, s.Class, id, s.Class, s.At, last)
		if err != nil {
			return nil, err
		}
		if len(rows) == 0 || rows[0].At > s.At {
			split = append(split, s)
			s.Note = ""
		}
		for j, row := range rows {
			if nearest := j+1 == len(rows) || rows[j+1].At != row.At; nearest && row.reasonRow != s.reasonRow {
				s.At, s.reasonRow = max(s.At, row.At), row.reasonRow
				split = append(split, s)
				s.Note = ""
			}
		}
	}
	return split, nil
}

type outageRow struct {
	Began nanos `db:"began_at"`
	Ended nanos `db:"ended_at"`
}

// withOutages marks the times in which the container waited and no dispatcher ran.
func withOutages(t tx, spells []spell, until nanos) ([]spell, error) {
	outages, err := all[outageRow](t.ctx, t, `SELECT began_at, ended_at FROM outages WHERE began_at >= ? AND began_at < ? AND began_at < ended_at ORDER BY term`, spells[0].At, until)
	for _, o := range outages {
		next, _ := slices.BinarySearchFunc(spells, o.Began+1, func(s spell, at nanos) int { return int(s.At - at) })
		before := spells[next-1]
		if before.State == container.Running || before.State.Ended() {
			continue
		}
		down, after := before, before
		down.At, down.Note, down.reasonRow = o.Began+1, "", reasonRow{container.DispatcherDown, "no dispatcher was running"}
		after.At, after.Note = o.Ended, "a dispatcher started"
		if spells = slices.Insert(spells, next, down); o.Ended <= until {
			spells = slices.Insert(spells, next+1, after)
		}
	}
	return spells, err
}

func tell(spells []spell) api.Why {
	var why api.Why
	for _, s := range spells {
		why.State = s.State
		if s.Note != "" {
			why.Timeline = append(why.Timeline, api.Moment{At: s.At.time(), State: s.State, Message: s.Note})
		}
		if inLine(s.State, s.Code) {
			continue // it moved on within the step
		}
		if s.Code != why.Reason.Code {
			why.Reason.Since = s.At.time()
		}
		if why.Reason.Reason = s.reason(); s.Code == "" {
			why.Reason = api.Wait{}
		}
		if s.State == container.Running {
			s.Message = fmt.Sprintf("attempt %d is running on %s", s.Attempts, s.Node)
		}
		why.Timeline = append(why.Timeline, api.Moment{At: s.At.time(), State: s.State, Reason: s.Code, Message: s.Message})
	}
	return why
}

package store

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// This file stores and loads [model.Learned]. All of it can be learned again, so
// a row that is damaged is skipped.

// bootTimesID is the id of the only row of boot_times.
const bootTimesID = 1

// A storedHistory is a [model.KindHistory] as the table kinds holds it. It is one
// JSON value, so that damage to any part of it is found in the same way.
type storedHistory struct {
	Runtimes  []time.Duration `json:"runtimes"`
	Followers int64           `json:"followers"` // in thousandths of a CPU
	UsedAt    nanos           `json:"used_at"`

	PeakMemories []int64 `json:"peak_memories,omitempty"` // in bytes
}

// storeLearned stores what the step has learned about kinds of work and about boot times.
func (c *commit) storeLearned(changes *model.Changes) {
	c.forgetKinds(changes.KindsForgotten)

	// PostgreSQL does not let one statement change a row twice, so only the last history of each kind is written.
	written := map[model.KindID]bool{}
	for _, kind := range slices.Backward(changes.KindsLearned) {
		if written[kind.Kind] {
			continue
		}
		written[kind.Kind] = true
		history := storedHistory{Runtimes: kind.Runtimes, Followers: int64(kind.Followers), UsedAt: nanosOf(kind.UsedAt)}
		history.PeakMemories = convertAll[int64](kind.PeakMemories)
		c.insert(kindRows, kind.Kind, asJSON[storedHistory]{history})
	}

	if len(changes.BootTimes) > 0 {
		c.insert(bootTimeRows, bootTimesID, asJSON[[]time.Duration]{changes.BootTimes})
	}
}

// forgetKinds deletes kinds in batches. As in [commit.insertValues], their sizes
// are powers of two, so that few statements stay prepared.
func (c *commit) forgetKinds(kinds []model.KindID) {
	const maxBatch = 256
	for len(kinds) > 0 {
		ids := make([]any, floorPowerOfTwo(min(len(kinds), maxBatch)))
		for i := range ids {
			ids[i] = kinds[i]
		}
		c.run(`DELETE FROM kinds WHERE id IN `+placeholders(len(ids)), ids...)
		kinds = kinds[len(ids):]
	}
}

func loadKinds(t tx, stored *model.Stored) error {
	type kindRow struct {
		ID      model.KindID            `db:"id"`
		History fromJSON[storedHistory] `db:"history"`
	}
	rows, err := queryAll[kindRow](t.ctx, t, `SELECT id, history FROM kinds ORDER BY id`)
	if err != nil {
		return err
	}

	var kinds []model.KindHistory
	for _, row := range rows {
		history := row.History.value
		if !areValidSamples(history.Runtimes) || history.Followers < 0 {
			continue
		}
		kinds = append(kinds, model.KindHistory{
			Kind:      row.ID,
			Runtimes:  history.Runtimes,
			Followers: container.CPUs(history.Followers),
			UsedAt:    history.UsedAt.time(),

			PeakMemories: convertAll[container.Bytes](history.PeakMemories),
		})
	}
	slices.SortStableFunc(kinds, func(a, b model.KindHistory) int { return a.UsedAt.Compare(b.UsedAt) })
	stored.Learned.Kinds = kinds
	return nil
}

func loadBootTimes(t tx, stored *model.Stored) error {
	type bootTimesRow struct {
		Samples fromJSON[[]time.Duration] `db:"samples"`
	}
	rows, err := queryAll[bootTimesRow](t.ctx, t, `SELECT samples FROM boot_times WHERE id = ?`, bootTimesID)
	if err != nil {
		return err
	}
	if len(rows) > 0 && areValidSamples(rows[0].Samples.value) {
		stored.Learned.BootTimes = rows[0].Samples.value
	}
	return nil
}

func convertAll[To, From ~int64](numbers []From) []To {
	var converted []To
	for _, number := range numbers {
		converted = append(converted, To(number))
	}
	return converted
}

// areValidSamples reports whether there are samples, and none is negative. JSON that cannot be read gives none.
func areValidSamples(samples []time.Duration) bool {
	return len(samples) > 0 && slices.Min(samples) >= 0
}

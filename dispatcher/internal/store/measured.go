package store

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// storeMeasured stores what attempts used.
func (c *commit) storeMeasured(attempts []model.MeasuredAttempt) {
	for i := range attempts {
		a := &attempts[i]
		c.insert(measurementRows, a.Attempt.Container, a.Attempt.Number, a.Group, a.Owner, a.Kind,
			a.Ending, nanosOf(a.Ended), a.Held.Seconds(), a.Ran.Seconds(),
			a.Reserved.CPUs, a.Reserved.Memory, a.Used.CPUSeconds, a.Used.PeakMemoryBytes,
			a.Cost, a.CPUsCost, a.MemoryCost)
	}
}

// fillInMeasured gives each container what its latest attempt used, if that has ended and was measured.
func fillInMeasured(t tx, containers []api.Container) error {
	var ids []container.ID
	byID := map[container.ID]*api.Container{}
	for i := range containers {
		c := &containers[i]
		if c.Attempts > 0 && c.State != container.Running {
			ids = append(ids, c.ID)
			byID[c.ID] = c
		}
	}

	const query = `SELECT container_id, attempt, cpu_seconds, peak_memory FROM measurements WHERE container_id %s`
	var (
		id, attempt, peakMemory int64
		cpuSeconds              float64
	)
	return scanByIDs(t, query, ids, []any{&id, &attempt, &cpuSeconds, &peakMemory}, func() {
		if c := byID[container.ID(id)]; c.Attempts == int(attempt) {
			c.Measured = &container.Measured{CPUSeconds: cpuSeconds, PeakMemoryBytes: peakMemory}
		}
	})
}

// MeasuredAttempts returns a container's measured attempts in order. Unless
// until is zero, it leaves out those that ended after that time.
func (s *Store) MeasuredAttempts(ctx context.Context, id container.ID, until time.Time) ([]api.MeasuredAttempt, error) {
	type attemptRow struct {
		Attempt    int             `db:"attempt"`
		Seconds    float64         `db:"run_seconds"`
		CPUs       container.CPUs  `db:"cpus"`
		Memory     container.Bytes `db:"memory"`
		CPUSeconds float64         `db:"cpu_seconds"`
		PeakMemory int64           `db:"peak_memory"`
	}
	latest := forever
	if !until.IsZero() {
		latest = nanosOf(until)
	}
	rows, err := queryAll[attemptRow](ctx, s.state.reader, `
		SELECT attempt, run_seconds, cpus, memory, cpu_seconds, peak_memory
		FROM measurements
		WHERE container_id = ? AND ended_at <= ?
		ORDER BY attempt`,
		id, latest)

	var attempts []api.MeasuredAttempt
	for _, row := range rows {
		attempts = append(attempts, api.MeasuredAttempt{
			Attempt:   row.Attempt,
			Seconds:   row.Seconds,
			Requested: container.Resources{CPUs: row.CPUs, Memory: row.Memory},
			Measured:  container.Measured{CPUSeconds: row.CPUSeconds, PeakMemoryBytes: row.PeakMemory},
		})
	}
	return attempts, err
}

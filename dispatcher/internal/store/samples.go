package store

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// A Resolution is one level of detail at which samples are stored for charts.
type Resolution struct {
	Width     time.Duration // the interval that one stored sample covers
	Retention time.Duration // how long such samples are kept
}

// AddSample merges a sample into the stored one that covers its time, at each
// resolution. It also removes the samples that have become too old.
func (s *Store) AddSample(
	ctx context.Context, sample api.Sample, resolutions []Resolution, merge func(into *api.Sample, more api.Sample),
) error {
	return s.output.write(ctx, func(t tx) error {
		for _, resolution := range resolutions {
			width := resolution.Width
			start := sample.At.Truncate(width)
			merged, err := queryJSON[api.Sample](t, `SELECT sample FROM samples WHERE width = ? AND at = ?`,
				width, nanosOf(start))
			if err != nil {
				return err
			}
			merge(&merged, sample)
			merged.At = start

			err = t.exec(`
				INSERT INTO samples (width, at, sample)
				VALUES (?, ?, ?)
				ON CONFLICT (width, at) DO UPDATE SET sample = excluded.sample`,
				width, nanosOf(start), asJSON[api.Sample]{merged})
			if err != nil {
				return err
			}
			cutoff := start.Add(-resolution.Retention)
			if err := t.exec(`DELETE FROM samples WHERE width = ? AND at < ?`, width, nanosOf(cutoff)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Samples returns the samples of one width that overlap a span of time, oldest first.
func (s *Store) Samples(ctx context.Context, width time.Duration, since, until time.Time) ([]api.Sample, error) {
	type sampleRow struct {
		Sample fromJSON[api.Sample] `db:"sample"`
	}
	rows, err := queryAll[sampleRow](ctx, s.output.reader, `
		SELECT sample
		FROM samples
		WHERE width = ? AND at > ? AND at < ?
		ORDER BY at`,
		width, nanosOf(since.Add(-width)), nanosOf(until))
	if err != nil {
		return nil, err
	}
	var samples []api.Sample
	for _, row := range rows {
		if !row.Sample.damaged {
			samples = append(samples, row.Sample.value)
		}
	}
	return samples, nil
}

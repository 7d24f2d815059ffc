package store

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// A Scale is a width of samples, and how long those are kept.
type Scale struct{ Width, Kept time.Duration }

// AddSample merges a sample into the stretch that it falls in, on each scale.
func (s *Store) AddSample(ctx context.Context, sample api.Sample, scales []Scale, merge func(into *api.Sample, more api.Sample)) error {
	return s.output.write(ctx, func(t tx) error {
		for _, scale := range scales {
			at := sample.At.Truncate(scale.Width)
			merged, err := queryJSON[api.Sample](t, `SELECT sample FROM samples WHERE width = ? AND at = ?`, scale.Width, nanosOf(at))
			if err != nil {
				return err
			}
			merge(&merged, sample)
			merged.At = at
			if err := cmp.Or(t.exec(`INSERT INTO samples (width, at, sample) VALUES (?, ?, ?) ON CONFLICT (width, at) DO UPDATE SET sample = excluded.sample`,
				scale.Width, nanosOf(at), asJSON[api.Sample]{merged}),
				t.exec(`DELETE FROM samples WHERE width = ? AND at < ?`, scale.Width, nanosOf(at.Add(-scale.Kept)))); err != nil {
				return err
			}
		}
		return nil
	})
}

// Samples returns those of one width that overlap a span of time, in order.
func (s *Store) Samples(ctx context.Context, width time.Duration, since, until time.Time) (samples []api.Sample, err error) {
	rows, err := queryAll[struct{ Sample fromJSON[api.Sample] }](ctx, s.output.reader, `SELECT sample FROM samples WHERE width = ? AND at > ? AND at < ? ORDER BY at`,
		width, nanosOf(since.Add(-width)), nanosOf(until))
	for _, row := range rows {
		if !row.Sample.damaged {
			samples = append(samples, row.Sample.value)
		}
	}
	return samples, err
}

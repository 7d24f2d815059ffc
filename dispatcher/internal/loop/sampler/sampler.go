// Package sampler keeps the history that the dashboard's charts are drawn from:
// the numbers of containers and nodes, the cost, and the use of the rate limits.
//
// A sample covers an interval, and keeps the worst that was seen in it: the
// highest counts and the fewest tokens. A short spike therefore still shows on a
// chart of a whole year. Samples are stored at several resolutions, by a
// goroutine of their own, so the loop never waits for them.
package sampler

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
)

const sampleInterval = 5 * time.Second

// scales returns the resolutions at which history is stored, the finest first.
func scales() []store.Resolution {
	const day = 24 * time.Hour
	return []store.Resolution{
		{Width: sampleInterval, Retention: 3 * time.Hour},
		{Width: time.Minute, Retention: 2 * day},
		{Width: 30 * time.Minute, Retention: 400 * day},
	}
}

// A Sampler records the history of one loop. Observe must have been called
// before Run, and [loop.New] ensures that for every observer that it is given.
type Sampler struct {
	Store *store.Store
	Log   *slog.Logger

	mu         sync.Mutex
	summary    *model.Summary    // the latest
	inspection *model.Inspection // the latest
	current    api.Sample        // what has been seen since the last sample was stored
}

// Observe adds an update from the loop to the current sample. It does no I/O.
func (s *Sampler) Observe(update loop.Update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.summary = update.Summary
	s.inspection = update.Inspection
	s.recordLevels()

	for _, call := range update.Measurements.Calls {
		// A call counts against up to three token buckets.
		s.recordCall(string(call.Op), 1, call.Err)
		s.recordCall(string(call.Op)+"_instances", call.Instances, call.Err)
		s.recordCall(cloud.Overall, 1, call.Err)
	}
	for _, wait := range update.Measurements.AccruedWaits {
		if use, ok := s.current.Buckets[wait.Bucket]; ok {
			use.Waited += wait.Length.Seconds()
			s.current.Buckets[wait.Bucket] = use
		}
	}
}

// recordCall counts a call's tokens against a bucket, if there is such a bucket. The caller holds s.mu.
func (s *Sampler) recordCall(bucket string, tokens int, err *cloud.Error) {
	use, ok := s.current.Buckets[bucket]
	if !ok {
		return
	}
	use.Calls += tokens
	if err != nil && err.Class == cloud.Throttled {
		use.Throttled += tokens
	}
	if err != nil && err.Class == cloud.Quota {
		use.OverQuota += tokens
	}
	s.current.Buckets[bucket] = use
}

// recordLevels merges the latest counts and token levels into the current sample. The caller holds s.mu.
func (s *Sampler) recordLevels() {
	merge(&s.current, api.Sample{Reasons: s.summary.Reasons, CostPerHour: s.summary.CostPerHour})
	for state, count := range s.summary.Containers {
		if !state.Ended() {
			keepMax(s.current.Containers, state, count)
		}
	}
	for state, count := range s.summary.Nodes {
		keepMax(s.current.Nodes, string(state), count)
	}
	for _, level := range s.inspection.Buckets {
		mergeBucket(s.current.Buckets, level.Name, api.BucketUse{Tokens: level.Tokens})
	}
}

// Run stores a sample at once, and then at the end of each interval, until ctx ends.
func (s *Sampler) Run(ctx context.Context) {
	began := time.Now()
	failing := false
	for {
		sample := s.takeSample()
		sample.At = began.UTC()
		err := s.Store.AddSample(ctx, sample, scales(), merge)
		if err != nil && !failing && ctx.Err() == nil {
			s.Log.Warn("the dashboard's history cannot be stored", "error", err)
		}
		failing = err != nil

		began = time.Now()
		intervalEnd := began.Truncate(sampleInterval).Add(sampleInterval)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(intervalEnd)):
		}
	}
}

// takeSample returns the current sample, and starts the next from the present levels.
func (s *Sampler) takeSample() api.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	sample := s.current
	s.current = api.Sample{}
	s.recordLevels()
	return sample
}

// Package sampler keeps the history that charts are drawn from: queue against
// nodes, and the token buckets. It stores it behind the loop, on several scales.
package sampler

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	finest      = 5 * time.Second
	day         = 24 * time.Hour
	mostSamples = 720 // in one reading
)

func scales() []store.Scale {
	return []store.Scale{{Width: finest, Kept: 3 * time.Hour}, {Width: time.Minute, Kept: 2 * day}, {Width: 30 * time.Minute, Kept: 400 * day}}
}

// A Sampler watches one loop.
type Sampler struct {
	Store *store.Store
	Log   *slog.Logger

	mu      sync.Mutex
	latest  loop.Turn
	current api.Sample // since the last was stored
}

// Observe takes a turn of the loop, and does not block.
func (s *Sampler) Observe(turn loop.Turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = loop.Turn{Summary: turn.Summary, Inspection: turn.Inspection}
	s.noteLevels()
	change := func(name string, f func(*api.BucketUse)) {
		if use, exists := s.current.Buckets[name]; exists {
			f(&use)
			s.current.Buckets[name] = use
		}
	}
	for _, call := range turn.Tally.Calls {
		for name, n := range map[string]int{string(call.Op): 1, string(call.Op) + "_instances": call.Instances, cloud.Overall: 1} {
			change(name, func(use *api.BucketUse) { count(use, call, n) })
		}
	}
	for _, wait := range turn.Tally.TokenWaits {
		change(wait.Bucket, func(use *api.BucketUse) { use.Waited += wait.Length.Seconds() })
	}
}

func count(use *api.BucketUse, call model.Call, n int) {
	switch use.Calls += n; {
	case call.Err == nil:
	case call.Err.Class == cloud.Throttled:
		use.Throttled += n
	case call.Err.Class == cloud.Quota:
		use.OverQuota += n
	}
}

func (s *Sampler) noteLevels() {
	now, summary := &s.current, s.latest.Summary
	merge(now, api.Sample{Reasons: summary.Reasons, CostPerHour: summary.CostPerHour})
	for state, n := range summary.Containers {
		if !state.Ended() {
			raise(now.Containers, state, n)
		}
	}
	for state, n := range summary.Nodes {
		raise(now.Nodes, string(state), n)
	}
	for _, level := range s.latest.Inspection.Buckets {
		mergeUse(now.Buckets, level.Name, api.BucketUse{Tokens: level.Tokens})
	}
}

// Run stores a sample at once, and at the end of each stretch, until ctx ends.
func (s *Sampler) Run(ctx context.Context) {
	for at, failing := time.Now(), false; ; {
		s.mu.Lock()
		sample := s.current
		s.current = api.Sample{}
		s.noteLevels()
		s.mu.Unlock()
		sample.At = at.UTC()
		err := s.Store.AddSample(ctx, sample, scales(), merge)
		if err != nil && !failing && ctx.Err() == nil {
			s.Log.Warn("the dashboard's history cannot be stored", "error", err)
		}
		at, failing = time.Now(), err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(at.Truncate(finest).Add(finest))):
		}
	}
}

func raise[K comparable](most map[K]int, key K, n int) {
	if n > most[key] {
		most[key] = n
	}
}

func merge(into *api.Sample, more api.Sample) {
	if into.Buckets == nil {
		into.Containers, into.Nodes, into.Reasons, into.Buckets = map[container.State]int{}, map[string]int{}, map[container.ReasonCode]int{}, map[string]api.BucketUse{}
	}
	for state, n := range more.Containers {
		raise(into.Containers, state, n)
	}
	for state, n := range more.Nodes {
		raise(into.Nodes, state, n)
	}
	for code, n := range more.Reasons {
		raise(into.Reasons, code, n)
	}
	for name, use := range more.Buckets {
		mergeUse(into.Buckets, name, use)
	}
	into.CostPerHour = max(into.CostPerHour, more.CostPerHour)
}

func mergeUse(buckets map[string]api.BucketUse, name string, use api.BucketUse) {
	if was, known := buckets[name]; known {
		use = api.BucketUse{Tokens: min(was.Tokens, use.Tokens), Calls: was.Calls + use.Calls, Throttled: was.Throttled + use.Throttled,
			OverQuota: was.OverQuota + use.OverQuota, Waited: was.Waited + use.Waited}
	}
	buckets[name] = use
}

// Read returns a span of history on the finest scale that covers it.
func Read(ctx context.Context, db *store.Store, since, until, now time.Time) (h api.History, err error) {
	var scale store.Scale
	for _, scale = range scales() {
		if now.Sub(since) <= scale.Kept && until.Sub(since) <= 2*mostSamples*scale.Width {
			break
		}
	}
	samples, err := db.Samples(ctx, scale.Width, since, until)
	if err != nil {
		return h, err
	}
	width := scale.Width * (1 + (min(until.Sub(since), scale.Kept)-scale.Width)/(mostSamples*scale.Width))
	merged := map[int64]*api.Sample{}
	for _, sample := range samples {
		at := sample.At.Truncate(width)
		if merged[at.Unix()] == nil {
			merged[at.Unix()] = &api.Sample{At: at}
		}
		merge(merged[at.Unix()], sample)
	}
	h = api.History{Since: since, Until: until, Seconds: width.Seconds(), Samples: []api.Sample{}}
	for _, at := range slices.Sorted(maps.Keys(merged)) {
		h.Samples = append(h.Samples, *merged[at])
	}
	h.Stalls, err = db.Stalls(ctx, since, until)
	return h, err
}

package replay

// This file gives the simulated dispatcher what it would have learned from earlier work.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// pauseBetweenRuns is the time from the end of an earlier run to the start of the main one.
const pauseBetweenRuns = 24 * time.Hour

// LearnFrom makes each run begin with what the dispatcher would know if the work
// of earlier had run before. Only that work is used, with this scenario's settings
// and cloud, and none of it appears in the report.
//
// berth learns each owner's kinds separately. Work that names no owner, as in
// WfFormat, counts as the earlier work of every owner.
func (s *Scenario) LearnFrom(earlier *Scenario) { s.earlierJobs = earlier.jobs }

// learn simulates the earlier work, if there is any, and returns what the dispatcher learned from it.
func (s *Scenario) learn(ctx context.Context, seed uint64) (model.Learned, error) {
	jobs := s.earlierJobs
	if jobs == nil && s.history != nil {
		jobs = s.history.earlierJobs
	}
	if len(jobs) == 0 {
		return model.Learned{}, nil
	}

	first := newRun(&Scenario{
		settings:  s.settings,
		offerings: s.offerings,
		catalog:   s.catalog,
		cloud:     s.cloud,
		bootTimes: s.bootTimes,
		jobs:      jobs,
	}, seed)
	if _, err := first.play(ctx, seed, model.Learned{}); err != nil {
		// The user did not ask for the work before a window of history. If some of
		// it does not suit these settings, what was learned until then has to do.
		isOptional := s.earlierJobs == nil && first.err != nil
		if !isOptional {
			return model.Learned{}, fmt.Errorf("the run to learn from: %w", err)
		}
	}

	learned := first.world.Learned()
	for i := range learned.Kinds {
		// Both runs start at the same virtual time, so these times would lie in the main run's future.
		kind := &learned.Kinds[i]
		kind.UsedAt = kind.UsedAt.Add(-first.now() - pauseBetweenRuns)
	}
	if !slices.ContainsFunc(jobs, func(j job) bool { return j.request.Owner != "" }) {
		learned.Kinds = s.shareWithOwners(learned.Kinds)
	}
	return learned, nil
}

// shareWithOwners adds a copy of the default owner's kinds for each other owner who has work of that kind.
func (s *Scenario) shareWithOwners(kinds []model.KindHistory) []model.KindHistory {
	known := map[model.KindID]model.KindHistory{}
	for _, history := range kinds {
		known[history.Kind] = history
	}

	for i := range s.jobs {
		request := s.jobs[i].fullRequest()
		own := workload.KindOfRequest(&request)
		request.Owner = defaultOwner
		history, isLearned := known[workload.KindOfRequest(&request)]
		if _, hasOwn := known[own]; isLearned && !hasOwn {
			history.Kind = own
			history.Runtimes = slices.Clone(history.Runtimes)
			known[own] = history
			kinds = append(kinds, history)
		}
	}
	slices.SortStableFunc(kinds, func(a, b model.KindHistory) int {
		return cmp.Compare(a.UsedAt.UnixNano(), b.UsedAt.UnixNano())
	})
	return kinds
}

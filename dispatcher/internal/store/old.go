package store

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// These wrappers keep callers compiling until they call package explain themselves.

// Why is [Store.ContainerHistory] and [explain.Timeline].
func (s *Store) Why(ctx context.Context, id container.ID, at time.Time) (api.Why, error) {
	history, err := s.ContainerHistory(ctx, id, at)
	if err != nil {
		return api.Why{}, err
	}
	return explain.Timeline(history), nil
}

// Explain is [Store.ContainerHistory] and [explain.Container].
func (s *Store) Explain(ctx context.Context, c api.Container, at time.Time) (api.Why, error) {
	history, err := s.ContainerHistory(ctx, c.ID, at)
	if err != nil {
		return api.Why{}, err
	}
	return explain.Container(history, &c, time.Now()), nil
}

// Past is the result of [Store.Cluster].
type Past struct {
	model.Summary
	Down     time.Time
	Timeline []api.Moment
}

// Cluster is [Store.ClusterHistory] and [explain.Cluster].
func (s *Store) Cluster(ctx context.Context, at time.Time) (Past, error) {
	history, err := s.ClusterHistory(ctx, at)
	if err != nil {
		return Past{}, err
	}
	past := Past{Summary: history.Summary, Timeline: explain.Cluster(history).Timeline}
	for _, outage := range history.Outages {
		if outage.Ended.After(at) {
			past.Down = outage.Began
		}
	}
	return past, nil
}

// Decisions is [Store.ScanDecisions] and [explain.DecisionPage].
func (s *Store) Decisions(ctx context.Context, f api.DecisionFilter, cursor int64, limit int) ([]api.Decision, int64, bool, error) {
	page := explain.NewDecisionPage(f, limit)
	next, more, err := s.ScanDecisions(ctx, f, cursor, limit, page.Add)
	return page.Entries(), next, more, err
}

// Warnings is [Store.DiskFullSince] and [explain.DatabaseWarnings].
func (s *Store) Warnings() []api.Warning { return explain.DatabaseWarnings(s.DiskFullSince()) }

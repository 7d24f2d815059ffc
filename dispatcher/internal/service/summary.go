package service

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/api"
)

// Summary says how far the containers that match a filter have come. A user gets
// only its own. It needs nothing but the database, so a follower gives the same answer as the leader.
func (s *Service) Summary(ctx context.Context, caller Caller, filter api.SummaryFilter) (api.Summary, error) {
	if err := caller.Authorize(ReadWork); err != nil {
		return api.Summary{}, err
	}
	scoped, err := caller.scopeFilter(api.Filter{Owner: filter.Owner, Labels: filter.Labels})
	if err != nil {
		return api.Summary{}, err
	}
	filter.Owner = scoped.Owner

	tallies, err := s.parts.Store.Tallies(ctx, filter, time.Now())
	if err != nil {
		return api.Summary{}, AsError(err)
	}
	return explain.Summary(&tallies), nil
}

package client

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// Decisions returns one page of the entries of the decision log that match, oldest first.
func (c *Client) Decisions(ctx context.Context, filter api.DecisionFilter, paging api.Paging) (api.Decisions, error) {
	return get[api.Decisions](ctx, c, "/decisions", decisionsQuery(filter, paging))
}

// FollowDecisions calls each for every decision that matches: first the stored ones, and
// then new ones as they are made. It returns nil once each returns false, or once
// filter.Until has passed and everything before it has been delivered. It retries while
// the dispatcher is unavailable.
func (c *Client) FollowDecisions(
	ctx context.Context, filter api.DecisionFilter, each func(api.Decision) (more bool),
) error {
	poll := c.newPoller()
	paging := api.Paging{Limit: bulkPageSize}
	for {
		// The clock is read before the request, or a decision that was made just before Until
		// but after the response would be missed.
		untilHasPassed := !filter.Until.IsZero() && time.Now().After(filter.Until)

		page, err := c.Decisions(ctx, filter, paging)
		if err != nil {
			if err := poll.waitToRetry(ctx, err); err != nil {
				return err
			}
			continue
		}
		for _, decision := range page.Decisions {
			if !each(decision) {
				return nil
			}
		}

		paging.Cursor = page.TailCursor
		if page.NextCursor != "" {
			continue // More pages are ready now.
		}
		if untilHasPassed {
			return nil
		}
		if err := poll.waitAfterSuccess(ctx); err != nil {
			return err
		}
	}
}

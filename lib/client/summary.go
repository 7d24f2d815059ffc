package client

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

const (
	// summaryTimeout is how long WatchSummary waits for one response before it reports an outage.
	summaryTimeout = time.Minute

	// A summary reads every container that it covers. So after each, WatchSummary pauses for
	// summaryPauseFactor times as long as it took, and for at least minSummaryPause.
	summaryPauseFactor = 4
	minSummaryPause    = time.Second
)

// Summary returns the progress, cost, estimated finish, waits and failures of the containers
// that match the filter. If none does, the summary is empty and there is no error.
func (c *Client) Summary(ctx context.Context, filter api.SummaryFilter) (api.Summary, error) {
	query := containersQuery(api.Filter{Owner: filter.Owner, Group: filter.Group, Labels: filter.Labels}, api.Paging{})
	return get[api.Summary](ctx, c, "/summary", query)
}

// WatchSummary is like [Client.WatchStatus] for a summary. It calls each about once a second,
// or less often if there are so many containers that a summary is slow.
func (c *Client) WatchSummary(
	ctx context.Context, filter api.SummaryFilter, each func(summary api.Summary, outage error) (more bool),
) error {
	poll := c.newPoller()
	for {
		began := time.Now()
		requestCtx, cancel := context.WithTimeout(ctx, summaryTimeout)
		summary, outage := c.Summary(requestCtx, filter)
		cancel()
		pause := max(minSummaryPause, summaryPauseFactor*time.Since(began))

		if outage == nil {
			poll.recordSuccess()
		} else {
			pause = minSummaryPause
			if err := poll.waitToRetry(ctx, outage); err != nil {
				return err
			}
		}
		if !each(summary, outage) {
			return nil
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

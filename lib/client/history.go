package client

import (
	"context"
	"encoding/json"
	"net/url"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// WhyCluster tells the cluster's story up to a moment. The zero time is now.
func (c *Client) WhyCluster(ctx context.Context, at time.Time) (api.ClusterWhy, error) {
	return get[api.ClusterWhy](ctx, c, "/why", url.Values{"at": {timeParam(at)}})
}

// Settings returns the dispatcher's settings for scheduling, in the form of a settings file.
func (c *Client) Settings(ctx context.Context) ([]byte, error) {
	return get[json.RawMessage](ctx, c, "/settings", nil)
}

// Usage returns what the nodes cost between two moments, by "owner" or "label:KEY".
// The zero values are the last 30 days, up to now, by owner.
func (c *Client) Usage(ctx context.Context, since, until time.Time, by string) (api.Usage, error) {
	return get[api.Usage](ctx, c, "/usage", url.Values{"since": {timeParam(since)}, "until": {timeParam(until)}, "by": {by}})
}

// Decisions returns one page of the decisions that match.
func (c *Client) Decisions(ctx context.Context, f api.DecisionFilter, p api.Paging) (api.Decisions, error) {
	q := paged(p)
	for name, value := range map[string]string{"since": timeParam(f.Since), "until": timeParam(f.Until), "action": f.Action, "type": f.Type, "reason": f.Reason} {
		q.Set(name, value)
	}
	if f.Container != 0 {
		q.Set("container", f.Container.String())
	}
	if f.Node != 0 {
		q.Set("node", f.Node.String())
	}
	return get[api.Decisions](ctx, c, "/decisions", q)
}

// FollowDecisions shows the decisions that match, old and then new, until each
// returns false or the filter's Until has passed. It goes on through restarts of the dispatcher.
func (c *Client) FollowDecisions(ctx context.Context, f api.DecisionFilter, each func(api.Decision) (more bool)) error {
	for p, paging := c.newPoller(), (api.Paging{Limit: waitPage}); ; {
		over := !f.Until.IsZero() && time.Now().After(f.Until)
		page, err := c.Decisions(ctx, f, paging)
		for _, d := range page.Decisions {
			if !each(d) {
				return nil
			}
		}
		if err == nil {
			if paging.Cursor = page.TailCursor; over && page.NextCursor == "" {
				return nil
			}
		}
		if page.NextCursor == "" {
			if err := p.pause(ctx, err); err != nil {
				return err
			}
		}
	}
}

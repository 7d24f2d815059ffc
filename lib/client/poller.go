package client

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

const (
	// The interval between requests starts short, so that quick work is seen quickly, and
	// grows by half each time.
	minPollInterval = 5 * time.Millisecond
	maxPollInterval = 500 * time.Millisecond

	// outageTimeout is how long to keep retrying a dispatcher that is unavailable.
	outageTimeout = 10 * time.Minute

	// bulkPageSize is the page size for methods that read a whole listing.
	bulkPageSize = 2000
)

// A poller spaces out the requests of one method that waits or follows, and decides when
// it should stop retrying.
type poller struct {
	interval    time.Duration
	lastSuccess time.Time
}

// newPoller returns a poller for one call. If no request from the client has ever succeeded,
// lastSuccess stays zero. The first failure then counts as a long outage and is not retried,
// so a wrong URL is reported at once.
func (c *Client) newPoller() *poller {
	p := &poller{}
	if c.hasSucceeded.Load() {
		p.recordSuccess()
	}
	return p
}

// recordSuccess notes that the dispatcher has just answered, so any outage is timed from now.
func (p *poller) recordSuccess() { p.lastSuccess = time.Now() }

// resetInterval makes the next wait the shortest one.
func (p *poller) resetInterval() { p.interval = 0 }

// waitAfterSuccess records a success, and waits until it is time for the next request. It
// fails only if the context ends.
func (p *poller) waitAfterSuccess(ctx context.Context) error {
	p.recordSuccess()
	return p.sleep(ctx)
}

// waitToRetry waits until it is time to retry a request that failed. It returns the failure
// itself if the request should not be retried, and the context's error if that ends first.
func (p *poller) waitToRetry(ctx context.Context, failure error) error {
	problem, isProblem := errors.AsType[*api.Problem](failure)
	requestIsWrong := isProblem && problem.Status < http.StatusInternalServerError
	if requestIsWrong || time.Since(p.lastSuccess) > outageTimeout {
		return failure
	}
	return p.sleep(ctx)
}

func (p *poller) sleep(ctx context.Context) error {
	p.interval = min(max(p.interval*3/2, minPollInterval), maxPollInterval)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(p.interval):
		return nil
	}
}

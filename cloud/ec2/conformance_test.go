package ec2_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/cloudtest"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestDriverOnTheFake(t *testing.T) {
	calls := 0
	loseSomeReplies := func(call fake.Call) error {
		calls++
		if call.Op != cloud.OpList && calls%2 == 0 {
			return errors.New("the reply is lost")
		}
		return nil
	}

	for name, options := range map[string]fake.Options{
		"ideal cloud": {},
		"slow and unreliable cloud": {
			Quota:        8 * container.CPU,
			ListDelay:    20 * time.Second,
			ShutdownTime: 30 * time.Second,
			PageSize:     1,
			Fault:        loseSomeReplies,
		},
	} {
		t.Run(name, func(t *testing.T) {
			cloudtest.Run(t, func(t *testing.T) cloudtest.Subject { return newSubject(t, options) })
		})
	}
}

func newSubject(t *testing.T, options fake.Options) cloudtest.Subject {
	clock := &virtualClock{now: time.Unix(1e9, 0)}
	options.Now = clock.Now
	startFakeEC2(t, options)
	_, req := prepareLaunch(t, oneTypeSettings)
	return cloudtest.Subject{
		Open: func() cloud.Driver {
			return retryingDriver{Driver: newDriver(t, oneTypeSettings, nil), clock: clock}
		},
		Offering: req.Offering,
		Join:     req.Join,
		// Each poll is a real HTTP request, so time runs faster to keep them few.
		Pass: func(d time.Duration) { clock.Advance(100 * d) },
	}
}

// A virtualClock is safe for the server's goroutines to read.
type virtualClock struct {
	mu  sync.Mutex
	now time.Time
}

func (c *virtualClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *virtualClock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
}

// A retryingDriver does what the dispatcher does after a throttled call or a lost
// reply: it waits, and repeats the call unchanged.
type retryingDriver struct {
	cloud.Driver
	clock *virtualClock
}

func (r retryingDriver) retry(ctx context.Context, call func() error) error {
	for {
		err := call()
		if err == nil || ctx.Err() != nil {
			return err
		}
		failure := cloud.Classify(err)
		replyLost := failure.Code == ""
		if !replyLost && failure.Class != cloud.Throttled {
			return err
		}
		r.clock.Advance(time.Second)
	}
}

func (r retryingDriver) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	var instances []cloud.Instance
	err := r.retry(ctx, func() (err error) {
		instances, err = r.Driver.Launch(ctx, req)
		return err
	})
	return instances, err
}

func (r retryingDriver) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	var page cloud.Page
	err := r.retry(ctx, func() (err error) {
		page, err = r.Driver.List(ctx, req)
		return err
	})
	return page, err
}

func (r retryingDriver) Terminate(ctx context.Context, ids []string) error {
	return r.retry(ctx, func() error { return r.Driver.Terminate(ctx, ids) })
}

package awscreds

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

const (
	// minRenewalInterval keeps an attempt from calling STS without pause, even if its node's clock is wrong.
	minRenewalInterval = time.Second

	// maxRenewalRetryDelay is the longest delay between failed renewals, while no request is waiting.
	maxRenewalRetryDelay = time.Minute

	// sdkRefreshMargin is the remaining life below which SDKs keep asking for new credentials.
	sdkRefreshMargin = 15 * time.Minute

	// maxWait is how long a request waits for credentials while there are none.
	// SDKs give up sooner and try again, but a script may wait longer.
	maxWait = 30 * time.Second
)

// A session keeps one attempt's credentials, in memory only. It is safe for concurrent use.
//
// It does nothing until it is first asked. From then on it renews the credentials when half of
// their life has passed. SDKs ask again when 15 minutes or less are left, and some wait only one
// second for the answer. So they find new credentials ready, even if the dispatcher or STS was down for a while.
type session struct {
	// ctx ends with the attempt.
	ctx   context.Context
	fetch func(context.Context) (wire.AWSCredentials, error)
	start sync.Once

	// wanted holds a signal when a request wants new credentials, which cuts short the delay before the next try.
	wanted chan struct{}

	// mu guards the fields below.
	mu          sync.Mutex
	credentials wire.AWSCredentials
	// err is the error of the latest try.
	err error
	// tried is closed, and replaced, after each try.
	tried chan struct{}
}

func newSession(ctx context.Context, fetch func(context.Context) (wire.AWSCredentials, error)) *session {
	return &session{ctx: ctx, fetch: fetch, wanted: make(chan struct{}, 1), tried: make(chan struct{})}
}

// get returns credentials that have not expired. If there are none, it
// waits until some arrive, the role is refused, or time runs out.
func (s *session) get(ctx context.Context) (wire.AWSCredentials, error) {
	s.start.Do(func() { go s.keepFresh() })
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()

	for hasWaited := false; ; hasWaited = true {
		s.mu.Lock()
		credentials, tried, err := s.credentials, s.tried, s.err
		s.mu.Unlock()

		life := time.Until(credentials.Expiration)
		switch {
		case life > 0:
			if life < sdkRefreshMargin && !hasWaited {
				s.requestFetch(tried)
			}
			return credentials, nil
		case hasWaited && err == nil:
			return wire.AWSCredentials{}, errors.New("new AWS credentials have already expired by the node's clock")
		case hasWaited && !isTransient(err):
			return wire.AWSCredentials{}, err
		}

		s.requestFetch(tried)
		select {
		case <-tried:
		case <-ctx.Done():
			return wire.AWSCredentials{}, errors.Join(errors.New("no AWS credentials arrived in time"), err)
		}
	}
}

// requestFetch asks for a try soon, unless there has been one since the caller read s.tried.
func (s *session) requestFetch(awaited chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if awaited != s.tried {
		return
	}
	select {
	case s.wanted <- struct{}{}:
	default:
	}
}

// keepFresh fetches credentials again and again, until the attempt ends.
func (s *session) keepFresh() {
	retryDelay := firstRetryDelay
	for s.ctx.Err() == nil {
		credentials, err := s.fetch(s.ctx)
		s.record(credentials, err)

		minDelay := minRenewalInterval
		delay := time.Until(credentials.Expiration) / 2
		if err == nil {
			retryDelay = firstRetryDelay
		} else {
			minDelay = min(retryDelay, minRenewalInterval)
			delay = retryDelay
			retryDelay = min(2*retryDelay, maxRenewalRetryDelay)
		}
		s.pause(minDelay, nil)
		s.pause(delay-minDelay, s.wanted)
	}
}

// record stores the result of a try. After a failure, the credentials from before stay in use until they expire.
func (s *session) record(credentials wire.AWSCredentials, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	if err == nil {
		s.credentials = credentials
	}

	// Whoever was waiting is about to be woken, and will ask again if need be.
	select {
	case <-s.wanted:
	default:
	}
	close(s.tried)
	s.tried = make(chan struct{})
}

// pause returns after a delay, or when there is a signal on wake, or when the attempt ends.
func (s *session) pause(delay time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(delay):
	case <-wake:
	case <-s.ctx.Done():
	}
}

// failure returns why the attempt has no valid credentials, although it has asked for some. Otherwise it returns nil.
func (s *session) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.credentials.Expiration) {
		return nil
	}
	return s.err
}

func isTransient(err error) bool {
	_, stsIsDown := errors.AsType[unavailableError](err)
	return stsIsDown || errors.Is(err, stage.ErrDispatcherUnreachable)
}

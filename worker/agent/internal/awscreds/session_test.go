package awscreds

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// A source issues credentials that last for an hour, unless it has been given an error.
type source struct {
	mu    sync.Mutex
	calls int
	err   error
}

func (s *source) fetch(context.Context) (wire.AWSCredentials, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if s.err != nil {
		return wire.AWSCredentials{}, s.err
	}
	return wire.AWSCredentials{AccessKeyID: strconv.Itoa(s.calls), Expiration: time.Now().Add(time.Hour)}, nil
}

func (s *source) failWith(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

func (s *source) callCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// askEveryMinute checks for a while that credentials come at once, and last for at least minLife.
func askEveryMinute(t *testing.T, s *session, duration, minLife time.Duration) {
	t.Helper()
	for range duration / time.Minute {
		asked := time.Now()
		credentials, err := s.get(t.Context())
		if life := time.Until(credentials.Expiration); err != nil || life < minLife || time.Since(asked) > 0 {
			t.Fatalf("after %s, got credentials for %s (%v), want some for %s at once", time.Since(asked), life, err, minLife)
		}
		time.Sleep(time.Minute)
	}
}

func TestCredentialsAreRenewedFromTheFirstRequestUntilTheAttemptEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, endAttempt := context.WithCancel(t.Context())
		defer endAttempt()
		var from source
		s := newSession(ctx, from.fetch)

		time.Sleep(2 * time.Hour)
		if calls := from.callCount(); calls != 0 {
			t.Fatalf("%d calls were made before anything asked", calls)
		}

		askEveryMinute(t, s, 10*time.Hour-time.Minute, 29*time.Minute)
		endAttempt()
		time.Sleep(2 * time.Hour)
		if calls := from.callCount(); calls != 20 {
			t.Errorf("ten hours took %d calls, want 20", calls)
		}
	})
}

func TestAnOutageIsNoticedOnlyOnceTheCredentialsHaveExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var from source
		s := newSession(t.Context(), from.fetch)
		askEveryMinute(t, s, 29*time.Minute, 30*time.Minute)

		from.failWith(stage.ErrDispatcherUnreachable)
		askEveryMinute(t, s, 30*time.Minute, time.Minute)
		if err := s.failure(); err != nil {
			t.Errorf("the session reports %v while its credentials are valid", err)
		}

		time.Sleep(2 * time.Minute)
		if credentials, err := s.get(t.Context()); !isTransient(err) || credentials.AccessKeyID != "" {
			t.Errorf("after their expiry, got %+v and %v, want only the outage", credentials, err)
		}

		// A request that is waiting when the outage ends is answered.
		time.AfterFunc(3*time.Second, func() { from.failWith(nil) })
		if _, err := s.get(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestARefusalIsPassedOnAndCannotBeUsedToFloodSTS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusal := errors.New("AccessDenied")
		from := source{err: refusal}
		s := newSession(t.Context(), from.fetch)

		for began := time.Now(); time.Since(began) < time.Minute; {
			if _, err := s.get(t.Context()); !errors.Is(err, refusal) {
				t.Fatalf("got %v, want the refusal", err)
			}
		}
		if calls := from.callCount(); calls > 65 || !errors.Is(s.failure(), refusal) {
			t.Errorf("a minute of requests made %d calls and left %v, want about 60 and the refusal", calls, s.failure())
		}
	})
}

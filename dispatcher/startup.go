package dispatcher

// This file is about starting and stopping while PostgreSQL cannot be used, as during its failover.

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

const (
	// unreachableTimeout is how long a starting dispatcher waits for a server that does
	// not answer at all. It then exits, because the address may simply be wrong.
	unreachableTimeout = 20 * time.Second
	reopenDelay        = 250 * time.Millisecond
)

// openStore opens the database. It waits for as long as PostgreSQL says that it is not ready.
func (s *server) openStore(ctx context.Context, c *config.Config) (*store.Store, error) {
	lastAnswered := time.Now()
	shouldRetry := func(err error) bool {
		if store.IsNotReady(err) {
			lastAnswered = time.Now()
		} else if !store.IsUnreachable(err) || time.Since(lastAnswered) > unreachableTimeout {
			return false
		}
		s.front.refuseRequests()
		sleep(ctx, reopenDelay)
		return ctx.Err() == nil
	}
	return store.OpenAs(ctx, c.Database, c.StateDir, store.Opener{ID: s.self.ID, Log: s.Log, ShouldRetry: shouldRetry})
}

// failRequestsIfCutOff keeps requests from waiting for the database while the dispatcher starts, and while it stops.
func (s *server) failRequestsIfCutOff(ctx, electionCtx context.Context, endElection func()) {
	s.leadership.AwaitCutOff(ctx)
	if ctx.Err() == nil {
		s.front.refuseRequests()
	}

	<-ctx.Done()
	s.leadership.AwaitCutOff(electionCtx)
	endElection() // this stops the loop, which answers the requests that are still in flight
}

// sleep waits for a duration, or until ctx ends.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// A front is the HTTP server. It normally starts once the dispatcher can serve, and
// connections wait until then. It starts early, to answer 503, if the database is holding that up.
type front struct {
	start   func() // later calls do nothing
	stop    context.CancelFunc
	running sync.WaitGroup
	err     error // why the server ended

	handler atomic.Pointer[http.HandlerFunc] // nil until the dispatcher can serve
}

func newFront(ctx context.Context, listener net.Listener, log *slog.Logger) *front {
	ctx, stop := context.WithCancel(ctx)
	f := &front{stop: stop}
	f.start = sync.OnceFunc(func() {
		f.running.Go(func() { f.err = serveHTTP(ctx, f, listener, log) })
	})
	return f
}

// refuseRequests has requests answered with a 503 until [front.serve] is called.
func (f *front) refuseRequests() { f.start() }

// serve gives requests to a handler until ctx ends.
func (f *front) serve(ctx context.Context, handler http.HandlerFunc) error {
	stopWatching := context.AfterFunc(ctx, f.stop)
	defer stopWatching()
	f.handler.Store(&handler)
	f.start()
	f.running.Wait()
	return f.err
}

func (f *front) close() {
	f.stop()
	f.running.Wait()
}

func (f *front) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if handler := f.handler.Load(); handler != nil {
		handler.ServeHTTP(w, req)
		return
	}
	httpapi.ServeWithoutDatabase(w, req)
}

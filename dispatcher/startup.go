package dispatcher

// This file is about starting and stopping while PostgreSQL cannot be used, as during its failover.

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

const (
	// unreachableTimeout is how long a starting dispatcher waits for a server that does
	// not answer at all. It then exits, because the address may simply be wrong.
	unreachableTimeout = 20 * time.Second

	// reopenDelay is the pause between two tries to open the database.
	reopenDelay = 250 * time.Millisecond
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
		s.httpServer.refuseUntilServing()
		sleep.For(ctx, reopenDelay)
		return ctx.Err() == nil
	}
	return store.OpenAs(ctx, c.Database, c.StateDir, store.Opener{ID: s.self.ID, Log: s.Log, ShouldRetry: shouldRetry})
}

// failRequestsIfCutOff keeps requests from waiting for the database while the dispatcher starts, and while it stops.
func (s *server) failRequestsIfCutOff(ctx, electionCtx context.Context, endElection func()) {
	// While it starts, connections would otherwise wait for an election that cannot be held.
	s.leadership.AwaitCutOff(ctx)
	if ctx.Err() == nil {
		s.httpServer.refuseUntilServing()
	}

	// While it stops, the election goes on for the last requests. Without a database they could never finish.
	<-ctx.Done()
	s.leadership.AwaitCutOff(electionCtx)
	endElection() // this stops the loop, which answers the requests that are still in flight
}

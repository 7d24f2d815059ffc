package stage

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// maxTries is how many times a transfer may fail with a transient error.
	maxTries = 8

	// idleTimeout is how long a transfer may move no data before it is cancelled.
	idleTimeout = 5 * time.Minute

	// disconnectedIdleTimeout replaces idleTimeout once the agent loses the connection
	// that it had when the transfer began. That dispatcher may be frozen, and the
	// transfer should move to another one without waiting for minutes.
	disconnectedIdleTimeout = 5 * time.Second
)

// A transferFunc makes one try at a transfer. It must call keepAlive whenever data
// moves, or it is cancelled for being idle.
type transferFunc func(ctx context.Context, keepAlive func()) error

// retry runs a transfer until it succeeds or fails permanently.
//
// Transient errors are retried with exponential backoff, up to maxTries. An
// unreachable dispatcher does not use up those tries. It is retried at a steady
// rate for [Dispatcher.OutageTimeout], so that finished work survives an outage.
func (a *Area) retry(ctx context.Context, transfer transferFunc) error {
	began := time.Now()
	tries := 1
	backoff := a.retryDelay

	for {
		err := a.tryOnce(ctx, transfer)

		var delay time.Duration
		switch {
		case errors.Is(err, ErrDispatcherUnreachable) && time.Since(began) < a.dispatcher.OutageTimeout:
			delay = a.retryDelay
		case isTransient(err) && tries < maxTries:
			delay = backoff
			backoff *= 2
			tries++
		default:
			return err
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay):
		}
	}
}

// tryOnce waits for a free transfer slot, runs the transfer, and cancels it if it stays idle.
func (a *Area) tryOnce(ctx context.Context, transfer transferFunc) error {
	select {
	case a.transferSlots <- struct{}{}:
		defer func() { <-a.transferSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	connection := a.dispatcher.Connection()
	watchdog := time.AfterFunc(idleTimeout, func() {
		if connection.Err() != nil {
			// With this cause, the try does not count towards maxTries.
			cancel(ErrDispatcherUnreachable)
			return
		}
		cancel(fmt.Errorf("no bytes moved for %s", idleTimeout))
	})
	defer watchdog.Stop()

	keepAlive := func() {
		// The connection is checked after the first reset. If it were checked before,
		// a disconnection in between could have its short timeout replaced by the long one.
		watchdog.Reset(idleTimeout)
		if connection.Err() != nil {
			watchdog.Reset(disconnectedIdleTimeout)
		}
	}

	// A stuck transfer never calls keepAlive, so a disconnection must shorten the timeout itself.
	stopWatchingConnection := context.AfterFunc(connection, keepAlive)
	defer stopWatchingConnection()

	return transfer(ctx, keepAlive)
}

package stage

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// maxTries is how many times a transfer may fail with a transient error, without getting any further.
	maxTries = 8

	// resumeSpeedUp shortens the delay after a try that got further. The server
	// works then, and a large file may be cut thousands of times.
	resumeSpeedUp = 16

	// idleTimeout is how long a transfer may move no data before it is cancelled.
	idleTimeout = 5 * time.Minute

	// defaultStreamIdleTimeout replaces idleTimeout at first for a transfer whose bytes should flow
	// steadily. It doubles each time that it passes, so a server that is only slow still gets its time.
	defaultStreamIdleTimeout = 20 * time.Second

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
	return a.retryWithTimeout(ctx, transfer, alwaysAtStart, idleTimeout)
}

// retryStream is [Area.retry] for a transfer whose bytes should flow steadily. position returns how
// many bytes it has completed. A try that gets further than any before it renews all the limits.
func (a *Area) retryStream(ctx context.Context, transfer transferFunc, position func() int64) error {
	return a.retryWithTimeout(ctx, transfer, position, a.streamIdleTimeout)
}

// alwaysAtStart is the position of a transfer that always starts from the beginning.
func alwaysAtStart() int64 { return 0 }

// retryWithTimeout is the loop behind [Area.retry] and [Area.retryStream]. timeout is how long the first try may be idle.
func (a *Area) retryWithTimeout(
	ctx context.Context, transfer transferFunc, position func() int64, timeout time.Duration,
) error {
	// These describe the failures since the transfer last got further.
	var (
		furthest     int64
		failures     int
		failingSince time.Time
	)

	for {
		timedOut, err := a.tryOnce(ctx, transfer, timeout)
		gotFurther := position() > furthest
		if gotFurther || failingSince.IsZero() {
			furthest = position()
			failures = 0
			failingSince = time.Now()
		}
		if timedOut && !gotFurther {
			timeout = min(2*timeout, idleTimeout)
		}

		var delay time.Duration
		switch {
		case errors.Is(err, ErrDispatcherUnreachable) && time.Since(failingSince) < a.dispatcher.OutageTimeout:
			delay = a.retryDelay
		case isTransient(err) && gotFurther:
			delay = a.retryDelay / resumeSpeedUp
		case isTransient(err) && failures+1 < maxTries:
			delay = a.retryDelay << failures
			failures++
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

// tryOnce waits for a free transfer slot, runs the transfer, and cancels it if it stays idle for the timeout.
func (a *Area) tryOnce(ctx context.Context, transfer transferFunc, timeout time.Duration) (timedOut bool, err error) {
	select {
	case a.transferSlots <- struct{}{}:
		defer func() { <-a.transferSlots }()
	case <-ctx.Done():
		return false, ctx.Err()
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	connection := a.dispatcher.Connection()
	watchdog := time.AfterFunc(timeout, func() {
		if connection.Err() != nil {
			// With this cause, the try does not count towards maxTries.
			cancel(ErrDispatcherUnreachable)
			return
		}
		cancel(fmt.Errorf("no bytes moved for %s", timeout))
	})
	defer watchdog.Stop()

	keepAlive := func() {
		// The connection is checked after the first reset. If it were checked before,
		// a disconnection in between could have its short timeout replaced by the long one.
		watchdog.Reset(timeout)
		if connection.Err() != nil {
			watchdog.Reset(disconnectedIdleTimeout)
		}
	}

	// A stuck transfer never calls keepAlive, so a disconnection must shorten the timeout itself.
	stopWatchingConnection := context.AfterFunc(connection, keepAlive)
	defer stopWatchingConnection()

	err = transfer(ctx, keepAlive)
	return ctx.Err() != nil, err
}

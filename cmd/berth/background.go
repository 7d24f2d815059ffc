package main

import (
	"context"
	"sync"
	"time"
)

// runInBackground runs task in a goroutine. The function that it returns cancels
// the task and waits for it, so that the task prints nothing afterwards.
func runInBackground(ctx context.Context, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })

	return func() {
		cancel()
		running.Wait()
	}
}

// sleep waits for the duration, or returns an error as soon as ctx is cancelled.
func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err()
}

// Package sleep has a [time.Sleep] that a context can interrupt.
package sleep

import (
	"context"
	"time"
)

// For waits for a duration, or until ctx ends.
func For(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

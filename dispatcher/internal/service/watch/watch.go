// Package watch tells streams of events and of output when the database has something new for them.
//
// If every stream queried the database after every commit, a few hundred idle
// streams would cost more than all the scheduling. Here one goroutine looks at
// what has changed, and wakes only the streams that it concerns. Each stream
// still reads its own data from the database, so nothing is queued for a slow
// reader. It all works in the same way on a dispatcher that does not lead.
//
// A stream must begin to watch first, then read what is stored, and then wait.
// It may be woken for nothing.
package watch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
)

const (
	// minPollInterval lets the commits of a busy cluster share a poll.
	minPollInterval = 10 * time.Millisecond

	// pollTimeout keeps one hung query from silencing every stream for good.
	pollTimeout = 15 * time.Second

	// retryInterval is the pause after a poll that failed.
	retryInterval = 250 * time.Millisecond
)

// A watcherSet holds watchers, and keeps a goroutine running for as long as it has any.
type watcherSet[W comparable] struct {
	mu      sync.Mutex
	members map[W]bool
	version int // rises with each change of members
	stop    context.CancelFunc
}

// add adds a watcher, and starts run if it is the only one.
func (s *watcherSet[W]) add(watcher W, run func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if len(s.members) == 0 {
		var ctx context.Context
		ctx, s.stop = context.WithCancel(context.Background())
		s.members = map[W]bool{}
		go run(ctx)
	}
	s.members[watcher] = true
	s.version++
}

func (s *watcherSet[W]) remove(watcher W) {
	s.mu.Lock()
	defer s.mu.Unlock()

	delete(s.members, watcher)
	s.version++
	if len(s.members) == 0 {
		s.stop()
	}
}

func (s *watcherSet[W]) all() []W {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.members))
}

func (s *watcherSet[W]) currentVersion() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// wake signals a channel that has room for one signal, and never waits.
func wake(woken chan<- struct{}) {
	select {
	case woken <- struct{}{}:
	default:
	}
}

// pause waits for a duration, and then until changed is closed. It returns at once if ctx ends.
func pause(ctx context.Context, duration time.Duration, changed <-chan struct{}) {
	sleep.For(ctx, duration)
	select {
	case <-ctx.Done():
	case <-changed:
	}
}

// pollContext limits one poll. The poll is not cancelled with ctx, because
// cancelling a query costs its connection, and watchers can come and go very often.
func pollContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), pollTimeout)
}

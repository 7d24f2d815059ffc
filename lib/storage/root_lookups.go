package storage

import (
	"context"
	"sync"
	"time"
)

// rootLookupTimeout is how long the check of a link waits for one entry of storage.allow. It is
// short because the link may have nothing to do with that entry.
const rootLookupTimeout = 5 * time.Second

// rootLookups follows the links in entries of storage.allow on behalf of files that are elsewhere.
// An entry on a hung file system holds one thread, and is passed over until it answers.
type rootLookups struct {
	mu      sync.Mutex
	running map[string]*rootLookup
}

type rootLookup struct {
	deadline time.Time

	// The results are set before done is closed.
	done     chan struct{}
	resolved string
	err      error
}

// evalSymlinks follows the links in a path, and gives up after rootLookupTimeout.
func (r *rootLookups) evalSymlinks(path string) (string, error) {
	lookup := r.start(path)
	select {
	case <-lookup.done:
		return lookup.resolved, lookup.err
	case <-time.After(time.Until(lookup.deadline)):
		return "", context.DeadlineExceeded
	}
}

// start returns the running lookup of a path, which it starts if there is none.
func (r *rootLookups) start(path string) *rootLookup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lookup, ok := r.running[path]; ok {
		return lookup
	}
	if r.running == nil {
		r.running = map[string]*rootLookup{}
	}

	lookup := &rootLookup{deadline: time.Now().Add(rootLookupTimeout), done: make(chan struct{})}
	r.running[path] = lookup
	go func() {
		lookup.resolved, lookup.err = evalSymlinks(path)
		r.mu.Lock()
		delete(r.running, path)
		r.mu.Unlock()
		close(lookup.done)
	}()
	return lookup
}

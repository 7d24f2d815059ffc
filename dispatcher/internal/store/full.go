package store

import (
	"cmp"
	"strings"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// fullMemory is how long a disk counts as full if nothing more is written. Whatever is held up tries again sooner.
const fullMemory = 30 * time.Second

// IsFull reports whether an error is that the database's disk is full.
func IsFull(err error) bool {
	return strings.Contains(err.Error(), "disk is full") || strings.Contains(strings.ToLower(err.Error()), "no space left")
}

// A disk remembers the writes that have found no room since one last succeeded.
type disk struct {
	mu          sync.Mutex
	first, last time.Time
}

func (d *disk) note(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); err == nil {
		d.first, d.last = time.Time{}, time.Time{}
	} else if IsFull(err) {
		d.first, d.last = cmp.Or(d.first, now), now
	}
}

// fullSince returns the zero time unless the disk is full.
func (d *disk) fullSince() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.last) > fullMemory {
		d.first = time.Time{}
	}
	return d.first
}

// Warnings tells if this dispatcher has found the database's disk full.
func (s *Store) Warnings() []api.Warning {
	since := cmp.Or(s.state.disk.fullSince(), s.output.disk.fullSince())
	if since.IsZero() {
		return nil
	}
	return []api.Warning{{Code: "database_full", Since: since.UTC(),
		Message: "the database's disk is full, so nothing starts or is seen to end until it has room"}}
}

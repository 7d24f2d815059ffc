package store

import (
	"cmp"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// diskFullExpiry is how long a disk still counts as full after the last write
// that failed. Every writer that is held up tries again sooner than this.
const diskFullExpiry = 30 * time.Second

// IsDiskFull reports whether an error means that the database's disk is full.
func IsDiskFull(err error) bool {
	if postgresErr, ok := errors.AsType[*pq.Error](err); ok && postgresErr.Code == pqerror.DiskFull {
		return true
	}
	if sqliteErr, ok := errors.AsType[*modernc.Error](err); ok && sqliteErr.Code() == sqlite3.SQLITE_FULL {
		return true
	}
	return errors.Is(err, syscall.ENOSPC)
}

// DiskFullSince returns when this dispatcher's writes began to fail because
// the database's disk is full. It returns the zero time if they are not failing.
func (s *Store) DiskFullSince() time.Time {
	return cmp.Or(s.state.disk.fullSince(), s.output.disk.fullSince())
}

// A diskMonitor remembers the writes that have found the disk full since a write last succeeded.
type diskMonitor struct {
	mu           sync.Mutex
	firstFailure time.Time
	lastFailure  time.Time
}

// record takes the result of a write. Errors other than a full disk change nothing.
func (d *diskMonitor) record(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()

	switch {
	case err == nil:
		d.firstFailure = time.Time{}
		d.lastFailure = time.Time{}
	case IsDiskFull(err):
		now := time.Now()
		if !d.isFullAt(now) {
			d.firstFailure = now
		}
		d.lastFailure = now
	}
}

// fullSince returns the zero time unless the disk is full.
func (d *diskMonitor) fullSince() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()

	if !d.isFullAt(time.Now()) {
		return time.Time{}
	}
	return d.firstFailure
}

// isFullAt must be called with the lock held.
func (d *diskMonitor) isFullAt(now time.Time) bool {
	return now.Sub(d.lastFailure) <= diskFullExpiry
}

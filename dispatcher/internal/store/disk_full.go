package store

import (
	"cmp"
	"context"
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

// diskProbeDelay is the time from a write that found the disk full to the next probe.
const diskProbeDelay = 5 * time.Second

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

// ProbeFullDisk finds out whether PostgreSQL's disk has room again. It should be
// called every second or so, and does nothing unless the disk has been found full.
func (s *Store) ProbeFullDisk(ctx context.Context) {
	for _, disk := range []*diskMonitor{s.state.disk, s.output.disk} {
		if !disk.isProbeDue() {
			continue
		}
		// A new table needs new space. It writes no log, and is gone again with the rollback.
		err := transact(ctx, s.leases, nil, func(t tx) error {
			err := t.exec(`CREATE UNLOGGED TABLE disk_probe AS SELECT repeat('x', 1000) FROM generate_series(1, 1000)`)
			if err != nil {
				return err
			}
			return errDiskHasRoom
		})
		if errors.Is(err, errDiskHasRoom) {
			disk.clear()
		}
		disk.record(err)
	}
}

// errDiskHasRoom rolls back a probe that has succeeded.
var errDiskHasRoom = errors.New("the disk has room")

// A diskMonitor remembers the writes that have found the disk full since it last had room.
type diskMonitor struct {
	// needsProbe means that a successful write proves nothing. On a full disk,
	// PostgreSQL can still make the small changes that fit in its existing pages.
	needsProbe bool

	mu           sync.Mutex
	firstFailure time.Time
	lastFailure  time.Time
}

// record takes the result of a write. Errors other than a full disk change nothing.
func (d *diskMonitor) record(err error) {
	if err == nil && !d.needsProbe {
		d.clear()
	}
	if !IsDiskFull(err) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()

	now := time.Now()
	if !d.isFullAt(now) {
		d.firstFailure = now
	}
	d.lastFailure = now
}

func (d *diskMonitor) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()

	d.firstFailure = time.Time{}
	d.lastFailure = time.Time{}
}

func (d *diskMonitor) isProbeDue() bool {
	d.mu.Lock()
	defer d.mu.Unlock()

	now := time.Now()
	return d.needsProbe && d.isFullAt(now) && now.Sub(d.lastFailure) >= diskProbeDelay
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

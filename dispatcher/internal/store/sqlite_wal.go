package store

import (
	"context"
	"os"
	"time"

	"github.com/jmoiron/sqlx"
)

// SQLite reuses its write-ahead log (WAL), but by default never makes the file
// smaller. One large commit, or one long reader such as a backup, would leave it
// large for good. Two things shrink it. While commits go on, [limitWAL] has
// SQLite cut the file each time that it starts the log afresh. That needs
// another commit, so [trimWAL] deals with a database that has gone quiet.

const (
	// maxWALBytes is twice the size at which SQLite checkpoints the log. In
	// ordinary use the file is therefore never cut, and commits need not extend it.
	maxWALBytes = 8 << 20
	limitWAL    = "_pragma=journal_size_limit(8388608)" // maxWALBytes

	walCheckInterval = time.Second
)

// startTrimmingWAL keeps the log of a SQLite file small, until stop is called.
func startTrimmingWAL(path string) (stop func(), err error) {
	// This connection has no busy timeout. A checkpoint that waited for a reader
	// would hold the write lock meanwhile, and so delay commits.
	db, err := openSQLite(path, durable)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer db.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(walCheckInterval):
				// A failure loses nothing, and the next check tries again. Commits report a failing disk.
				_ = trimWAL(ctx, db, path)
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}, nil
}

// trimWAL empties a log that is too large, unless someone is using it.
func trimWAL(ctx context.Context, db *sqlx.DB, path string) error {
	file, err := os.Stat(path + "-wal")
	if err != nil || file.Size() <= maxWALBytes {
		return err
	}

	// A passive checkpoint does the slow part, the copying, without the write lock.
	var busy, pages, copied int
	err = db.QueryRowContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`).Scan(&busy, &pages, &copied)
	if err != nil || busy != 0 || copied < pages {
		return err
	}
	_, err = db.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
	return err
}

package store

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite" // registers the "sqlite" driver
)

// The options of SQLite's connections, as the query of a URL.
const (
	waitForLocks = "_pragma=busy_timeout(5000)" // in milliseconds
	readOnly     = "_pragma=query_only(1)"

	// With a write-ahead log, readers and the writer never block each other. The
	// rest makes a commit survive a power cut, on macOS too.
	durable = "_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"

	// A writer takes the write lock as it begins. If it began as a reader, SQLite
	// could refuse it the lock later, without waiting.
	sqliteWriterOptions = waitForLocks + "&" + durable + "&" + limitWAL + "&_txlock=immediate"
	sqliteReaderOptions = waitForLocks + "&" + durable + "&" + readOnly

	// A scratch file is thrown away after any failure, so it need not survive a crash.
	sqliteScratchOptions = "_pragma=journal_mode(MEMORY)&_pragma=synchronous(OFF)"
)

// sqlitePath returns the file of a schema. SQLite has one write lock for each
// file, so output has a file of its own in order never to delay a commit.
func sqlitePath(dir, schema string) string {
	if schema == outputSchema {
		return filepath.Join(dir, "output.db")
	}
	return filepath.Join(dir, "berth.db")
}

// createOrOpenSQLite creates a missing file itself, so that only its owner can
// read it. SQLite gives the journals the same permissions.
func createOrOpenSQLite(path, options string) (*sqlx.DB, error) {
	// O_EXCL matters: closing any descriptor of a file drops all of this
	// process's locks on it, so a file that exists must not be opened here.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = file.Close() // nothing was written
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return openSQLite(path, options)
}

func openSQLite(path, options string) (*sqlx.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: options}
	return sqlx.Open(sqlite, source.String())
}

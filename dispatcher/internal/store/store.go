// Package store is all of berth's SQL, on SQLite and on PostgreSQL.
//
// Only the leader calls Lead, Load and Commit, and one at a time. Everything
// else may be called from anywhere: reads have connections of their own, and
// never wait for the loop.
package store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

var (
	// ErrNotFound is the error for an id that names nothing.
	ErrNotFound = errors.New("not found")
	// ErrDeposed means that another dispatcher has begun a later term.
	ErrDeposed = errors.New("another dispatcher has taken over this database")
	// ErrDamaged marks a stored record that cannot be read.
	ErrDamaged = errors.New("its stored request cannot be read")
)

const (
	sqlite   = "sqlite"
	postgres = "postgres"

	stateSchema  = "state"
	outputSchema = "output"

	readConnections = 8
)

// A Store is an open database.
type Store struct {
	state, output database
	id            string                // of this dispatcher
	leases        *sqlx.DB              // on PostgreSQL: a connection that no commit or query holds up
	secret        string                // of the lease that it last took
	statements    map[string]*sqlx.Stmt // those of a commit, by their text
	unprepared    []string              // those that are yet to join them
	head          head                  // the cluster row, as last loaded or committed

	mu      sync.Mutex
	changed chan struct{}
}

// A database has one connection that writes, so its writers never collide.
type database struct {
	writer, reader *sqlx.DB
	disk           *diskMonitor // nil for a backup
}

// Open opens the PostgreSQL database at the URL or, if that is empty, SQLite in
// dir. It brings the schema up to date.
func Open(ctx context.Context, postgresURL, dir string) (*Store, error) {
	return OpenAs(ctx, postgresURL, dir, "")
}

// OpenAs is [Open] for a dispatcher, which others that share the database know by its id.
func OpenAs(ctx context.Context, postgresURL, dir, id string) (*Store, error) {
	s := &Store{id: id, changed: make(chan struct{}), statements: map[string]*sqlx.Stmt{}}
	name := applicationName(id)
	err := s.state.open(ctx, postgresURL, name, dir, stateSchema)
	if err == nil {
		err = s.output.open(ctx, postgresURL, name, dir, outputSchema)
	}
	if err == nil && postgresURL != "" {
		s.leases, err = openPostgres(postgresURL, name)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database: %w", err), s.Close())
	}
	return s, nil
}

func (d *database) open(ctx context.Context, postgresURL, name, dir, schema string) (err error) {
	connect := func(sqliteOptions string) (*sqlx.DB, error) {
		if postgresURL != "" {
			return openPostgres(postgresURL, name)
		}
		source, err := sqliteSource(fileOf(dir, schema))
		if err != nil {
			return nil, err
		}
		return sqlx.Open(sqlite, source+sqliteOptions)
	}
	d.disk = new(diskMonitor)
	if d.writer, err = connect("&_txlock=immediate"); err != nil {
		return err
	}
	if err := migrate(ctx, d.writer, schema); err != nil {
		return err
	}
	d.writer.SetMaxOpenConns(1)
	if d.reader, err = connect("&_pragma=query_only(1)"); err != nil {
		return err
	}
	d.reader.SetMaxOpenConns(readConnections)
	d.reader.SetMaxIdleConns(readConnections)
	return nil
}

// fileOf gives output a file of its own on SQLite, so that it never holds the loop's write lock.
func fileOf(dir, schema string) string {
	return filepath.Join(dir, map[string]string{stateSchema: "berth.db", outputSchema: "output.db"}[schema])
}

func fileSource(path, options string) (string, error) {
	path, err := filepath.Abs(path)
	return (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String(), err
}

// sqliteSource creates the file, so that it and its journals are private.
func sqliteSource(path string) (string, error) {
	// Closing any descriptor of a file drops this process's locks on it, so
	// one that exists is not opened here.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close() // nothing was written
	} else if !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return fileSource(path, "_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)")
}

// Close closes every connection.
func (s *Store) Close() error {
	var errs []error
	for _, db := range []*sqlx.DB{s.state.reader, s.output.reader, s.state.writer, s.output.writer, s.leases} {
		if db != nil {
			errs = append(errs, db.Close())
		}
	}
	return errors.Join(errs...)
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.state.reader.PingContext(ctx) }

// Changed returns a channel that is closed by the next commit or new output.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// Announce closes the channel of [Store.Changed].
func (s *Store) Announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

package store

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jmoiron/sqlx"
)

var (
	// ErrNotFound means that there is no such record.
	ErrNotFound = errors.New("not found")
	// ErrDeposed means that another dispatcher has begun a later term, or has taken the lease.
	ErrDeposed = errors.New("another dispatcher has taken over this database")
	// ErrDamaged means that a group's stored request cannot be read.
	ErrDamaged = errors.New("its stored request cannot be read")
)

// The names of the database/sql drivers, which also tell the two dialects of SQL apart.
const (
	sqlite   = "sqlite"
	postgres = "postgres"
)

// The schemas. Each has a folder of migrations with the same name.
const (
	stateSchema  = "state"
	outputSchema = "output"
)

// readConnections is how many queries can run at once on each schema.
const readConnections = 8

// A Store is an open database.
type Store struct {
	state, output database

	dispatcherID string
	// leases has connections of its own, so that no commit or query can delay
	// the renewal of a lease. It is nil on SQLite.
	leases *sqlx.DB
	// leaseSecret identifies the lease that this dispatcher last took. It is empty if it has taken none.
	leaseSecret string

	// Only the leader uses these fields, so they need no lock.
	cluster    clusterRow            // as last loaded or committed
	prepared   map[string]*sqlx.Stmt // the statements of commits, by their text
	unprepared []string              // the statements that the last commit did not find in prepared

	mu      sync.Mutex // guards changed
	changed chan struct{}
}

// A database is the connections to one schema.
type database struct {
	// writer has a single connection, so this process's writes queue for it
	// and never conflict with one another.
	writer *sqlx.DB
	reader *sqlx.DB
	disk   *diskMonitor // nil for a backup

	stopTrimming func() // see [startTrimmingWAL]; nil on PostgreSQL
}

// Open opens the PostgreSQL database at the URL or, if that is empty, SQLite in
// dir. It brings the schema up to date.
func Open(ctx context.Context, postgresURL, dir string) (*Store, error) {
	return OpenAs(ctx, postgresURL, dir, "")
}

// OpenAs is [Open] for a dispatcher. Others that share the database know it by its id.
func OpenAs(ctx context.Context, postgresURL, dir, dispatcherID string) (*Store, error) {
	s := &Store{
		dispatcherID: dispatcherID,
		prepared:     map[string]*sqlx.Stmt{},
		changed:      make(chan struct{}),
	}
	if err := s.open(ctx, postgresURL, dir); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database: %w", err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, postgresURL, dir string) (err error) {
	appName := applicationName(s.dispatcherID)
	if err := s.state.open(ctx, postgresURL, appName, dir, stateSchema); err != nil {
		return err
	}
	if err := s.output.open(ctx, postgresURL, appName, dir, outputSchema); err != nil {
		return err
	}
	if postgresURL != "" {
		s.leases, err = openPostgres(postgresURL, appName)
	}
	return err
}

func (d *database) open(ctx context.Context, postgresURL, appName, dir, schema string) (err error) {
	connect := func(sqliteOptions string) (*sqlx.DB, error) {
		if postgresURL != "" {
			return openPostgres(postgresURL, appName)
		}
		return createOrOpenSQLite(sqlitePath(dir, schema), sqliteOptions)
	}

	d.disk = new(diskMonitor)
	d.writer, err = connect(sqliteWriterOptions)
	if err != nil {
		return err
	}
	if err := migrate(ctx, d.writer, schema); err != nil {
		return err
	}
	// The limit is set only now, because migrating PostgreSQL needs a second connection to hold a lock.
	d.writer.SetMaxOpenConns(1)

	d.reader, err = connect(sqliteReaderOptions)
	if err != nil {
		return err
	}
	d.reader.SetMaxOpenConns(readConnections)
	d.reader.SetMaxIdleConns(readConnections)

	if postgresURL == "" {
		d.stopTrimming, err = startTrimmingWAL(sqlitePath(dir, schema))
	}
	return err
}

// Close closes every connection.
func (s *Store) Close() error {
	for _, stop := range []func(){s.state.stopTrimming, s.output.stopTrimming} {
		if stop != nil {
			stop()
		}
	}

	var errs []error
	for _, db := range []*sqlx.DB{s.state.reader, s.output.reader, s.state.writer, s.output.writer, s.leases} {
		if db != nil {
			errs = append(errs, db.Close())
		}
	}
	return errors.Join(errs...)
}

// Ping returns an error unless the database answers.
func (s *Store) Ping(ctx context.Context) error {
	return s.state.reader.PingContext(ctx)
}

// Changed returns a channel that is closed by the next commit or new output.
// To miss no change, get the channel first, then read, and then wait on it.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// NotifyChanged wakes everyone who waits on [Store.Changed].
func (s *Store) NotifyChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

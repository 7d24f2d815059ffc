package store

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
	goosedb "github.com/pressly/goose/v3/database"
)

// migrations has a folder for each schema. A migration is written once for both
// databases, with KEY_COLUMN and BYTES in place of the two types that differ.
// Once released, it never changes.
//
//go:embed migrations
var migrations embed.FS

// latestVersion asks [migrateTo] for every migration.
const latestVersion = 0

// migrate brings one schema up to date.
func migrate(ctx context.Context, db *sqlx.DB, schema string) error {
	if db.DriverName() == sqlite {
		return migrateTo(ctx, db, schema, latestVersion)
	}
	if err := checkEncoding(ctx, db); err != nil {
		return err
	}

	if err := createVersionTable(ctx, db, schema); err != nil {
		return withPermissionFix(err)
	}
	for { // Each further try starts from the version that another dispatcher has reached.
		err := migrateTo(ctx, db, schema, latestVersion)
		if !errors.Is(err, errAlreadyMigrated) {
			return withPermissionFix(err)
		}
	}
}

// lockMigrations makes dispatchers that start together migrate one at a time. The lock
// belongs to a transaction, because behind a pooler a connection has no session of its own.
const lockMigrations = `SELECT pg_advisory_xact_lock(hashtext('berth migrations'))`

// errAlreadyMigrated means that another dispatcher made a migration while this one waited for the lock.
var errAlreadyMigrated = errors.New("the migration has been made already")

// createVersionTable does on PostgreSQL what goose would do for a new database, but under the lock.
func createVersionTable(ctx context.Context, db *sqlx.DB, schema string) error {
	const findTable = `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?)`
	table := schema + "_version"
	exists, err := queryOne[bool](ctx, db, findTable, table)
	if err != nil || exists {
		return err
	}
	versions, err := goosedb.NewStore(goosedb.DialectPostgres, table)
	if err != nil {
		return err
	}
	return transact(ctx, db, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(t tx) error {
		if err := t.exec(lockMigrations); err != nil {
			return err
		}
		exists, err := queryOne[bool](ctx, t, findTable, table)
		if err != nil || exists {
			return err
		}
		if err := versions.CreateVersionTable(ctx, t); err != nil {
			return err
		}
		return versions.Insert(ctx, t, goosedb.InsertRequest{Version: 0})
	})
}

// withLock makes a migration on PostgreSQL wait for any other, and fail with [errAlreadyMigrated] if that was the same one.
func withLock(step *goose.Migration, schema string) *goose.Migration {
	up := func(ctx context.Context, tx *sql.Tx) error {
		// The version must be read as it is after the wait, whatever the server's default isolation is.
		if _, err := tx.ExecContext(ctx, `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; `+lockMigrations); err != nil {
			return err
		}
		var current int64
		if err := tx.QueryRowContext(ctx, `SELECT MAX(version_id) FROM `+schema+`_version`).Scan(&current); err != nil {
			return err
		}
		if current >= step.Version {
			return errAlreadyMigrated
		}
		return step.UpFnContext(ctx, tx)
	}
	return goose.NewGoMigration(step.Version, &goose.GoFunc{RunTx: up}, nil)
}

// migrateTo brings one schema up to a version. It fails if that version, or the
// one that the database has, is newer than this program knows.
func migrateTo(ctx context.Context, db *sqlx.DB, schema string, version int64) error {
	dialect := goose.DialectSQLite3
	types := strings.NewReplacer("KEY_COLUMN", "INTEGER PRIMARY KEY", "BYTES", "BLOB")
	if db.DriverName() == postgres {
		dialect = goose.DialectPostgres
		types = strings.NewReplacer("KEY_COLUMN", "BIGINT PRIMARY KEY", "BYTES", "BYTEA")
	}
	steps, err := readMigrations(path.Join("migrations", schema), types)
	if err != nil {
		return err
	}
	if db.DriverName() == postgres {
		for i, step := range steps {
			steps[i] = withLock(step, schema)
		}
	}
	provider, err := goose.NewProvider(dialect, db.DB, nil,
		goose.WithGoMigrations(steps...),
		goose.WithTableName(schema+"_version"),
		goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}

	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	needed := max(current, version)
	if needed > known {
		return fmt.Errorf("it was written by a newer berth (%s schema %d; this one knows %d); "+
			"run that version or a later one", schema, needed, known)
	}
	_, err = provider.UpTo(ctx, cmp.Or(version, known))
	return err
}

// readMigrations returns the migrations of one folder. Each runs in a transaction of its own.
func readMigrations(dir string, types *strings.Replacer) ([]*goose.Migration, error) {
	files, err := migrations.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var steps []*goose.Migration
	for _, file := range files {
		version, err := goose.NumericComponent(file.Name())
		if err != nil {
			return nil, err
		}
		text, err := migrations.ReadFile(path.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		up := func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, types.Replace(string(text)))
			return err
		}
		steps = append(steps, goose.NewGoMigration(version, &goose.GoFunc{RunTx: up}, nil))
	}
	return steps, nil
}

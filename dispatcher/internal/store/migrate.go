package store

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"fmt"
	"path"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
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

	if isUpToDate(ctx, db, schema) {
		return nil // so a lock that a dead dispatcher's session still holds cannot delay a restart
	}

	// Dispatchers that start together must migrate one at a time. The lock belongs
	// to a transaction, because behind a pooler a connection has no session of its own.
	holder, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = holder.Rollback() }() // if this fails the connection is gone, and the lock with it
	_, err = holder.ExecContext(ctx, `
		SET LOCAL idle_in_transaction_session_timeout = 0;
		SELECT pg_advisory_xact_lock(hashtext('berth migrations'))`)
	if err != nil {
		return err
	}
	return withPermissionFix(migrateTo(ctx, db, schema, latestVersion))
}

// isUpToDate reports whether a schema on PostgreSQL is known to have exactly this program's migrations.
func isUpToDate(ctx context.Context, db *sqlx.DB, schema string) bool {
	files, err := migrations.ReadDir(path.Join("migrations", schema))
	if err != nil {
		return false
	}
	known, err := goose.NumericComponent(files[len(files)-1].Name())
	if err != nil {
		return false
	}
	table := schema + "_version"
	exists, err := queryOne[bool](ctx, db, `SELECT to_regclass(?) IS NOT NULL`, table)
	if err != nil || !exists {
		return false
	}
	current, err := queryOne[int64](ctx, db, `SELECT MAX(version_id) FROM `+table)
	return err == nil && current == known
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

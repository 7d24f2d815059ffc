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

	// Dispatchers that start together must migrate one at a time. An advisory
	// lock belongs to a connection, so one is set apart to hold it.
	const (
		lock   = `SELECT pg_advisory_lock(hashtext('berth migrations'))`
		unlock = `SELECT pg_advisory_unlock(hashtext('berth migrations'))`
	)
	conn, err := db.Connx(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, lock); err != nil {
		return err
	}
	defer func() {
		// If this fails the connection is gone, and that has released the lock.
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), unlock)
	}()
	return withPermissionFix(migrateTo(ctx, db, schema, latestVersion))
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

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

// A migration is written once for both databases. Once released, it never changes.
//
//go:embed migrations
var migrations embed.FS

// migrate applies what a database lacks of one folder of migrations.
func migrate(ctx context.Context, db *sqlx.DB, schema string) error {
	if db.DriverName() == sqlite {
		return migrateTo(ctx, db, schema, 0)
	}
	if err := checkEncoding(ctx, db); err != nil {
		return err
	}
	const lock = `(hashtext('berth migrations'))` // dispatchers that start together take turns
	turn, err := db.Connx(ctx)
	if err != nil {
		return err
	}
	defer turn.Close()
	if _, err := turn.ExecContext(ctx, `SELECT pg_advisory_lock`+lock); err != nil {
		return err
	}
	defer func() { _, _ = turn.ExecContext(context.WithoutCancel(ctx), `SELECT pg_advisory_unlock`+lock) }() // else the connection is gone, and the lock with it
	return withRemedy(migrateTo(ctx, db, schema, 0))
}

// migrateTo stops at a version, unless that is 0.
func migrateTo(ctx context.Context, db *sqlx.DB, schema string, version int64) error {
	dialect, words := goose.DialectSQLite3, strings.NewReplacer("KEY_COLUMN", "INTEGER PRIMARY KEY", "BYTES", "BLOB")
	if db.DriverName() == postgres {
		dialect, words = goose.DialectPostgres, strings.NewReplacer("KEY_COLUMN", "BIGINT PRIMARY KEY", "BYTES", "BYTEA")
	}
	steps, err := readMigrations(path.Join("migrations", schema), words)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db.DB, nil, goose.WithGoMigrations(steps...),
		goose.WithTableName(schema+"_version"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	has, knows, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if has = max(has, version); has > knows {
		return fmt.Errorf("it was written by a newer berth (%s schema %d; this one knows %d); run that version or a later one", schema, has, knows)
	}
	_, err = provider.UpTo(ctx, cmp.Or(version, knows))
	return err
}

func readMigrations(dir string, words *strings.Replacer) ([]*goose.Migration, error) {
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
			_, err := tx.ExecContext(ctx, words.Replace(string(text)))
			return err
		}
		steps = append(steps, goose.NewGoMigration(version, &goose.GoFunc{RunTx: up}, nil))
	}
	return steps, nil
}

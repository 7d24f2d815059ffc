package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/berth-dispatch/berth/lib/host"
)

// A backup is one SQLite file with both schemas, at the versions that they had, and a table of its own.
const createBackupTable = `CREATE TABLE backup (tls_key BLOB)`

// Keepsakes is what a take-over needs besides the database, so that the nodes can be kept.
type Keepsakes struct {
	TLSKey []byte   // that they have pinned
	Nodes  []string // the folders of local ones
}

// tablesOf returns those of a backup that hold what berth has stored, by schema.
func tablesOf(ctx context.Context, backup *sqlx.DB) (map[string][]string, error) {
	names, err := queryAll[string](ctx, backup, `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'
		AND name NOT IN ('state_version', 'output_version', 'backup', 'lease') ORDER BY name`)
	tables := map[string][]string{}
	for _, name := range names {
		schema := stateSchema
		if slices.Contains([]string{"output", "records", "samples"}, name) {
			schema = outputSchema
		}
		tables[schema] = append(tables[schema], name)
	}
	return tables, err
}

// Backup copies a database as it is at one moment, without changing it or holding up its dispatcher. The file must not exist.
func Backup(ctx context.Context, postgresURL, dir, file string, kept Keepsakes) error {
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s exists; name a new file", file)
	}
	draft, err := os.CreateTemp(filepath.Dir(file), ".berth-backup-*")
	if err != nil {
		return err
	}
	defer func() { _, _ = draft.Close(), os.Remove(draft.Name()) }() // it has another name by then, or is of no use
	backup, err := openScratch(draft.Name())
	if err != nil {
		return err
	}
	defer backup.Close()
	// Output comes second, so that each container which has ended has all of its own.
	for _, schema := range []string{stateSchema, outputSchema} {
		if err := backUpSchema(ctx, postgresURL, dir, schema, backup); err != nil {
			return err
		}
	}
	err = database{writer: backup}.write(ctx, func(t tx) error {
		err := cmp.Or(t.exec(createBackupTable), t.exec(`INSERT INTO backup VALUES (?)`, kept.TLSKey))
		for _, folder := range kept.Nodes {
			err = cmp.Or(err, t.exec(`INSERT INTO dispatchers (id, peer, seen_at) VALUES (?, ?, 0)`, folder, asJSON[Dispatcher]{Dispatcher{Nodes: folder}}))
		}
		return err
	})
	if err := errors.Join(err, backup.Close(), draft.Sync()); err != nil {
		return err
	}
	return cmp.Or(os.Rename(draft.Name(), file), host.SyncDir(filepath.Dir(file)))
}

// openScratch opens a file that is thrown away after any failure, and so needs no journal.
func openScratch(path string) (*sqlx.DB, error) {
	return openSQLite(path, sqliteScratchOptions)
}

// openLive opens a database that must exist, only to read it.
func openLive(postgresURL, path string) (*sqlx.DB, error) {
	if postgresURL != "" {
		return openPostgres(postgresURL, "backup of berth")
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("there is no database to back up (%w); give --config settings whose state_dir is the dispatcher's", err)
	}
	return openSQLite(path, "_pragma=busy_timeout(5000)&_pragma=query_only(1)")
}

func backUpSchema(ctx context.Context, postgresURL, dir, schema string, backup *sqlx.DB) error {
	live, err := openLive(postgresURL, sqlitePath(dir, schema))
	if err != nil {
		return err
	}
	defer live.Close()
	return database{reader: live}.read(ctx, func(from tx) error {
		version, err := queryOne[int64](ctx, from, `SELECT MAX(version_id) FROM `+schema+`_version`)
		if err == nil {
			err = migrateTo(ctx, backup, schema, version)
		}
		if err != nil {
			return fmt.Errorf("the database cannot be backed up: %w", err)
		}
		tables, err := tablesOf(ctx, backup)
		return cmp.Or(err, database{writer: backup}.write(ctx, func(to tx) error { return copyTables(from, to, tables[schema]) }))
	})
}

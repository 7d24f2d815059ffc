package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/accounting"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
)

// A restore works on a scratch copy of the backup. It checks that copy, migrates
// it and edits it, and only then copies its rows into the new database. So the
// SQL in this file runs on SQLite alone, except in [fillFromBackup].

// takeOverIDGap is added to the counters of ids by a restore that takes over.
// The nodes may know of ids that were given out after the backup was made, and
// those must not be given out again.
const takeOverIDGap = 100_000_000

// Restore fills a database that no dispatcher has used from a backup, which it
// does not change. If it fails, it can be tried again.
//
// With takeOver, the new database keeps the identity and the nodes of the old
// one. Without it, the new database is a separate cluster that has no nodes.
func Restore(ctx context.Context, postgresURL, dir, file string, takeOver bool, now time.Time) (BackupExtras, error) {
	scratchPath, err := copyToScratch(file, dir)
	if err != nil {
		return BackupExtras{}, err
	}
	defer func() { _ = os.Remove(scratchPath) }() // at worst, it stays and wastes space
	backup, err := openSQLite(scratchPath, sqliteScratchOptions)
	if err != nil {
		return BackupExtras{}, err
	}
	defer backup.Close()

	extras, err := prepareBackup(ctx, backup, takeOver, now)
	if err != nil {
		return BackupExtras{}, fmt.Errorf("%s cannot be restored: %w", file, err)
	}
	store, err := Open(ctx, postgresURL, dir)
	if err != nil {
		return BackupExtras{}, err
	}
	defer store.Close()
	return extras, fillFromBackup(ctx, store, backup)
}

// copyToScratch copies a file to a new one in dir, and returns its path.
func copyToScratch(file, dir string) (string, error) {
	original, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer original.Close()
	scratch, err := os.CreateTemp(dir, ".berth-restore-*")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(scratch, original)
	if err := errors.Join(err, scratch.Close()); err != nil {
		return "", errors.Join(err, os.Remove(scratch.Name()))
	}
	return scratch.Name(), nil
}

func fillFromBackup(ctx context.Context, store *Store, backup *sqlx.DB) error {
	// The first leader adds this row, so a database that lacks it has never been used.
	clusterRows, err := queryOne[int](ctx, store.state.reader, `SELECT COUNT(*) FROM cluster`)
	if err != nil {
		return err
	}
	if clusterRows > 0 {
		return errors.New("the database is in use, or has been; " +
			"restore into a new state_dir, or an empty PostgreSQL database")
	}

	tables, err := tablesBySchema(ctx, backup)
	if err != nil {
		return err
	}
	// The state is written last. Until it is, the database counts as unused, and the restore can be repeated.
	return database{reader: backup}.read(ctx, func(from tx) error {
		err := store.output.write(ctx, func(to tx) error { return replaceTables(from, to, tables[outputSchema]) })
		if err != nil {
			return err
		}
		return store.state.write(ctx, func(to tx) error { return replaceTables(from, to, tables[stateSchema]) })
	})
}

// replaceTables empties the tables first, because a restore that failed may have left rows in them.
func replaceTables(from, to tx, tables []string) error {
	for _, table := range tables {
		if err := to.exec(`DELETE FROM ` + table); err != nil {
			return err
		}
	}
	return copyTables(from, to, tables)
}

// prepareBackup checks the scratch copy, and makes it exactly what the new database is to hold.
func prepareBackup(ctx context.Context, backup *sqlx.DB, takeOver bool, now time.Time) (extras BackupExtras, err error) {
	verdict, err := queryOne[string](ctx, backup, `PRAGMA quick_check(1)`)
	if err != nil || verdict != "ok" {
		return extras, fmt.Errorf("it is damaged, or is not a backup (%w)", cmp.Or(err, errors.New(verdict)))
	}
	extras.TLSKey, err = queryOne[[]byte](ctx, backup, `SELECT tls_key FROM backup`)
	if err != nil {
		return extras, errors.New("it is not a file that berth backup wrote")
	}
	for _, schema := range []string{stateSchema, outputSchema} {
		if err := migrate(ctx, backup, schema); err != nil {
			return extras, err
		}
	}
	extras.Nodes, err = removeDispatchers(ctx, backup)
	if err != nil {
		return extras, err
	}

	err = database{writer: backup}.write(ctx, func(t tx) error {
		if err := dropOutputOfUnknownAttempts(t); err != nil {
			return err
		}
		if takeOver {
			return prepareTakeOver(t, now)
		}
		return prepareSeparateCluster(t)
	})
	return extras, err
}

// removeDispatchers forgets the dispatchers of the old database, and returns their folders of local nodes.
func removeDispatchers(ctx context.Context, backup *sqlx.DB) (folders []string, err error) {
	type dispatcherRow struct {
		Peer fromJSON[Dispatcher] `db:"peer"`
	}
	rows, err := queryAll[dispatcherRow](ctx, backup, `DELETE FROM dispatchers RETURNING peer`)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if folder := row.Peer.value.Nodes; folder != "" {
			folders = append(folders, folder)
		}
	}
	return folders, nil
}

// dropOutputOfUnknownAttempts is needed because output was copied later than the
// state. It may come from attempts that the restored database has yet to begin.
func dropOutputOfUnknownAttempts(t tx) error {
	for _, table := range []string{"output", "records"} {
		err := t.exec(`
			DELETE FROM ` + table + `
			WHERE attempt > COALESCE((SELECT attempts FROM containers c WHERE c.id = container_id), 0)`)
		if err != nil {
			return err
		}
	}
	// Likewise, an agent's log may come from a node whose id has yet to be given out.
	return t.exec(`DELETE FROM agent_logs WHERE node_id NOT IN (SELECT id FROM nodes)`)
}

// prepareTakeOver moves the term and the ids past any that the nodes may have seen since the backup.
//
// An agent refuses a term that is older than one it has served. A term rises by
// one for each new leader, so the Unix time in seconds is safely above it.
func prepareTakeOver(t tx, now time.Time) error {
	return t.exec(`
		UPDATE cluster
		SET taking_over = TRUE,
			term = MAX(term, ?1),
			last_container = last_container + ?2,
			last_group = last_group + ?2,
			last_node = last_node + ?2,
			last_launch = last_launch + ?2`,
		now.Unix(), takeOverIDGap)
}

// prepareSeparateCluster gives the database a new identity and no nodes, as of
// its last step. The old cluster may still be running, and the new one must not touch its instances.
func prepareSeparateCluster(t tx) error {
	if err := chargeForLiveNodes(t); err != nil {
		return err
	}
	if err := requeuePlacedContainers(t); err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM nodes WHERE state <> 'terminated'`); err != nil {
		return err
	}
	// With this key, the new cluster could pose as the old one to its nodes.
	if err := t.exec(`DELETE FROM cluster_key`); err != nil {
		return err
	}
	// These hold the secrets with which the old cluster's nodes join it.
	if err := t.exec(`UPDATE launches SET secret = '', request = '{}'`); err != nil {
		return err
	}
	return t.exec(`
		UPDATE cluster
		SET identity = ?,
			taking_over = FALSE,
			last_transition = MAX(last_transition, (SELECT COALESCE(MAX(id), 0) FROM transitions))`,
		newIdentity())
}

// chargeForLiveNodes records what the nodes had cost by the last step. A node is
// normally charged when it is terminated, which these will never be.
func chargeForLiveNodes(t tx) error {
	lastStep, err := queryOne[nanos](t.ctx, t, `SELECT COALESCE(MAX(last_step), 0) FROM cluster`)
	if err != nil {
		return err
	}
	rows, err := queryAll[nodeRow](t.ctx, t, `SELECT * FROM nodes WHERE state <> 'terminated' AND instance_id <> ''`)
	if err != nil {
		return err
	}
	for _, row := range rows {
		node := row.record()
		for _, charge := range accounting.NodeCharges(&node, lastStep.time()) {
			err := t.exec(`INSERT INTO `+chargeRows.target()+` VALUES (?, '', 0, ?, ?, ?, ?)`,
				charge.Kind, nanosOf(charge.Began), nanosOf(charge.Ended), charge.Cost, charge.CPUSeconds)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// requeuePlacedContainers puts the containers that were on a node back in the
// queue, and adds that to their history. Any that was being cancelled is cancelled instead.
func requeuePlacedContainers(t tx) error {
	const (
		isPlaced = `state IN ('locked', 'running') AND node_id <> 0`
		newState = `CASE WHEN cancelling THEN 'cancelled' ELSE 'queued' END`
		lastStep = `(SELECT last_step FROM cluster)`
	)
	err := t.exec(`
		INSERT INTO transitions (
			id, at, first_id, last_id, class_id,
			state, reason, message, node_id, attempts, note, was
		)
		SELECT
			(SELECT last_transition FROM cluster) + ROW_NUMBER() OVER (ORDER BY id), `+lastStep+`, id, id, class_id,
			`+newState+`, '', '', 0, attempts, ?, state
		FROM containers
		WHERE `+isPlaced,
		explain.NoteRestored)
	if err != nil {
		return err
	}
	return t.exec(`
		UPDATE containers
		SET state = `+newState+`,
			reason = '',
			message = '',
			node_id = 0,
			cost_per_hour = 0,
			placed_at = 0,
			started_at = 0,
			ended_at = IIF(cancelling, `+lastStep+`, 0),
			outcome = IIF(cancelling, 'cancelled', ''),
			outcome_message = IIF(cancelling, ?, ''),
			cancelling = FALSE
		WHERE `+isPlaced,
		explain.OutcomeCancelledAtRestore)
}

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
)

// idGap is added to each counter of ids by a take-over, since nodes may know of some that were given after the backup.
const idGap = 100_000_000

// Restore fills a database that no dispatcher has used from a backup, which it leaves
// as it is. If it fails, it can be tried again.
func Restore(ctx context.Context, postgresURL, dir, file string, takeOver bool, now time.Time) (kept Keepsakes, err error) {
	scratch, err := scratchCopy(file, dir)
	if err != nil {
		return kept, err
	}
	defer func() { _ = os.Remove(scratch) }() // at worst it takes room
	backup, err := openScratch(scratch)
	if err != nil {
		return kept, err
	}
	defer backup.Close()
	if kept, err = makeReady(ctx, backup, takeOver, now); err != nil {
		return kept, fmt.Errorf("%s cannot be restored: %w", file, err)
	}
	store, err := Open(ctx, postgresURL, dir)
	if err != nil {
		return kept, err
	}
	defer store.Close()
	if used, err := queryOne[int](ctx, store.state.reader, `SELECT COUNT(*) FROM cluster`); err != nil || used > 0 {
		return kept, cmp.Or(err, errors.New("the database is in use, or has been; restore into a new state_dir, or an empty PostgreSQL database"))
	}
	tables, err := tablesOf(ctx, backup)
	if err != nil {
		return kept, err
	}
	return kept, database{reader: backup}.read(ctx, func(from tx) error {
		if err := store.output.write(ctx, func(to tx) error { return refill(from, to, tables[outputSchema]) }); err != nil {
			return err
		}
		return store.state.write(ctx, func(to tx) error { return refill(from, to, tables[stateSchema]) })
	})
}

func refill(from, to tx, tables []string) error {
	for _, table := range tables {
		if err := to.exec(`DELETE FROM ` + table); err != nil {
			return err
		}
	}
	return copyTables(from, to, tables)
}

func scratchCopy(file, dir string) (string, error) {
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
	if err = errors.Join(err, scratch.Close()); err != nil {
		return "", errors.Join(err, os.Remove(scratch.Name()))
	}
	return scratch.Name(), nil
}

// makeReady checks a copy of a backup, brings it up to date, and makes it what the new database is to be.
func makeReady(ctx context.Context, backup *sqlx.DB, takeOver bool, now time.Time) (kept Keepsakes, err error) {
	if verdict, err := queryOne[string](ctx, backup, `PRAGMA quick_check(1)`); err != nil || verdict != "ok" {
		return kept, fmt.Errorf("it is damaged, or is not a backup (%w)", cmp.Or(err, errors.New(verdict)))
	}
	if kept.TLSKey, err = queryOne[[]byte](ctx, backup, `SELECT tls_key FROM backup`); err != nil {
		return kept, errors.New("it is not a file that berth backup wrote")
	}
	if err := cmp.Or(migrate(ctx, backup, stateSchema), migrate(ctx, backup, outputSchema)); err != nil {
		return kept, err
	}
	dispatchers, err := queryAll[struct{ Peer fromJSON[Dispatcher] }](ctx, backup, `DELETE FROM dispatchers RETURNING peer`)
	if err != nil {
		return kept, err
	}
	for _, d := range dispatchers {
		if d.Peer.value.Nodes != "" {
			kept.Nodes = append(kept.Nodes, d.Peer.value.Nodes)
		}
	}
	return kept, database{writer: backup}.write(ctx, func(t tx) error {
		// Output was copied later than the rest, and so may be of attempts that are yet to be made.
		const unknown = ` WHERE attempt > COALESCE((SELECT attempts FROM containers c WHERE c.id = container_id), 0)`
		if err := cmp.Or(t.exec(`DELETE FROM output`+unknown), t.exec(`DELETE FROM records`+unknown)); err != nil {
			return err
		}
		if !takeOver {
			return cmp.Or(chargeForNodes(t), disown(t))
		}
		// Agents refuse an older term than they have served, and the time is beyond any count of starts.
		return t.exec(`UPDATE cluster SET taking_over = TRUE, term = MAX(term, ?1), last_container = last_container + ?2, last_group = last_group + ?2,
			last_node = last_node + ?2, last_launch = last_launch + ?2`, now.Unix(), idGap)
	})
}

// chargeForNodes records what the nodes had cost by the last step.
func chargeForNodes(t tx) error {
	then, err := queryOne[nanos](t.ctx, t, `SELECT COALESCE(MAX(last_step), 0) FROM cluster`)
	nodes, nodesErr := queryAll[nodeRow](t.ctx, t, `SELECT * FROM nodes WHERE state <> 'terminated' AND instance_id <> ''`)
	for _, n := range nodes {
		for _, c := range accounting.NodeCharges(new(n.record()), then.time()) {
			err = cmp.Or(err, t.exec(`INSERT INTO `+chargeRows.target()+` VALUES (?, '', 0, ?, ?, ?, ?)`, c.Kind, nanosOf(c.Began), nanosOf(c.Ended), c.Cost, c.CPUSeconds))
		}
	}
	return cmp.Or(err, nodesErr)
}

// disown gives a database a new identity and no nodes, as of its last step. What was on those goes back in line.
func disown(t tx) error {
	const (
		then   = `(SELECT last_step FROM cluster)`
		placed = ` WHERE state IN ('locked', 'running') AND node_id <> 0`
		state  = `CASE WHEN cancelling THEN 'cancelled' ELSE 'queued' END`
	)
	return cmp.Or(
		t.exec(`INSERT INTO transitions (id, at, first_id, last_id, class_id, state, reason, message, node_id, attempts, note, was)
			SELECT (SELECT last_transition FROM cluster) + ROW_NUMBER() OVER (ORDER BY id), `+then+`, id, id, class_id, `+state+`, '', '', 0, attempts,
				'it was restored from a backup, without the node that it was on', state FROM containers`+placed),
		t.exec(`UPDATE containers SET state = `+state+`, reason = '', message = '', node_id = 0, cost_per_hour = 0, placed_at = 0, started_at = 0,
			ended_at = IIF(cancelling, `+then+`, 0), outcome = IIF(cancelling, 'cancelled', ''), outcome_message = IIF(cancelling, 'it was cancelled', ''), cancelling = FALSE`+placed),
		t.exec(`DELETE FROM nodes WHERE state <> 'terminated'`),
		t.exec(`UPDATE launches SET secret = '', request = '{}'`),
		t.exec(`UPDATE cluster SET identity = ?, taking_over = FALSE, last_transition = MAX(last_transition, (SELECT COALESCE(MAX(id), 0) FROM transitions))`, newIdentity()),
	)
}

package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/step"
	"github.com/berth-dispatch/berth/lib/container"
)

// block is the stretch of ids that one row of transitions stays within.
const block = 1024

const (
	updateHead = `UPDATE cluster SET commits = ?, last_step = ?, last_container = ?, last_group = ?, last_class = ?,
		last_node = ?, last_launch = ?, last_transition = ?, last_decision = ?, taking_over = ? WHERE term = ?`
	insertReceipt    = `INSERT INTO receipts (owner, idempotency_key, digest, first_group, last_group) VALUES (?, ?, ?, ?, ?)`
	insertContainers = `WITH RECURSIVE ids (id) AS (SELECT CAST(? AS BIGINT) UNION ALL SELECT id + 1 FROM ids WHERE id < ?)
		INSERT INTO containers (id, group_id, class_id, state, reason, message, awaits) SELECT id, ?, ?, ?, ?, ?, ? FROM ids`
	updateContainers = `UPDATE containers SET class_id = ?, state = ?, reason = ?, message = ?, node_id = ?, attempts = ?, faults = ?,
		awaits = ?, interruptions = ?, cost = ?, cost_per_hour = ?, placed_at = ?,
		cancelling = ?, started_at = ?, ended_at = ?, exit_code = ?, outcome = ?, outcome_message = ? WHERE id BETWEEN ? AND ?`
	insertLaunch = `INSERT INTO launches (id, created_at, secret, request) VALUES (?, ?, ?, ?)`
	upsertNode   = `INSERT INTO nodes (id, launch_id, instance_id, offering, state, held, size, key_hash, cause, message, created_at, joined_at, since)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET instance_id = excluded.instance_id, state = excluded.state, held = excluded.held,
			size = excluded.size, key_hash = excluded.key_hash, cause = excluded.cause, message = excluded.message,
			joined_at = excluded.joined_at, since = excluded.since`
	deleteNode = `DELETE FROM nodes WHERE id = ?`
	upsertSize = `INSERT INTO type_sizes (type, nominal, reported) VALUES (?, ?, ?)
		ON CONFLICT (type) DO UPDATE SET nominal = excluded.nominal, reported = excluded.reported`
	upsertUse = `INSERT INTO recent_use (owner, mean, at) VALUES (?, ?, ?) ON CONFLICT (owner) DO UPDATE SET mean = excluded.mean, at = excluded.at`
	extendLog = `INSERT INTO event_logs (owner, path, next_id, last_id, lowest, highest) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (owner, path) DO UPDATE SET last_id = excluded.last_id,
			lowest = CASE WHEN excluded.lowest < event_logs.lowest THEN excluded.lowest ELSE event_logs.lowest END,
			highest = CASE WHEN excluded.highest > event_logs.highest THEN excluded.highest ELSE event_logs.highest END`
	insertSummary = `INSERT INTO summaries (at, turn, summary) VALUES (?, ?, ?)`
	insertMenu    = `INSERT INTO menus (at, types) VALUES (?, ?)`
	beginStall    = `INSERT INTO stalls (began_at, reason, message, ended_at) VALUES (?, ?, ?, 0) ON CONFLICT (began_at, reason) DO UPDATE SET ended_at = 0`
	endStall      = `UPDATE stalls SET ended_at = ? WHERE reason = ? AND ended_at = 0`
	advanceLog    = `UPDATE event_logs SET next_id = ? WHERE owner = ? AND path = ?`
	finishLog     = `DELETE FROM event_logs WHERE owner = ? AND path = ? AND next_id > last_id`
)

func (s *Store) prepare(ctx context.Context) (err error) {
	queries := []string{updateHead, insertReceipt, insertContainers, updateContainers, insertLaunch, upsertNode, deleteNode, upsertSize,
		insertSummary, insertMenu, beginStall, endStall, upsertUse, extendLog, advanceLog, finishLog, purgeContainers, purgeTransitions, purgeGroups, purgeLabels, purgeReceipts}
	s.inserts = insertStatements()
	for _, sizes := range s.inserts {
		queries = append(queries, sizes[:]...)
	}
	for _, query := range queries {
		if s.statements[query], err = s.state.writer.PreparexContext(ctx, s.state.writer.Rebind(query)); err != nil {
			return err
		}
	}
	return nil
}

// Commits returns how many commits the database had taken, at the last Load or
// Commit. After a Commit that failed, the next Load thus tells whether it took
// effect all the same.
func (s *Store) Commits() int64 { return s.head.Commits }

// Commit stores the changes of one step, all or none. It fails with ErrDeposed
// if this dispatcher's term is over.
func (s *Store) Commit(ctx context.Context, changes *step.Changes) error {
	c := commit{prepared: s.statements, inserts: &s.inserts, bound: map[string]*sqlx.Stmt{}, head: s.head, at: nanosOf(changes.At)}
	// The context bounds the transaction. Each statement is spared the cost of watching it too.
	err := s.state.write(ctx, func(t tx) error {
		c.tx = tx{t.Tx, context.WithoutCancel(ctx)}
		c.storeWork(changes)
		c.storePool(changes)
		c.storeReasons(changes)
		for t := range tables {
			c.flush(t)
		}
		c.storeLogs(changes, s.head.LastTransition+1)
		c.purge(changes.Purges)
		c.head.TakingOver = c.head.TakingOver && !changes.TookOver
		c.storeHead()
		return c.err
	})
	if err != nil {
		return fmt.Errorf("committing: %w", cmp.Or(s.checkTerm(ctx), err))
	}
	s.head = c.head
	s.Announce()
	return nil
}

// checkTerm returns ErrDeposed if the database is known to be in a later term.
func (s *Store) checkTerm(ctx context.Context) error {
	if term, err := one[int64](ctx, s.state.reader, `SELECT term FROM cluster`); err == nil && term != s.head.Term {
		return ErrDeposed
	}
	return nil
}

// A commit is a transaction that does nothing more after its first error.
type commit struct {
	tx
	prepared, bound map[string]*sqlx.Stmt
	inserts         *[tables][insertSizes]string
	rows            [tables][]any // not yet inserted
	head            head
	at              nanos
	err             error
}

// run returns the number of rows affected.
func (c *commit) run(query string, args ...any) (rows int64) {
	if c.err != nil {
		return 0
	}
	if c.bound[query] == nil {
		c.bound[query] = c.StmtxContext(c.ctx, c.prepared[query])
	}
	result, err := c.bound[query].ExecContext(c.ctx, args...)
	if c.err = err; err == nil {
		rows, c.err = result.RowsAffected()
	}
	return rows
}

func (c *commit) storeHead() {
	h := &c.head
	h.Commits, h.LastStep = h.Commits+1, c.at
	rows := c.run(updateHead, h.Commits, h.LastStep, h.LastContainer, h.LastGroup, h.LastClass,
		h.LastNode, h.LastLaunch, h.LastTransition, h.LastDecision, h.TakingOver, h.Term)
	if c.err == nil && rows != 1 {
		c.err = ErrDeposed
	}
}

func (c *commit) storeWork(changes *step.Changes) {
	for _, k := range changes.Classes {
		n := k.Needs
		c.insert(classRows, k.ID, k.Owner, k.Priority, n.CPUs, n.Memory, n.Disk, n.GPUs, n.Arch, n.Spot, n.Zones)
		c.head.LastClass = k.ID
	}
	c.storeGroups(changes.Groups)
	for _, use := range changes.Uses {
		c.run(upsertUse, use.Owner, use.Mean, nanosOf(use.At))
	}
	for _, r := range changes.Receipts {
		c.run(insertReceipt, r.Owner, r.Key, r.Digest, r.FirstGroup, r.FirstGroup+container.GroupID(r.Groups-1))
	}
	for i := range changes.Transitions {
		t := &changes.Transitions[i]
		c.run(updateContainers, t.Class, t.State, t.Reason.Code, storable(t.Reason.Message), t.Node, t.Attempts, t.Faults,
			t.Awaits, t.Interruptions, t.Cost, t.Rate, nanosOf(t.Placed),
			t.Cancelling, nanosOf(t.Started), nanosOf(t.Ended), t.ExitCode, t.Outcome.Code, storable(t.Outcome.Message), t.First, t.Last)
		c.remember(t)
	}
}

func (c *commit) storeGroups(groups []step.Group) {
	var submitted []step.Transition
	for i := range groups {
		g := &groups[i]
		r, s, last, dependencies := g.Request, &g.Status, g.First+container.ID(g.Count-1), []byte{}
		if g.Dependencies != nil {
			dependencies, _ = json.Marshal(g.Dependencies) // strings and ids always encode
		}
		c.insert(groupRows, g.Group, g.First, last, r.Owner, r.MaxAttempts, c.at, asJSON[*container.Request]{r}, string(dependencies), r.EventLog, r.Name, r.Task)
		for name, value := range r.Labels {
			c.insert(labelRows, name, value, g.Group)
		}
		if g.Count == 1 {
			c.insert(containerRows, g.First, g.Group, s.Class, s.State, s.Reason.Code, s.Reason.Message, s.Awaits)
		} else {
			c.run(insertContainers, g.First, last, g.Group, s.Class, s.State, s.Reason.Code, s.Reason.Message, s.Awaits)
		}
		submitted = step.AppendTransition(submitted, &step.Transition{First: g.First, Last: last, Status: *s, Note: "submitted"})
		c.head.LastGroup, c.head.LastContainer = g.Group, last
	}
	c.flush(containerRows) // transitions update them
	for i := range submitted {
		c.remember(&submitted[i])
	}
}

// storeLogs notes how far each event log is. first is the first transition of this commit.
func (c *commit) storeLogs(changes *step.Changes, first int64) {
	for _, l := range changes.Logged {
		c.run(advanceLog, l.Next, l.Owner, l.Path)
		c.run(finishLog, l.Owner, l.Path)
	}
	for _, news := range changes.Behind {
		c.run(extendLog, news.Owner, news.Path, first, c.head.LastTransition, news.Lowest, news.Highest)
	}
}

// remember adds a transition to history.
func (c *commit) remember(t *step.Transition) {
	message := storable(cmp.Or(t.Reason.Message, t.Outcome.Message))
	for first := t.First; first <= t.Last; first += block - first%block {
		c.head.LastTransition++
		c.insert(transitionRows, c.head.LastTransition, c.at, first, min(t.Last, first-first%block+block-1),
			t.Class, t.State, t.Reason.Code, message, t.Node, t.Attempts, storable(t.Note), t.Was)
	}
}

func (c *commit) storePool(changes *step.Changes) {
	for _, l := range changes.Launches {
		c.run(insertLaunch, l.ID(), nanosOf(l.Created), l.Secret, asJSON[cloud.LaunchRequest]{l.Request})
		c.head.LastLaunch = l.ID()
	}
	for _, n := range changes.Nodes {
		c.run(upsertNode, n.ID, n.Launch, n.Instance, asJSON[cloud.Offering]{n.Offering}, n.State, n.Held, asJSON[container.Resources]{n.Size},
			n.KeyHash, n.Cause.Code, storable(n.Cause.Message), nanosOf(n.Created), nanosOf(n.Joined), nanosOf(n.Since))
		c.head.LastNode = max(c.head.LastNode, n.ID)
	}
	for _, id := range changes.Dropped {
		c.run(deleteNode, id)
	}
	for _, charge := range changes.Charges {
		c.insert(chargeRows, charge.Kind, charge.Owner, charge.Group, nanosOf(charge.Began), nanosOf(charge.Ended), charge.Cost, charge.CPUSeconds)
	}
	for _, size := range changes.Sizes {
		c.run(upsertSize, size.Type, asJSON[container.Resources]{size.Nominal}, asJSON[container.Resources]{size.Real})
	}
}

func (c *commit) storeReasons(changes *step.Changes) {
	for _, w := range changes.Waits {
		for _, r := range w.Ranges {
			c.insert(waitRows, w.Class, nanosOf(w.At), r.From, r.Reason.Code, storable(r.Reason.Message))
		}
	}
	for _, d := range changes.Decisions {
		c.head.LastDecision++
		c.insert(decisionRows, c.head.LastDecision, c.at, d.Action, d.Reason, storable(d.Message), d.Node, d.Type, d.Count, d.First, d.Last, d.Class)
	}
	if changes.Summary != nil {
		c.run(insertSummary, c.at, changes.Turn, asJSON[*step.Summary]{changes.Summary})
	}
	for _, stall := range changes.Recovered {
		c.run(endStall, c.at, stall.Code)
	}
	for _, stall := range changes.Stalled {
		c.run(beginStall, nanosOf(stall.Since), stall.Code, storable(stall.Message))
	}
	if len(changes.Menu) > 0 {
		c.run(insertMenu, c.at, asJSON[[]step.TypeFit]{changes.Menu})
	}
}

package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// block is the stretch of ids that one row of transitions stays within.
const block = 1024

const (
	updateHead = `UPDATE cluster SET commits = ?, last_step = ?, last_container = ?, last_group = ?, last_class = ?,
		last_node = ?, last_launch = ?, last_transition = ?, last_decision = ?, taking_over = ? WHERE term = ?`
	insertContainers = `WITH RECURSIVE ids (id) AS (SELECT CAST(? AS BIGINT) UNION ALL SELECT id + 1 FROM ids WHERE id < ?)
		INSERT INTO containers (id, group_id, class_id, state, reason, message, awaits) SELECT id, ?, ?, ?, ?, ?, ? FROM ids`
	updateContainers = `UPDATE containers SET (` + statusColumns + `) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id BETWEEN ? AND ?`
	insertLaunch     = `INSERT INTO launches (id, created_at, secret, request) VALUES (?, ?, ?, ?)`
	deleteNode       = `DELETE FROM nodes WHERE id = ?`
	upsertSize       = `INSERT INTO type_sizes (type, nominal, reported) VALUES (?, ?, ?)
		ON CONFLICT (type) DO UPDATE SET nominal = excluded.nominal, reported = excluded.reported`
	upsertUse = `INSERT INTO recent_use (owner, mean, at) VALUES (?, ?, ?) ON CONFLICT (owner) DO UPDATE SET mean = excluded.mean, at = excluded.at`
	extendLog = `INSERT INTO event_logs (owner, path, next_id, last_id, lowest, highest) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (owner, path) DO UPDATE SET last_id = excluded.last_id,
			lowest = CASE WHEN excluded.lowest < event_logs.lowest THEN excluded.lowest ELSE event_logs.lowest END,
			highest = CASE WHEN excluded.highest > event_logs.highest THEN excluded.highest ELSE event_logs.highest END`
	insertMenu = `INSERT INTO menus (at, types) VALUES (?, ?)`
	beginStall = `INSERT INTO stalls (began_at, reason, message, ended_at) VALUES (?, ?, ?, 0) ON CONFLICT (began_at, reason) DO UPDATE SET ended_at = 0`
	endStall   = `UPDATE stalls SET ended_at = ? WHERE reason = ? AND ended_at = 0`
	advanceLog = `UPDATE event_logs SET next_id = ? WHERE owner = ? AND path = ?`
	finishLog  = `DELETE FROM event_logs WHERE owner = ? AND path = ? AND next_id > last_id`
)

// prepare keeps for good the statements that the last commit was the first to use.
// That cannot be done within a commit, which holds the one connection.
func (s *Store) prepare(ctx context.Context) {
	const mostPrepared = 1000 // on PostgreSQL each mix of tables is a statement
	for _, query := range s.unprepared[:min(len(s.unprepared), mostPrepared-len(s.statements))] {
		s.statements[query], _ = s.state.writer.PreparexContext(ctx, forCommit(s.state.writer, query)) // else the next commit to use it tells why not
	}
}

// forCommit words a statement for its database. SQLite is told not to undo one that fails,
// which spares it a journal of each: the whole commit is undone anyway.
func forCommit(db sqlx.ExtContext, query string) string {
	if db.DriverName() == postgres {
		return db.Rebind(query)
	}
	return strings.NewReplacer("INSERT INTO", "INSERT OR FAIL INTO", "UPDATE containers", "UPDATE OR FAIL containers").Replace(query)
}

// Commits returns how many commits the database had taken, at the last Load or
// Commit. After a Commit that failed, the next Load thus tells whether it took
// effect all the same.
func (s *Store) Commits() int64 { return s.head.Commits }

// Commit stores the changes of one step, all or none. It fails with ErrDeposed
// if this dispatcher's term is over.
func (s *Store) Commit(ctx context.Context, changes *model.Changes) error {
	c := commit{prepared: s.statements, bound: map[string]*sqlx.Stmt{}, head: s.head, at: nanosOf(changes.At)}
	s.prepare(ctx)
	// The context bounds the transaction. Each statement is spared the cost of watching it too.
	err := s.state.write(ctx, func(t tx) error {
		c.tx = tx{t.Tx, context.WithoutCancel(ctx)}
		c.storeWork(changes)
		c.storePool(changes)
		c.storeReasons(changes)
		c.storeLogs(changes, s.head.LastTransition+1)
		c.purge(changes.Purges)
		c.head.TakingOver = c.head.TakingOver && !changes.TookOver
		c.storeHead()
		return c.err
	})
	if s.unprepared = c.unprepared; err != nil {
		return fmt.Errorf("committing: %w", cmp.Or(s.checkTerm(ctx), err))
	}
	s.head = c.head
	s.Announce()
	return nil
}

// checkTerm returns ErrDeposed if the database is known to be in a later term.
func (s *Store) checkTerm(ctx context.Context) error {
	if term, err := queryOne[int64](ctx, s.state.reader, `SELECT term FROM cluster`); err == nil && term != s.head.Term {
		return ErrDeposed
	}
	return nil
}

// A commit is a transaction that does nothing more after its first error.
type commit struct {
	tx
	prepared, bound map[string]*sqlx.Stmt
	unprepared      []string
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
	switch {
	case c.bound[query] != nil:
	case c.prepared[query] != nil:
		c.bound[query] = c.StmtxContext(c.ctx, c.prepared[query])
	default:
		if c.bound[query], c.err = c.PreparexContext(c.ctx, forCommit(c.Tx, query)); c.err != nil {
			return 0
		}
		c.unprepared = append(c.unprepared, query)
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
	rows := c.runLast(updateHead, h.Commits, h.LastStep, h.LastContainer, h.LastGroup, h.LastClass,
		h.LastNode, h.LastLaunch, h.LastTransition, h.LastDecision, h.TakingOver, h.Term)
	if c.err == nil && rows != 1 {
		c.err = ErrDeposed
	}
}

func (c *commit) storeWork(changes *model.Changes) {
	for _, k := range changes.Classes {
		n := k.Needs
		c.insert(classRows, k.ID, k.Owner, k.Priority, n.CPUs, n.Memory, n.Disk, n.GPUs, n.Arch, n.Spot, n.Zones)
		c.head.LastClass = k.ID
	}
	c.storeGroups(changes.Groups)
	for _, use := range changes.OwnerUsage {
		c.run(upsertUse, use.Owner, use.Mean, nanosOf(use.At))
	}
	for _, r := range changes.Receipts {
		c.insert(receiptRows, r.Owner, r.Key, r.Digest, r.FirstGroup, r.FirstGroup+container.GroupID(r.Groups-1))
	}
	c.storeTransitions(changes.Transitions)
}

// storeTransitions gives a long run of containers its status in one statement.
// The rest share statements, in which each has only its last.
func (c *commit) storeTransitions(transitions []model.Transition) {
	const longRun = 8
	latest := map[container.ID]*model.Status{}
	for i := range transitions {
		t := &transitions[i]
		c.flush(containerRows) // it may be of a new one
		c.remember(t)
		if t.Last-t.First+1 < longRun {
			for id := t.First; id <= t.Last; id++ {
				latest[id] = &t.Status
			}
			continue
		}
		for id := t.First; id <= t.Last && len(latest) > 0; id++ {
			delete(latest, id)
		}
		c.run(updateContainers, append(valuesOf(&t.Status), t.First, t.Last)...)
	}
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		c.insert(statusRows, append(valuesOf(latest[id]), id, 0)...) // its row is there, and keeps its group
	}
}

// valuesOf returns those of statusColumns.
func valuesOf(s *model.Status) []any {
	return []any{s.Class, s.State, s.Reason.Code, sanitize(s.Reason.Message), s.Node, s.Attempts, s.Faults, s.Awaits, s.Interruptions, s.Cost, s.Rate, nanosOf(s.Placed),
		s.Cancelling, nanosOf(s.Started), nanosOf(s.Ended), s.ExitCode, s.Outcome.Code, sanitize(s.Outcome.Message)}
}

func (c *commit) storeGroups(groups []model.Group) {
	var submitted []model.Transition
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
		submitted = model.AppendTransition(submitted, &model.Transition{First: g.First, Last: last, Status: *s, Note: "submitted"})
		c.head.LastGroup, c.head.LastContainer = g.Group, last
	}
	for i := range submitted {
		c.remember(&submitted[i])
	}
}

// storeLogs notes how far each event log is. first is the first transition of this commit.
func (c *commit) storeLogs(changes *model.Changes, first int64) {
	for _, l := range changes.EventLogsWritten {
		c.run(advanceLog, l.Next, l.Owner, l.Path)
		c.run(finishLog, l.Owner, l.Path)
	}
	for _, news := range changes.EventLogsBehind {
		c.run(extendLog, news.Owner, news.Path, first, c.head.LastTransition, news.Lowest, news.Highest)
	}
}

// remember adds a transition to history.
func (c *commit) remember(t *model.Transition) {
	message := sanitize(cmp.Or(t.Reason.Message, t.Outcome.Message))
	for first := t.First; first <= t.Last; first += block - first%block {
		c.head.LastTransition++
		c.insert(transitionRows, c.head.LastTransition, c.at, first, min(t.Last, first-first%block+block-1),
			t.Class, t.State, t.Reason.Code, message, t.Node, t.Attempts, sanitize(t.Note), t.Was)
	}
}

func (c *commit) storePool(changes *model.Changes) {
	for _, l := range changes.Launches {
		c.run(insertLaunch, l.ID(), nanosOf(l.Created), l.Secret, asJSON[cloud.LaunchRequest]{l.Request})
		c.head.LastLaunch = l.ID()
	}
	for _, n := range changes.Nodes {
		c.insert(nodeRows, n.ID, n.Launch, asJSON[cloud.Offering]{n.Offering}, nanosOf(n.Created), n.Instance, n.State, n.Held,
			asJSON[container.Resources]{n.Size}, n.KeyHash, n.Cause.Code, sanitize(n.Cause.Message), nanosOf(n.Joined), nanosOf(n.Since))
		c.head.LastNode = max(c.head.LastNode, n.ID)
	}
	for _, id := range changes.Dropped {
		c.flush(nodeRows)
		c.run(deleteNode, id)
	}
	for _, charge := range changes.Charges {
		c.insert(chargeRows, charge.Kind, charge.Owner, charge.Group, nanosOf(charge.Began), nanosOf(charge.Ended), charge.Cost, charge.CPUSeconds)
	}
	for _, size := range changes.ReportedSizes {
		c.run(upsertSize, size.Type, asJSON[container.Resources]{size.Nominal}, asJSON[container.Resources]{size.Real})
	}
}

func (c *commit) storeReasons(changes *model.Changes) {
	for _, w := range changes.Waits {
		for _, r := range w.Ranges {
			c.insert(waitRows, w.Class, nanosOf(w.At), r.From, r.Reason.Code, sanitize(r.Reason.Message))
		}
	}
	for _, d := range changes.Decisions {
		c.head.LastDecision++
		c.insert(decisionRows, c.head.LastDecision, c.at, d.Action, d.Reason, sanitize(d.Message), d.Node, d.Type, d.Count, d.First, d.Last, d.Class, formatNextTry(d.NextTry))
	}
	if changes.Summary != nil {
		c.insert(summaryRows, c.at, changes.CausesChanged, asJSON[*model.Summary]{changes.Summary})
	}
	for _, stall := range changes.Recovered {
		c.run(endStall, c.at, stall.Code)
	}
	for _, stall := range changes.Stalled {
		c.run(beginStall, nanosOf(stall.Since), stall.Code, sanitize(stall.Message))
	}
	if len(changes.UsableSizes) > 0 {
		c.run(insertMenu, c.at, asJSON[[]model.UsableSize]{changes.UsableSizes})
	}
}

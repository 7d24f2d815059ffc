package store

// This file has what is kept of a node after it is gone: what happened to it, what it ran, and its logs.

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	maxNodeDecisions  = 100
	maxNodeContainers = 20
)

// NodeDetails returns a node with its history, or [ErrNotFound]. The timeline has only its decisions.
func (s *Store) NodeDetails(ctx context.Context, id container.NodeID) (api.NodeDetails, error) {
	var details api.NodeDetails
	err := s.state.read(ctx, func(t tx) error {
		nodes, err := readNodes(t, `SELECT * FROM nodes WHERE id = ?`, id)
		if err != nil {
			return err
		}
		if len(nodes) == 0 {
			return ErrNotFound
		}
		details.Node = nodes[0]

		details.Timeline, err = readNodeTimeline(t, &details.Node)
		if err != nil {
			return err
		}
		details.Ran, err = readNodeWork(t, &details.Node)
		return err
	})
	return details, err
}

// decisionsAbout selects a node's decisions. They have no index by node, so it bounds them by the node's lifetime.
func decisionsAbout(node *api.Node) conditions {
	until := nanos(math.MaxInt64)
	if node.Ended != (api.NodeEnding{}) {
		until = nanosOf(node.Since)
	}
	var where conditions
	where.add("at BETWEEN ? AND ?", nanosOf(node.CreatedAt), until)
	where.add("node_id = ?", node.ID)
	return where
}

// readNodeTimeline returns the latest changes in a node's state, oldest first.
func readNodeTimeline(t tx, node *api.Node) ([]api.Moment, error) {
	where := decisionsAbout(node)
	where.add("action NOT IN (?, ?, ?, ?)",
		model.ActionPlace, model.ActionReuse, model.ActionReserve, model.ActionPassOver)
	query := `SELECT * FROM decisions` + where.clause() + ` ORDER BY at DESC, id DESC LIMIT ?`
	rows, err := queryAll[decisionRow](t.ctx, t, query, append(where.args, maxNodeDecisions)...)

	var timeline []api.Moment
	for _, row := range slices.Backward(rows) {
		timeline = append(timeline, api.Moment{At: row.At.time(), Action: row.Action, Message: row.Message})
	}
	return timeline, err
}

// readNodeWork returns what was put on a node. The decisions give a range of
// containers, which saves searching all the transitions for the node.
func readNodeWork(t tx, node *api.Node) (api.NodeWork, error) {
	type placedRow struct {
		Attempts int          `db:"attempts"`
		First    container.ID `db:"first_id"`
		Last     container.ID `db:"last_id"`
	}
	where := decisionsAbout(node)
	where.add("action IN (?, ?)", model.ActionPlace, model.ActionReuse)
	placed, err := queryOne[placedRow](t.ctx, t, `
		SELECT COALESCE(SUM(count), 0) AS attempts,
			COALESCE(MIN(first_id), 0) AS first_id, COALESCE(MAX(last_id), 0) AS last_id
		FROM decisions`+where.clause(), where.args...)
	if err != nil {
		return api.NodeWork{}, err
	}

	work := api.NodeWork{Attempts: placed.Attempts}
	work.Containers, err = queryAll[container.ID](t.ctx, t, `
		SELECT DISTINCT c.id
		FROM transitions t
		JOIN containers c ON c.id BETWEEN t.first_id AND t.last_id
		WHERE t.first_id BETWEEN ? AND ? AND t.node_id = ?
		ORDER BY c.id DESC
		LIMIT ?`,
		placed.First, placed.Last, node.ID, maxNodeContainers)
	slices.Reverse(work.Containers)
	return work, err
}

// NodeLogs returns what is kept of a node's console and of its agent's log, or [ErrNotFound] if there is no such node.
func (s *Store) NodeLogs(ctx context.Context, id container.NodeID) (model.NodeLogs, error) {
	type consoleRow struct {
		Output  string `db:"output"`
		Problem string `db:"problem"`
	}
	console, err := queryOne[consoleRow](ctx, s.state.reader, `
		SELECT COALESCE(c.output, '') AS output, COALESCE(c.problem, '') AS problem
		FROM nodes n
		LEFT JOIN consoles c ON c.node_id = n.id
		WHERE n.id = ?`, id)
	if err != nil {
		return model.NodeLogs{}, err
	}

	logs := model.NodeLogs{Console: model.Console{Node: id, Output: console.Output, Problem: console.Problem}}
	logs.Agent, err = queryOne[string](ctx, s.output.reader, `SELECT log FROM agent_logs WHERE node_id = ?`, id)
	if errors.Is(err, ErrNotFound) {
		return logs, nil
	}
	return logs, err
}

// SaveAgentLog replaces the stored log of a node's agent, unless that is newer.
func (s *Store) SaveAgentLog(ctx context.Context, id container.NodeID, at time.Time, log string) error {
	return s.output.write(ctx, func(t tx) error {
		return t.exec(`
			INSERT INTO agent_logs (node_id, at, log)
			VALUES (?, ?, ?)
			ON CONFLICT (node_id) DO UPDATE SET at = excluded.at, log = excluded.log
			WHERE agent_logs.at <= excluded.at`,
			id, nanosOf(at), sanitize(log))
	})
}

// pruneAgentLogs removes the logs of nodes that are no longer stored. The two
// tables can be in different files, so one statement cannot do it.
func (s *Store) pruneAgentLogs(ctx context.Context, cutoff time.Time) error {
	old, err := queryAll[container.NodeID](ctx, s.output.reader,
		`SELECT node_id FROM agent_logs WHERE at < ?`, nanosOf(cutoff))
	if err != nil || len(old) == 0 {
		return err
	}
	var stored []container.NodeID
	err = s.state.read(ctx, func(t tx) (err error) {
		stored, err = queryByIDs[container.NodeID](t, `SELECT id FROM nodes WHERE id %s ORDER BY id`, old)
		return err
	})
	if err != nil {
		return err
	}

	unused := slices.DeleteFunc(old, func(id container.NodeID) bool {
		_, found := slices.BinarySearch(stored, id)
		return found
	})
	for query := range queriesForIDs(`DELETE FROM agent_logs WHERE node_id %s`, unused) {
		if err := s.output.write(ctx, func(t tx) error { return t.exec(query) }); err != nil {
			return err
		}
	}
	return nil
}

package store

import (
	"fmt"
	"math/bits"
	"strings"
)

// A table is one that a commit writes rows to. They go in many to a statement,
// which spares SQLite most of the work of each, and PostgreSQL the round trips.
type table int

const (
	classRows table = iota
	groupRows
	labelRows
	containerRows
	transitionRows
	waitRows
	decisionRows
	chargeRows
	receiptRows
	summaryRows
	statusRows // from here on a row may replace one that is there
	nodeRows
	tables // their number
)

func (t table) columns() string {
	return [tables]string{
		classRows:      `classes (id, owner, priority, cpus, memory, disk, gpus, arch, spot, zones)`,
		groupRows:      `container_groups (id, first_id, last_id, owner, max_attempts, submitted_at, request, dependencies, event_log, name, task)`,
		labelRows:      `labels (name, value, group_id)`,
		containerRows:  `containers (id, group_id, class_id, state, reason, message, awaits)`,
		transitionRows: `transitions (id, at, first_id, last_id, class_id, state, reason, message, node_id, attempts, note, was)`,
		waitRows:       `waits (class_id, at, from_id, reason, message)`,
		decisionRows:   `decisions (id, at, action, reason, message, node_id, type, count, first_id, last_id, class_id, next_try)`,
		chargeRows:     `charges (kind, owner, group_id, began_at, ended_at, cost, cpu_seconds)`,
		receiptRows:    `receipts (owner, idempotency_key, digest, first_group, last_group)`,
		summaryRows:    `summaries (at, turn, summary)`,
		statusRows:     `containers (` + statusColumns + `, id, group_id)`,
		nodeRows:       `nodes (id, launch_id, offering, created_at, ` + nodeColumns + `)`,
	}[t]
}

// These are the columns that change.
const (
	statusColumns = `class_id, state, reason, message, node_id, attempts, faults, awaits, interruptions, cost, cost_per_hour, placed_at, ` +
		`cancelling, started_at, ended_at, exit_code, outcome, outcome_message`
	nodeColumns = `instance_id, state, held, size, key_hash, cause, message, joined_at, since`
)

// replaced returns the columns that a row sets in one that has its id, or "" if there is never such a one.
func (t table) replaced() string {
	return [tables]string{statusRows: statusColumns, nodeRows: nodeColumns}[t]
}

func (t table) width() int { return strings.Count(t.columns(), ",") + 1 }

// statement returns the one that writes the rows of a query.
func (t table) statement(query string) string {
	text := "INSERT INTO " + t.columns() + " " + query
	if columns := t.replaced(); columns != "" {
		text += " ON CONFLICT (id) DO UPDATE SET (" + columns + ") = (excluded." + strings.ReplaceAll(columns, ", ", ", excluded.") + ")"
	}
	return text
}

const (
	mostValues = 64 // rows in one statement of SQLite's

	// PostgreSQL takes so many rows at once, and from so many new ones on by COPY.
	mostAtOnce   = 16384
	fewestCopied = 128
)

// insert writes a row by the next flush of its table.
func (c *commit) insert(t table, values ...any) {
	most := mostValues
	if c.DriverName() == postgres {
		most = mostAtOnce
	}
	if c.rows[t] = append(c.rows[t], values...); len(c.rows[t]) == len(values)*most {
		c.flush(t)
	}
}

// flush writes the rows that a table has been given.
func (c *commit) flush(t table) {
	switch rows := c.rows[t]; {
	case len(rows) == 0 || c.err != nil:
	case c.DriverName() == sqlite:
		c.insertValues(t, rows)
	case c.copies(t):
		c.err = copyValues(c.tx, t.columns(), t.width(), rows)
	default:
		query, arrays := asArrays(t.width(), rows)
		c.run(t.statement(query), arrays...)
	}
	c.rows[t] = c.rows[t][:0]
}

func (c *commit) copies(t table) bool {
	return t.replaced() == "" && len(c.rows[t]) >= fewestCopied*t.width()
}

// insertValues writes a power of two of the rows at a time, since each size of statement stays prepared.
func (c *commit) insertValues(t table, values []any) {
	width := t.width()
	for row := placeholders(width); len(values) > 0; {
		rows := 1 << (bits.Len(uint(len(values)/width)) - 1)
		c.run(t.statement("VALUES "+row+strings.Repeat(", "+row, rows-1)), values[:rows*width]...)
		values = values[rows*width:]
	}
}

func placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }

// runLast is [commit.run] that also flushes every table. On PostgreSQL all of that is one statement,
// but for what is copied. No part of it sees another's rows, so whatever depends on a row must have flushed it.
func (c *commit) runLast(query string, args ...any) (rows int64) {
	var parts []string
	var partArgs []any
	for t := range tables {
		if c.DriverName() == sqlite || len(c.rows[t]) == 0 || c.copies(t) {
			c.flush(t)
			continue
		}
		query, arrays := asArrays(t.width(), c.rows[t])
		parts, partArgs = append(parts, fmt.Sprintf("part%d AS (%s)", t, t.statement(query))), append(partArgs, arrays...)
	}
	if len(parts) > 0 {
		query = "WITH " + strings.Join(parts, ", ") + " " + query
	}
	return c.run(query, append(partArgs, args...)...)
}

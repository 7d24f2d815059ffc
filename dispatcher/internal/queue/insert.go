package queue

import (
	"fmt"
	"strings"
)

// A table is one that a commit adds rows to. They go in several to a statement,
// which spares SQLite most of the work of each, and PostgreSQL a round trip.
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
		decisionRows:   `decisions (id, at, action, reason, message, node_id, type, count, first_id, last_id, class_id)`,
		chargeRows:     `charges (kind, owner, group_id, began_at, ended_at, cost, cpu_seconds)`,
	}[t]
}

func (t table) width() int { return strings.Count(t.columns(), ",") + 1 }

// Each table has a statement for 1 row, for 2, for 4, and so on for this many.
const insertSizes = 7

// insertStatements returns the text of each.
func insertStatements() (all [tables][insertSizes]string) {
	for t := range tables {
		row := "(?" + strings.Repeat(", ?", t.width()-1) + ")"
		for size := range insertSizes {
			all[t][size] = fmt.Sprintf("INSERT INTO %s VALUES %s%s", t.columns(), row, strings.Repeat(", "+row, 1<<size-1))
		}
	}
	return all
}

// PostgreSQL takes from so many rows to so many in one COPY.
const (
	fewestCopied = 128
	mostCopied   = 16384
)

// insert adds a row by the next flush of its table.
func (c *commit) insert(t table, values ...any) {
	most := 1 << (insertSizes - 1)
	if c.DriverName() == postgres {
		most = mostCopied
	}
	if c.rows[t] = append(c.rows[t], values...); len(c.rows[t]) == len(values)*most {
		c.flush(t)
	}
}

func (c *commit) flush(t table) {
	if rest, width := c.rows[t], t.width(); len(rest) >= width*fewestCopied && c.err == nil {
		c.rows[t], c.err = rest[:0], copyFrom(c.tx, t.columns(), func() (row []any, _ error) {
			if len(rest) > 0 {
				row, rest = rest[:width], rest[width:]
			}
			return row, nil
		})
	}
	for size, rest := insertSizes-1, c.rows[t]; len(rest) > 0; size-- {
		if n := t.width() << size; len(rest) >= n {
			c.run(c.inserts[t][size], rest[:n]...)
			rest = rest[n:]
		}
	}
	c.rows[t] = c.rows[t][:0]
}

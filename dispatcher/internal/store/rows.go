package store

import (
	"database/sql/driver"
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// unfinished lists, for an IN clause, the states that are not final.
const unfinished = `('pending', 'queued', 'locked', 'running')`

// nanos is a time as it is stored.
type nanos int64

// forever is after every time.
const forever nanos = math.MaxInt64

func nanosOf(t time.Time) nanos {
	const earliest, latest = 1970, 2261 // the years that fit
	switch {
	case t.Year() < earliest:
		return 0
	case t.Year() > latest:
		return forever
	}
	return nanos(t.UnixNano())
}

func (n nanos) time() time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(n)).UTC()
}

// sanitize makes text from a node or a cloud fit a TEXT column of either database.
func sanitize(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "\ufffd")
}

// money drops the noise that sums of prices leave in their last digits.
func money(amount float64) float64 { return math.Round(amount*1e12) / 1e12 }

// asJSON is a column that holds a T as JSON text.
type asJSON[T any] struct{ value T }

// fromJSON reads an [asJSON] column. One that is damaged gives the zero T, and fails no query.
type fromJSON[T any] struct {
	value   T
	damaged bool
}

func (j asJSON[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(j.value)
	return string(data), err
}

func (j *fromJSON[T]) Scan(column any) error {
	if text, _ := column.(string); json.Unmarshal([]byte(text), &j.value) != nil {
		*j = fromJSON[T]{damaged: true}
	}
	return nil
}

// head is the one row of the cluster table.
type head struct {
	Identity       string            `db:"identity"`
	Term           int64             `db:"term"`
	Commits        int64             `db:"commits"`
	LastStep       nanos             `db:"last_step"`
	LastContainer  container.ID      `db:"last_container"`
	LastGroup      container.GroupID `db:"last_group"`
	LastClass      model.ClassID     `db:"last_class"`
	LastNode       container.NodeID  `db:"last_node"`
	LastLaunch     int64             `db:"last_launch"`
	LastTransition int64             `db:"last_transition"`
	LastDecision   int64             `db:"last_decision"`
	TakingOver     bool              `db:"taking_over"`
}

type classRow struct {
	Owner    string          `db:"owner"`
	Priority int             `db:"priority"`
	CPUs     container.CPUs  `db:"cpus"`
	Memory   container.Bytes `db:"memory"`
	Disk     container.Bytes `db:"disk"`
	GPUs     int             `db:"gpus"`
	Arch     container.Arch  `db:"arch"`
	Spot     bool            `db:"spot"`
	Zones    container.Zones `db:"zones"`
}

func (r classRow) resources() container.Resources {
	return container.Resources{CPUs: r.CPUs, Memory: r.Memory, Disk: r.Disk, GPUs: r.GPUs}
}

type nodeRow struct {
	ID       container.NodeID              `db:"id"`
	Launch   int64                         `db:"launch_id"`
	Instance string                        `db:"instance_id"`
	Offering fromJSON[cloud.Offering]      `db:"offering"`
	State    worker.State                  `db:"state"`
	Held     bool                          `db:"held"`
	Size     fromJSON[container.Resources] `db:"size"`
	KeyHash  string                        `db:"key_hash"`
	Cause    string                        `db:"cause"`
	Message  string                        `db:"message"`
	Created  nanos                         `db:"created_at"`
	Joined   nanos                         `db:"joined_at"`
	Since    nanos                         `db:"since"`
}

const selectLiveNodes = `SELECT * FROM nodes WHERE state <> 'terminated' ORDER BY id`

func (r nodeRow) record() worker.Record {
	return worker.Record{ID: r.ID, Launch: r.Launch, Instance: r.Instance, Offering: r.Offering.value, State: r.State,
		Held: r.Held, Size: r.Size.value, KeyHash: r.KeyHash, Cause: worker.Cause{Code: r.Cause, Message: r.Message},
		Created: r.Created.time(), Joined: r.Joined.time(), Since: r.Since.time()}
}

// A reasonColumns is the reason and message columns of any table.
type reasonColumns struct {
	Code    container.ReasonCode `db:"reason"`
	Message string               `db:"message"`
}

func (r reasonColumns) reason() container.Reason { return container.Reason(r) }

// inLine reports whether a container with this status has its reason in waits.
func inLine(state container.State, own container.ReasonCode) bool {
	return own == "" && (state == container.Queued || state == container.Locked)
}

type waitRow struct {
	Class model.ClassID `db:"class_id"`
	At    nanos         `db:"at"`
	From  container.ID  `db:"from_id"`
	reasonColumns
}

// conditions builds a WHERE clause.
type conditions struct {
	terms []string
	args  []any
}

func (c *conditions) add(term string, args ...any) {
	c.terms, c.args = append(c.terms, term), append(c.args, args...)
}

func (c *conditions) clause() string { return " WHERE " + strings.Join(c.terms, " AND ") }

func blockStart(id container.ID) container.ID { return id - id%block }

func firstOf[T any](rows []string) T {
	var column fromJSON[T]
	if len(rows) > 0 {
		_ = column.Scan(rows[0]) // it never fails
	}
	return column.value
}

func queryJSON[T any](t tx, query string, args ...any) (T, error) {
	rows, err := queryAll[string](t.ctx, t, query, args...)
	return firstOf[T](rows), err
}

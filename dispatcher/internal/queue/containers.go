package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/step"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

type containerRow struct {
	ID             container.ID          `db:"id"`
	Group          container.GroupID     `db:"group_id"`
	Class          step.ClassID          `db:"class_id"`
	State          container.State       `db:"state"`
	Node           container.NodeID      `db:"node_id"`
	Attempts       int                   `db:"attempts"`
	Interruptions  int                   `db:"interruptions"`
	Cost           float64               `db:"cost"`
	Rate           float64               `db:"cost_per_hour"`
	Placed         nanos                 `db:"placed_at"`
	Cancelling     bool                  `db:"cancelling"`
	Started        nanos                 `db:"started_at"`
	Ended          nanos                 `db:"ended_at"`
	ExitCode       *int                  `db:"exit_code"`
	Outcome        container.OutcomeCode `db:"outcome"`
	OutcomeMessage string                `db:"outcome_message"`
	First          container.ID          `db:"first_id"`
	Submitted      nanos                 `db:"submitted_at"`
	reasonRow
	classRow
}

// Container returns one container, or ErrNotFound.
func (s *Store) Container(ctx context.Context, id container.ID) (found api.Container, err error) {
	err = s.state.read(ctx, func(t tx) error {
		views, err := view(t, []container.ID{id})
		if err != nil || len(views) == 0 {
			return cmp.Or(err, ErrNotFound)
		}
		found = views[0]
		return nil
	})
	return found, err
}

// view returns those of the containers that exist, in order.
func view(t tx, ids []container.ID) ([]api.Container, error) {
	rows, err := allOf[containerRow](t, `SELECT c.id, c.group_id, c.class_id, c.state, c.reason, c.message, c.node_id,
		c.attempts, c.cancelling, c.started_at, c.ended_at, c.exit_code, c.outcome, c.outcome_message,
		c.interruptions, c.cost, c.cost_per_hour, c.placed_at, g.first_id, g.submitted_at, `+classColumns+`
		FROM containers c JOIN container_groups g ON g.id = c.group_id JOIN classes k ON k.id = c.class_id
		WHERE c.id IN (%s) ORDER BY c.id`, ids)
	var (
		groups  []container.GroupID
		classes []step.ClassID
	)
	for _, row := range rows {
		if groups = append(groups, row.Group); inLine(row.State, row.Code) {
			classes = append(classes, row.Class)
		}
	}
	requests, requestsErr := requestsOf(t, groups)
	waits, waitsErr := latestWaits(t, classes)
	found := make([]api.Container, len(rows))
	for i, row := range rows {
		found[i] = row.view(requests[row.Group])
		if inLine(row.State, row.Code) {
			found[i].Reason = waits[row.Class].ReasonFor(row.ID)
		}
		found[i].Reason = found[i].Reason.For(found[i].Index)
	}
	return found, cmp.Or(err, requestsErr, waitsErr)
}

// requestsOf reads each group's request once. A damaged one is left empty, so that its containers can still be seen.
func requestsOf(t tx, ids []container.GroupID) (map[container.GroupID]container.Request, error) {
	groups, err := allOf[struct {
		ID      container.GroupID
		Request string
	}](t, `SELECT id, request FROM container_groups WHERE id IN (%s)`, ids)
	requests := map[container.GroupID]container.Request{}
	for _, g := range groups {
		requests[g.ID], _ = parseRequest(g.Request)
	}
	return requests, err
}

func parseRequest(text string) (container.Request, error) {
	var r container.Request
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return container.Request{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if len(r.Command) == 0 {
		return r, fmt.Errorf("%w: it has no command", ErrDamaged)
	}
	return r, nil
}

func (row *containerRow) view(r container.Request) api.Container {
	return api.Container{
		ID: row.ID, Name: r.Name, Owner: row.Owner, Group: row.Group, Index: r.FirstIndex + int(row.ID-row.First),
		State: row.State, Cancelling: row.Cancelling, Node: row.Node, Reason: row.reason(), Attempts: row.Attempts,
		ExitCode: row.ExitCode, Outcome: container.Outcome{Code: row.Outcome, Message: row.OutcomeMessage},
		Interruptions: row.Interruptions, Cost: money(step.Bill{Cost: row.Cost, Rate: row.Rate, Placed: row.Placed.time()}.Total(time.Now())),
		Priority: row.Priority, Resources: row.resources(), Arch: row.Arch, Spot: row.Spot,
		Image: r.Image, Command: r.Command, Env: r.Env, Workdir: r.Workdir, Timeout: r.Timeout, MaxAttempts: r.MaxAttempts, Labels: r.Labels,
		After: r.After, AfterEach: r.AfterEach, WaitFor: r.WaitFor, Gate: r.Gate, EventLog: r.EventLog,
		SubmittedAt: row.Submitted.time(), StartedAt: row.Started.time(), EndedAt: row.Ended.time(),
	}
}

// Request returns what a group asked for. It fails with ErrDamaged if that cannot be read.
func (s *Store) Request(ctx context.Context, id container.GroupID) (container.Request, error) {
	text, err := one[string](ctx, s.state.reader, `SELECT request FROM container_groups WHERE id = ?`, id)
	if err != nil {
		return container.Request{}, err
	}
	return parseRequest(text)
}

// Labelled returns the groups that have all the labels, of which there must be one or more.
func (s *Store) Labelled(ctx context.Context, labels map[string]string) ([]container.GroupID, error) {
	var c conditions
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		c.and("g.id IN (SELECT group_id FROM labels WHERE name = ? AND value = ?)", name, labels[name])
	}
	return all[container.GroupID](ctx, s.state.reader, `SELECT g.id FROM container_groups g`+c.where(), c.args...)
}

// Receipt returns the digest and the groups of the submission that was made
// with an idempotency key, or ErrNotFound.
func (s *Store) Receipt(ctx context.Context, owner, key string) (digest string, groups []step.Span, err error) {
	receipt, err := one[struct {
		Digest string
		First  container.GroupID `db:"first_group"`
		Last   container.GroupID `db:"last_group"`
	}](ctx, s.state.reader, `SELECT digest, first_group, last_group FROM receipts WHERE owner = ? AND idempotency_key = ?`, owner, key)
	if err != nil {
		return "", nil, err
	}
	rows, err := all[spanRow](ctx, s.state.reader, `SELECT id, first_id, last_id FROM container_groups WHERE id BETWEEN ? AND ? ORDER BY id`, receipt.First, receipt.Last)
	for _, row := range rows {
		groups = append(groups, row.span())
	}
	return receipt.Digest, groups, err
}

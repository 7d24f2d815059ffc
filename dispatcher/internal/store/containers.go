package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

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
	found, classIDs := make([]api.Container, 0, len(ids)), make([]model.ClassID, 0, len(ids))
	var groupIDs []container.GroupID
	var lined []model.ClassID
	// A page is read into plain types, since others take several times as long.
	var (
		id, group, class, node, attempts, interruptions, started, ended, placed int64
		state, reason, message, outcome, outcomeMessage                         string
		cancelling                                                              bool
		exitCode                                                                sql.NullInt64
		bill                                                                    model.Bill
	)
	err := scanByIDs(t, `SELECT id, group_id, class_id, node_id, attempts, interruptions, started_at, ended_at, placed_at,
		state, reason, message, outcome, outcome_message, cancelling, exit_code, cost, cost_per_hour FROM containers WHERE id %s ORDER BY id`, ids,
		[]any{&id, &group, &class, &node, &attempts, &interruptions, &started, &ended, &placed,
			&state, &reason, &message, &outcome, &outcomeMessage, &cancelling, &exitCode, &bill.Cost, &bill.Rate}, func() {
			bill.Placed = nanos(placed).time()
			c := api.Container{ID: container.ID(id), Group: container.GroupID(group), Node: container.NodeID(node), State: container.State(state),
				Cancelling: cancelling, Attempts: int(attempts), Interruptions: int(interruptions), Cost: roundAmount(bill.Total(time.Now())), CostPerHour: roundAmount(bill.Rate),
				Reason: container.Reason{Code: container.ReasonCode(reason), Message: message}, StartedAt: nanos(started).time(),
				Outcome: container.Outcome{Code: container.OutcomeCode(outcome), Message: outcomeMessage}, EndedAt: nanos(ended).time()}
			if exitCode.Valid {
				c.ExitCode = new(int(exitCode.Int64))
			}
			if model.InQueue(c.State, c.Reason.Code) {
				lined = append(lined, model.ClassID(class))
			}
			found, classIDs, groupIDs = append(found, c), append(classIDs, model.ClassID(class)), append(groupIDs, c.Group)
		})
	groups, groupsErr := groupsOf(t, groupIDs)
	classes, classesErr := readClasses(t, classIDs)
	waits, waitsErr := readLatestWaits(t, lined)
	for i := range found {
		c, k := &found[i], classes[classIDs[i]]
		if model.InQueue(c.State, c.Reason.Code) {
			c.Reason = waits[classIDs[i]].ReasonFor(c.ID)
		}
		c.Owner, c.Priority, c.Resources, c.Arch, c.Spot = k.Owner, k.Priority, k.Needs.Resources, k.Needs.Arch, k.Needs.Spot
		groups[c.Group].describe(c)
	}
	return found, cmp.Or(err, groupsErr, classesErr, waitsErr)
}

func readClasses(t tx, ids []model.ClassID) (map[model.ClassID]model.ClassKey, error) {
	rows, err := queryByIDs[classRow](t, `SELECT * FROM classes WHERE id %s`, ids)
	classes := make(map[model.ClassID]model.ClassKey, len(rows))
	for _, k := range rows {
		classes[k.ID] = k.key()
	}
	return classes, err
}

// A group is what its containers share.
type group struct {
	first     container.ID
	submitted nanos
	request   *container.Request
}

// groupsOf leaves a damaged request empty, so that its containers can still be seen.
func groupsOf(t tx, ids []container.GroupID) (map[container.GroupID]group, error) {
	var (
		id, first, submitted int64
		text                 string
	)
	groups, parsed := map[container.GroupID]group{}, map[string]*container.Request{}
	return groups, scanByIDs(t, `SELECT id, first_id, submitted_at, request FROM container_groups WHERE id %s`, ids, []any{&id, &first, &submitted, &text}, func() {
		if parsed[text] == nil {
			r, _ := parseRequest(text)
			parsed[text] = &r
		}
		groups[container.GroupID(id)] = group{container.ID(first), nanos(submitted), parsed[text]}
	})
}

func parseRequest(text string) (container.Request, error) {
	var r container.Request
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return container.Request{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if len(r.Commands()[0].Command) == 0 {
		return r, fmt.Errorf("%w: it has no command", ErrDamaged)
	}
	return r, nil
}

// describe completes a container of the group.
func (g group) describe(c *api.Container) {
	r := g.request
	if r == nil {
		return
	}
	c.Name, c.Index, c.SubmittedAt = r.Name, r.FirstIndex+int(c.ID-g.first), g.submitted.time()
	first := r.Commands()[0]
	c.Image, c.Command, c.Env, c.Workdir, c.Timeout, c.MaxAttempts, c.Labels = first.Image, first.Command, first.Env, first.Workdir, r.Timeout, r.MaxAttempts, r.Labels
	c.Inputs, c.Outputs, c.Volumes, c.Executors, c.Zones = r.Inputs, r.Outputs, r.Volumes, r.Executors, r.Zones
	c.After, c.AfterEach, c.WaitFor, c.Gate, c.EventLog = r.After, r.AfterEach, r.WaitFor, r.Gate, r.EventLog
	c.Reason = c.Reason.For(c.Index)
}

// Request returns what a group asked for. It fails with ErrDamaged if that cannot be read.
func (s *Store) Request(ctx context.Context, id container.GroupID) (container.Request, error) {
	row, err := queryOne[struct{ Request, Task string }](ctx, s.state.reader, `SELECT request, task FROM container_groups WHERE id = ?`, id)
	if err != nil {
		return container.Request{}, err
	}
	r, err := parseRequest(row.Request)
	r.Task = row.Task
	return r, err
}

// Labelled returns the groups that have all the labels, of which there must be one or more.
func (s *Store) Labelled(ctx context.Context, labels map[string]string) ([]container.GroupID, error) {
	var c conditions
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		c.add("g.id IN (SELECT group_id FROM labels WHERE name = ? AND value = ?)", name, labels[name])
	}
	return queryAll[container.GroupID](ctx, s.state.reader, `SELECT g.id FROM container_groups g`+c.clause(), c.args...)
}

// Receipt returns the digest and the groups of the submission that was made
// with an idempotency key, or ErrNotFound. It has no groups if any has been purged.
func (s *Store) Receipt(ctx context.Context, owner, key string) (digest string, groups []model.Span, err error) {
	receipt, err := queryOne[struct {
		Digest string
		First  container.GroupID `db:"first_group"`
		Last   container.GroupID `db:"last_group"`
	}](ctx, s.state.reader, `SELECT digest, first_group, last_group FROM receipts WHERE owner = ? AND idempotency_key = ?`, owner, key)
	if err != nil {
		return "", nil, err
	}
	rows, err := queryAll[spanRow](ctx, s.state.reader, `SELECT id, first_id, last_id FROM container_groups WHERE id BETWEEN ? AND ? ORDER BY id`, receipt.First, receipt.Last)
	if len(rows) <= int(receipt.Last-receipt.First) {
		return receipt.Digest, nil, err
	}
	for _, row := range rows {
		groups = append(groups, row.span())
	}
	return receipt.Digest, groups, err
}

// OwnerOf returns the owner of an attempt, or ErrNotFound unless it is under way on the node that has the key.
func (s *Store) OwnerOf(ctx context.Context, a wire.Attempt, key string) (string, error) {
	return queryOne[string](ctx, s.state.reader, `SELECT k.owner FROM containers c JOIN classes k ON k.id = c.class_id JOIN nodes n ON n.id = c.node_id
		WHERE c.id = ? AND c.attempts = ? AND c.state || '' IN ('locked', 'running') AND n.key_hash = ?`, a.Container, a.Number, hashOf(key))
}
func readLatestWaits(t tx, classes []model.ClassID) (map[model.ClassID]model.Waits, error) {
	rows, err := queryByIDs[waitRow](t, `SELECT w.* FROM classes k CROSS JOIN waits w
		WHERE k.id %s AND w.class_id = k.id AND w.at = (SELECT MAX(at) FROM waits WHERE class_id = k.id) ORDER BY w.class_id, w.from_id`, classes)
	waits := map[model.ClassID]model.Waits{}
	for _, row := range rows {
		waits[row.Class] = model.Waits{Class: row.Class, At: row.At.time(), Ranges: append(waits[row.Class].Ranges, model.ReasonRange{From: row.From, Reason: row.reason()})}
	}
	return waits, err
}

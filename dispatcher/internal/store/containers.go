package store

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// Container returns one container, or [ErrNotFound].
func (s *Store) Container(ctx context.Context, id container.ID) (found api.Container, err error) {
	err = s.state.read(ctx, func(t tx) error {
		containers, err := readContainers(t, []container.ID{id})
		if err != nil {
			return err
		}
		if len(containers) == 0 {
			return ErrNotFound
		}
		found = containers[0]
		return nil
	})
	return found, err
}

// readContainers returns the containers that exist, in order of id.
//
// A container's own row has only its status. The rest is in its group and its
// class, which many containers share. Those are read once each, not joined to every row.
func readContainers(t tx, ids []container.ID) ([]api.Container, error) {
	containers, err := readContainersWithoutGroups(t, ids)
	if err != nil {
		return nil, err
	}
	groups, err := readGroups(t, groupsOf(containers))
	if err != nil {
		return nil, err
	}
	for i := range containers {
		if group, ok := groups[containers[i].Group]; ok {
			group.fillIn(&containers[i])
		}
	}
	return containers, nil
}

// groupsOf returns the groups of some containers that are in order of id, once each.
func groupsOf(containers []api.Container) []container.GroupID {
	ids := make([]container.GroupID, len(containers))
	for i := range containers {
		ids[i] = containers[i].Group
	}
	return slices.Compact(ids)
}

// readContainersWithoutGroups is [readContainers], but leaves out the fields that come from a group.
func readContainersWithoutGroups(t tx, ids []container.ID) ([]api.Container, error) {
	containers, classIDs, err := readContainerRows(t, ids)
	if err != nil {
		return nil, err
	}
	if err := fillInMeasured(t, containers); err != nil {
		return nil, err
	}
	var queues []model.ClassID // the classes in which any of the containers waits
	for i := range containers {
		c := &containers[i]
		if model.InQueue(c.State, c.Reason.Code) {
			queues = append(queues, classIDs[i])
		}
	}

	classes, err := readClasses(t, classIDs)
	if err != nil {
		return nil, err
	}
	waits, err := readLatestWaits(t, queues)
	if err != nil {
		return nil, err
	}

	for i := range containers {
		c := &containers[i]
		if model.InQueue(c.State, c.Reason.Code) {
			c.Reason = waits[classIDs[i]].ReasonFor(c.ID)
		}
		class := classes[classIDs[i]]
		c.Owner = class.Owner
		c.Priority = class.Priority
		c.Resources = class.Needs.Resources
		c.Arch = class.Needs.Arch
		c.Spot = class.Needs.Spot
		c.SpotOnly = class.Needs.SpotOnly
	}
	return containers, nil
}

// readContainerRows returns the status of each container that exists, and its class at the same index.
func readContainerRows(t tx, ids []container.ID) ([]api.Container, []model.ClassID, error) {
	const query = `
		SELECT id, group_id, class_id, node_id, attempts, interruptions, retries,
			started_at, ended_at, placed_at,
			state, reason, message, outcome, outcome_message,
			cancelling, exit_code, cost, cost_per_hour, replaces, replaced_by
		FROM containers
		WHERE id %s
		ORDER BY id`
	var (
		id, group, class, node, attempts, interruptions int64
		retries                                         int64
		started, ended, placed, replaces, replacedBy    int64
		state, reason, message, outcome, outcomeMessage string
		cancelling                                      bool
		exitCode                                        sql.NullInt64
		cost, costPerHour                               float64
	)
	into := []any{
		&id, &group, &class, &node, &attempts, &interruptions, &retries,
		&started, &ended, &placed,
		&state, &reason, &message, &outcome, &outcomeMessage,
		&cancelling, &exitCode, &cost, &costPerHour, &replaces, &replacedBy,
	}

	containers := make([]api.Container, 0, len(ids))
	classIDs := make([]model.ClassID, 0, len(ids))
	err := scanByIDs(t, query, ids, into, func() {
		bill := model.Bill{Cost: cost, Rate: costPerHour, Placed: nanos(placed).time()}
		c := api.Container{
			ID:            container.ID(id),
			Group:         container.GroupID(group),
			Node:          container.NodeID(node),
			State:         container.State(state),
			Reason:        container.Reason{Code: container.ReasonCode(reason), Message: message},
			Outcome:       container.Outcome{Code: container.OutcomeCode(outcome), Message: outcomeMessage},
			Replaces:      container.ID(replaces),
			ReplacedBy:    container.ID(replacedBy),
			Cancelling:    cancelling,
			Attempts:      int(attempts),
			Interruptions: int(interruptions),
			Retries:       int(retries),
			Cost:          model.RoundAmount(bill.Total(time.Now())),
			CostPerHour:   model.RoundAmount(bill.Rate),
			StartedAt:     nanos(started).time(),
			EndedAt:       nanos(ended).time(),
		}
		if exitCode.Valid {
			c.ExitCode = new(int(exitCode.Int64))
		}
		containers = append(containers, c)
		classIDs = append(classIDs, model.ClassID(class))
	})
	return containers, classIDs, err
}

func readClasses(t tx, ids []model.ClassID) (map[model.ClassID]model.ClassKey, error) {
	rows, err := queryByIDs[classRow](t, `SELECT * FROM classes WHERE id %s`, ids)
	if err != nil {
		return nil, err
	}
	classes := make(map[model.ClassID]model.ClassKey, len(rows))
	for _, row := range rows {
		classes[row.ID] = row.key()
	}
	return classes, nil
}

// readLatestWaits returns the current reasons of each class's queue. It leaves out a class that has never had any.
func readLatestWaits(t tx, classes []model.ClassID) (map[model.ClassID]model.Waits, error) {
	// Starting from classes finds the latest time once for each class, without reading its older rows.
	rows, err := queryByIDs[waitRow](t, `
		SELECT w.*
		FROM classes k CROSS JOIN waits w
		WHERE k.id %s
			AND w.class_id = k.id
			AND w.at = (SELECT MAX(at) FROM waits WHERE class_id = k.id)
		ORDER BY w.class_id, w.from_id`,
		classes)
	if err != nil {
		return nil, err
	}
	byClass := map[model.ClassID]model.Waits{}
	for _, row := range rows {
		waits := byClass[row.Class]
		waits.Class = row.Class
		waits.At = row.At.time()
		waits.Ranges = append(waits.Ranges, model.ReasonRange{From: row.From, Reason: row.reason()})
		byClass[row.Class] = waits
	}
	return byClass, nil
}

// AttemptOwner returns the owner of an attempt. It fails with [ErrNotFound] unless
// that attempt is under way on the node that has the key, so it also authorises the node.
func (s *Store) AttemptOwner(ctx context.Context, attempt wire.Attempt, nodeKey string) (string, error) {
	return queryOne[string](ctx, s.state.reader, `
		SELECT k.owner
		FROM containers c
		JOIN classes k ON k.id = c.class_id
		JOIN nodes n ON n.id = c.node_id
		WHERE c.id = ? AND c.attempts = ? AND c.state || '' IN ('locked', 'running') AND n.key_hash = ?`,
		attempt.Container, attempt.Number, hashOf(nodeKey))
}

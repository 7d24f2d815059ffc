package store

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// loadWork reads the unfinished containers, and the groups and classes that they are in.
func loadWork(t tx, s *model.Stored) error {
	groups, err := loadContainers(t, s)
	if err != nil {
		return err
	}
	return cmp.Or(loadClasses(t, s), loadGroups(t, s, groups), loadSpells(t, s))
}

// loadSpells reads history from the submission of the first container that waits. It takes neighbours that began within a second for one spell.
func loadSpells(t tx, s *model.Stored) error {
	i := slices.IndexFunc(s.Containers, func(run model.Transition) bool { return run.State == container.Queued || run.State == container.Locked })
	if i < 0 {
		return nil
	}
	var first, last, at int64
	id := s.Containers[i].First
	return each(t, `SELECT first_id, last_id, at FROM transitions
		WHERE id >= (SELECT MIN(id + 0) FROM transitions WHERE first_id BETWEEN ? AND ? AND last_id >= ?)
			AND state IN ('queued', 'locked') AND was NOT IN ('queued', 'locked') ORDER BY id`, []any{id - id%block, id, id}, []any{&first, &last, &at}, func() {
		spell := model.WaitingPeriod{First: container.ID(first), Last: container.ID(last), Since: nanos(at).time()}
		if n := len(s.WaitingPeriods); n > 0 && s.WaitingPeriods[n-1].Last+1 == spell.First && spell.Since.Sub(s.WaitingPeriods[n-1].Since) < time.Second {
			s.WaitingPeriods[n-1].Last = spell.Last
		} else {
			s.WaitingPeriods = append(s.WaitingPeriods, spell)
		}
	})
}

// loadContainers folds neighbours of one status into runs as it reads, and returns how many each group has.
// It scans into plain types, since others take several times as long.
func loadContainers(t tx, s *model.Stored) (groups []groupCount, err error) {
	var (
		id, group, class, awaits, attempts int64
		state, reason, message             string
		tried                              []container.ID
	)
	err = each(t, `SELECT id, group_id, class_id, state, reason, message, awaits, attempts FROM containers
		WHERE id >= (SELECT MIN(id + 0) FROM containers WHERE state IN `+unfinished+`) AND state || '' IN `+unfinished+` ORDER BY id`,
		nil, []any{&id, &group, &class, &state, &reason, &message, &awaits, &attempts}, func() {
			run := model.Transition{First: container.ID(id), Last: container.ID(id), Status: model.Status{State: container.State(state), Class: model.ClassID(class),
				Awaits: model.Awaits(awaits), Attempts: int(attempts), Reason: container.Reason{Code: container.ReasonCode(reason), Message: message}}}
			if attempts > 0 {
				s.Containers, tried = append(s.Containers, run), append(tried, run.First)
			} else {
				s.Containers = model.AppendTransition(s.Containers, &run)
			}
			if n := len(groups); n == 0 || groups[n-1].id != container.GroupID(group) {
				groups = append(groups, groupCount{id: container.GroupID(group)})
			}
			groups[len(groups)-1].unfinished++
		})
	if err != nil {
		return nil, err
	}
	return groups, loadAttempts(t, s, tried)
}

type groupCount struct {
	id         container.GroupID
	unfinished int
}

// loadAttempts completes the status of the containers that have been on a node.
func loadAttempts(t tx, s *model.Stored, tried []container.ID) error {
	rows, err := allOf[struct {
		Node                  container.NodeID `db:"node_id"`
		Faults, Interruptions int
		Cancelling            bool
		Cost                  float64
		Started               nanos `db:"started_at"`
		Placed                nanos `db:"placed_at"`
	}](t, `SELECT node_id, faults, interruptions, cancelling, cost, started_at, placed_at FROM containers WHERE id %s ORDER BY id`, tried)
	for i := 0; len(rows) > 0; i++ {
		if status, row := &s.Containers[i].Status, rows[0]; status.Attempts > 0 {
			status.Node, status.Faults, status.Interruptions, status.Cancelling = row.Node, row.Faults, row.Interruptions, row.Cancelling
			status.Cost, status.Started, status.Placed, rows = row.Cost, row.Started.time(), row.Placed.time(), rows[1:]
		}
	}
	return err
}

func loadClasses(t tx, s *model.Stored) error {
	ids := make([]model.ClassID, len(s.Containers))
	for i, run := range s.Containers {
		ids[i] = run.Class
	}
	classes, err := classesOf(t, ids)
	waits, waitsErr := latestWaits(t, ids)
	for _, id := range slices.Sorted(maps.Keys(classes)) {
		s.Classes = append(s.Classes, model.Class{ID: id, ClassKey: classes[id]})
		if w, waited := waits[id]; waited {
			s.Waits = append(s.Waits, w)
		}
	}
	return cmp.Or(err, waitsErr)
}

func latestWaits(t tx, classes []model.ClassID) (map[model.ClassID]model.Waits, error) {
	rows, err := allOf[waitRow](t, `SELECT w.* FROM classes k CROSS JOIN waits w
		WHERE k.id %s AND w.class_id = k.id AND w.at = (SELECT MAX(at) FROM waits WHERE class_id = k.id) ORDER BY w.class_id, w.from_id`, classes)
	waits := map[model.ClassID]model.Waits{}
	for _, row := range rows {
		waits[row.Class] = model.Waits{Class: row.Class, At: row.At.time(), Ranges: append(waits[row.Class].Ranges, model.ReasonRange{From: row.From, Reason: row.reason()})}
	}
	return waits, err
}

type spanRow struct {
	Group container.GroupID `db:"id"`
	First container.ID      `db:"first_id"`
	Last  container.ID      `db:"last_id"`
}

func (r spanRow) span() model.Span {
	return model.Span{Group: r.Group, First: r.First, Count: int(r.Last-r.First) + 1}
}

// loadGroups reads each stretch of consecutive groups in one query.
func loadGroups(t tx, s *model.Stored, groups []groupCount) error {
	const longestGap = 64 // of finished groups, that is cheaper to read than to skip
	s.Groups = make([]model.StoredGroup, 0, len(groups))
	for len(groups) > 0 {
		n := 1
		for n < len(groups) && groups[n].id-groups[n-1].id <= longestGap {
			n++
		}
		partial, err := loadStretch(t, s, groups[:n])
		for i := 0; i < len(partial) && err == nil; i++ {
			var failures []model.Transition
			failures, err = failuresIn(t, partial[i])
			s.Failures = append(s.Failures, failures...)
		}
		if groups = groups[n:]; err != nil {
			return err
		}
	}
	return nil
}

// loadStretch returns the ids of those groups of which some have ended.
func loadStretch(t tx, s *model.Stored, groups []groupCount) (partial []run, err error) {
	var (
		id, first, last, maxAttempts int64
		owner, log, dependencies     string
	)
	err = each(t, `SELECT id, first_id, last_id, max_attempts, owner, event_log, dependencies FROM container_groups WHERE id BETWEEN ? AND ? ORDER BY id`,
		[]any{groups[0].id, groups[len(groups)-1].id}, []any{&id, &first, &last, &maxAttempts, &owner, &log, &dependencies}, func() {
			for groups[0].id < container.GroupID(id) {
				groups = groups[1:]
			}
			if groups[0].id != container.GroupID(id) {
				return
			}
			g := model.StoredGroup{Span: spanRow{groups[0].id, container.ID(first), container.ID(last)}.span(), MaxAttempts: int(maxAttempts), EventLog: model.EventLogOf(owner, log)}
			if dependencies != "" && json.Unmarshal([]byte(dependencies), &g.Dependencies) != nil {
				g.Dependencies = nil // the core sets aside those that wait for them
			}
			if s.Groups = append(s.Groups, g); groups[0].unfinished < g.Count {
				partial = append(partial, run{g.First, container.ID(last)})
			}
		})
	return partial, err
}

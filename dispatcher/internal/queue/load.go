package queue

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/step"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// Lead begins a new term, which ends that of any other dispatcher.
func (s *Store) Lead(ctx context.Context, now time.Time) error {
	err := s.state.write(ctx, func(t tx) (err error) {
		identity := strings.ToLower(rand.Text()[:16])
		if err := t.exec(`INSERT INTO cluster (identity) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM cluster)`, identity); err != nil {
			return err
		}
		if s.head, err = one[head](ctx, t, `UPDATE cluster SET term = term + 1 RETURNING *`); err != nil {
			return err
		}
		if began := max(s.head.LastStep, nanosOf(now)); s.head.LastStep > 0 {
			err = t.exec(`INSERT INTO outages (term, began_at, ended_at) VALUES (?, ?, ?)`, s.head.Term, s.head.LastStep, began)
		}
		if err != nil {
			return err
		}
		return t.exec(`UPDATE cluster SET last_step = ? WHERE last_step < ?`, nanosOf(now), nanosOf(now))
	})
	if err != nil {
		return fmt.Errorf("beginning a term: %w", err)
	}
	return nil
}

// Load reads what scheduling needs of unfinished work. It fails with ErrDeposed
// if this dispatcher's term is over.
func (s *Store) Load(ctx context.Context) (step.Stored, error) {
	var stored step.Stored
	var h head
	err := s.state.write(ctx, func(t tx) (err error) {
		// Writing the row waits out any commit whose connection broke while it was under way.
		if h, err = one[head](ctx, t, `UPDATE cluster SET term = term RETURNING *`); err != nil {
			return err
		}
		if h.Term != s.head.Term {
			return ErrDeposed
		}
		stored = step.Stored{Term: h.Term, LastStep: h.LastStep.time(),
			LastContainer: h.LastContainer, LastGroup: h.LastGroup, LastClass: h.LastClass,
			Pool: worker.Stored{Identity: h.Identity, LastNode: h.LastNode, LastLaunch: h.LastLaunch}}
		for _, load := range []func(tx, *step.Stored) error{loadPool, loadSizes, loadClasses, loadWaits, loadGroups, loadContainers, loadCounts} {
			if err := load(t, &stored); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return step.Stored{}, fmt.Errorf("loading: %w", err)
	}
	s.head = h
	return stored, nil
}

func loadPool(t tx, s *step.Stored) error {
	nodes, err := all[nodeRow](t.ctx, t, selectLiveNodes)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		s.Pool.Nodes = append(s.Pool.Nodes, n.record())
	}
	launches, err := all[struct {
		Created nanos                       `db:"created_at"`
		Secret  string                      `db:"secret"`
		Request asJSON[cloud.LaunchRequest] `db:"request"`
	}](t.ctx, t, `SELECT created_at, secret, request FROM launches
		WHERE id IN (SELECT launch_id FROM nodes WHERE state <> 'terminated') ORDER BY id`)
	for _, l := range launches {
		s.Pool.Launches = append(s.Pool.Launches, worker.Launch{Request: l.Request.value, Secret: l.Secret, Created: l.Created.time()})
	}
	return err
}

func loadSizes(t tx, s *step.Stored) error {
	sizes, err := all[struct {
		Type              string
		Nominal, Reported asJSON[container.Resources]
	}](t.ctx, t, `SELECT type, nominal, reported FROM type_sizes`)
	for _, size := range sizes {
		s.Sizes = append(s.Sizes, step.TypeSize{Type: size.Type, Nominal: size.Nominal.value, Real: size.Reported.value})
	}
	return err
}

func loadClasses(t tx, s *step.Stored) error {
	classes, err := all[struct {
		ID step.ClassID
		classRow
	}](t.ctx, t, `SELECT k.id, `+classColumns+` FROM classes k
		WHERE k.id IN (SELECT class_id FROM containers WHERE state IN `+unfinished+`) ORDER BY k.id`)
	for _, k := range classes {
		s.Classes = append(s.Classes, step.Class{ID: k.ID, ClassKey: step.ClassKey{Owner: k.Owner, Priority: k.Priority,
			Needs: container.Needs{Resources: k.resources(), Arch: k.Arch, Spot: k.Spot}}})
	}
	return err
}

func loadWaits(t tx, s *step.Stored) error {
	for _, k := range s.Classes {
		w, err := latestWaits(t, k.ID)
		if err != nil {
			return err
		}
		s.Waits = append(s.Waits, w)
	}
	return nil
}

func latestWaits(t tx, class step.ClassID) (step.Waits, error) {
	rows, err := all[waitRow](t.ctx, t, `SELECT * FROM waits
		WHERE class_id = ? AND at = (SELECT MAX(at) FROM waits WHERE class_id = ?) ORDER BY from_id`, class, class)
	w := step.Waits{Class: class}
	for _, row := range rows {
		w.At, w.Ranges = row.At.time(), append(w.Ranges, step.Range{From: row.From, Reason: row.reason()})
	}
	return w, err
}

type spanRow struct {
	Group       container.GroupID `db:"id"`
	First       container.ID      `db:"first_id"`
	Last        container.ID      `db:"last_id"`
	MaxAttempts int               `db:"max_attempts"`
}

const selectSpans = `SELECT id, first_id, last_id, max_attempts FROM container_groups`

func (r spanRow) span() step.Span {
	return step.Span{Group: r.Group, First: r.First, Count: int(r.Last-r.First) + 1}
}

func loadGroups(t tx, s *step.Stored) error {
	groups, err := all[spanRow](t.ctx, t, selectSpans+` WHERE id IN (SELECT group_id FROM containers WHERE state IN `+unfinished+`) ORDER BY id`)
	for _, g := range groups {
		s.Groups = append(s.Groups, step.StoredGroup{Span: g.span(), MaxAttempts: g.MaxAttempts})
	}
	return err
}

// loadContainers folds neighbours of one status into runs as it reads.
func loadContainers(t tx, s *step.Stored) error {
	rows, err := t.QueryContext(t.ctx, `SELECT c.id, class_id, state, reason, message, node_id, attempts, faults, cancelling, started_at,
		interruptions, cost, placed_at
		FROM containers c JOIN classes k ON k.id = c.class_id JOIN container_groups g ON c.group_id = g.id
		WHERE state IN `+unfinished+` ORDER BY c.id`)
	if err != nil {
		return err
	}
	defer rows.Close()
	var (
		id              container.ID
		status          step.Status
		started, placed nanos
	)
	for rows.Next() {
		if err := rows.Scan(&id, &status.Class, &status.State, &status.Reason.Code, &status.Reason.Message,
			&status.Node, &status.Attempts, &status.Faults, &status.Cancelling, &started, &status.Interruptions, &status.Cost, &placed); err != nil {
			return err
		}
		status.Started, status.Placed = started.time(), placed.time()
		s.Containers = step.AppendTransition(s.Containers, id, status, "")
	}
	return rows.Err()
}

func loadCounts(t tx, s *step.Stored) (err error) {
	s.Ended = map[container.State]int{}
	for _, state := range container.States() {
		if state.Ended() && err == nil {
			s.Ended[state], err = one[int](t.ctx, t, `SELECT COUNT(*) FROM containers WHERE state = ?`, state)
		}
	}
	return err
}

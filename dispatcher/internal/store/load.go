package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// Lead begins a new term, which ends that of any other dispatcher. It fails with ErrDeposed if a lease that this one took has passed on.
func (s *Store) Lead(ctx context.Context, now time.Time) error {
	err := s.state.write(ctx, func(t tx) (err error) {
		if err := t.exec(`INSERT INTO cluster (identity) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM cluster)`, newIdentity()); err != nil {
			return err
		}
		if s.head, err = queryOne[head](ctx, t, `UPDATE cluster SET term = term + 1 WHERE ? IN ('', (SELECT secret FROM lease)) RETURNING *`, s.secret); errors.Is(err, ErrNotFound) {
			return ErrDeposed
		} else if err != nil {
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

func newIdentity() string { return strings.ToLower(rand.Text()[:16]) }

// Load reads what scheduling needs of unfinished work. It fails with ErrDeposed
// if this dispatcher's term is over.
func (s *Store) Load(ctx context.Context) (model.Stored, error) {
	var stored model.Stored
	var h head
	err := s.state.write(ctx, func(t tx) (err error) {
		// Writing the row waits out any commit whose connection broke while it was under way.
		if h, err = queryOne[head](ctx, t, `UPDATE cluster SET term = term RETURNING *`); err != nil {
			return err
		}
		if h.Term != s.head.Term {
			return ErrDeposed
		}
		stored = model.Stored{Term: h.Term, LastStep: h.LastStep.time(), TakingOver: h.TakingOver,
			LastContainer: h.LastContainer, LastGroup: h.LastGroup, LastClass: h.LastClass,
			Pool: worker.Stored{Identity: h.Identity, LastNode: h.LastNode, LastLaunch: h.LastLaunch}}
		for _, load := range []func(tx, *model.Stored) error{loadPool, loadSizes, loadUses, loadWork, loadCounts, loadLatest} {
			if err := load(t, &stored); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return model.Stored{}, fmt.Errorf("loading: %w", err)
	}
	s.head = h
	return stored, nil
}

func loadPool(t tx, s *model.Stored) error {
	nodes, err := queryAll[nodeRow](t.ctx, t, selectLiveNodes)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		s.Pool.Nodes = append(s.Pool.Nodes, n.record())
		if n.Offering.damaged || n.Size.damaged {
			s.Pool.Damaged = append(s.Pool.Damaged, n.ID)
		}
	}
	launches, err := queryAll[struct {
		Created nanos                         `db:"created_at"`
		Secret  string                        `db:"secret"`
		Request fromJSON[cloud.LaunchRequest] `db:"request"`
	}](t.ctx, t, `SELECT created_at, secret, request FROM launches
		WHERE id IN (SELECT launch_id FROM nodes WHERE state <> 'terminated') ORDER BY id`)
	for _, l := range launches {
		if !l.Request.damaged {
			s.Pool.Launches = append(s.Pool.Launches, worker.Launch{Request: l.Request.value, Secret: l.Secret, Created: l.Created.time()})
		}
	}
	return err
}

func loadSizes(t tx, s *model.Stored) error {
	sizes, err := queryAll[struct {
		Type              string
		Nominal, Reported fromJSON[container.Resources]
	}](t.ctx, t, `SELECT type, nominal, reported FROM type_sizes`)
	for _, size := range sizes {
		if !size.Nominal.damaged && !size.Reported.damaged { // else the next node of the type teaches it again
			s.ReportedSizes = append(s.ReportedSizes, model.ReportedSize{Type: size.Type, Nominal: size.Nominal.value, Real: size.Reported.value})
		}
	}
	return err
}

func loadUses(t tx, s *model.Stored) error {
	uses, err := queryAll[struct {
		Owner string
		Mean  float64
		At    nanos
	}](t.ctx, t, `SELECT * FROM recent_use`)
	for _, use := range uses {
		s.OwnerUsage = append(s.OwnerUsage, model.OwnerUsage{Owner: use.Owner, Mean: use.Mean, At: use.At.time()})
	}
	return err
}

func loadCounts(t tx, s *model.Stored) (err error) {
	s.Ended = map[container.State]int{}
	for _, state := range container.States() {
		if state.Ended() && err == nil {
			s.Ended[state], err = queryOne[int](t.ctx, t, `SELECT COUNT(*) FROM containers WHERE state = ?`, state)
		}
	}
	return err
}

func loadLatest(t tx, s *model.Stored) (err error) {
	var menuErr error
	s.Summary, err = readSummary(t, forever)
	s.UsableSizes, menuErr = readUsableSizes(t, forever)
	return cmp.Or(err, menuErr)
}

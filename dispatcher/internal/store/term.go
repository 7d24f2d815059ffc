package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// A term is the time in which one dispatcher leads. Its number is a fencing
// token: [Store.Lead] raises the number in the table cluster, and every commit
// updates that row only WHERE the term is still its own. So a leader that was
// paused, and does not know that it has been replaced, cannot commit.

// clusterRow is the one row of the table cluster.
type clusterRow struct {
	Identity string `db:"identity"` // tags the instances that belong to this database
	Term     int64  `db:"term"`
	Commits  int64  `db:"commits"`
	LastStep nanos  `db:"last_step"` // when a leader is last known to have run
	// TakingOver is set by a restore that keeps the nodes. It lasts until they
	// are known to run nothing that the backup lacks.
	TakingOver bool `db:"taking_over"`

	// The last ids that were given out. They are kept here so that no id is reused after its row is removed.
	LastContainer  container.ID      `db:"last_container"`
	LastGroup      container.GroupID `db:"last_group"`
	LastClass      model.ClassID     `db:"last_class"`
	LastNode       container.NodeID  `db:"last_node"`
	LastLaunch     int64             `db:"last_launch"`
	LastTransition int64             `db:"last_transition"`
	LastDecision   int64             `db:"last_decision"`
}

// Lead begins a new term, which ends the term of any other dispatcher. It fails
// with [ErrDeposed] if this dispatcher took the lease and another has taken it since.
func (s *Store) Lead(ctx context.Context, now time.Time) error {
	err := s.state.write(ctx, func(t tx) error { return s.beginTerm(t, nanosOf(now)) })
	if err != nil {
		return fmt.Errorf("beginning a term: %w", err)
	}
	return nil
}

func (s *Store) beginTerm(t tx, now nanos) error {
	err := t.exec(`
		INSERT INTO cluster (identity)
		SELECT ? WHERE NOT EXISTS (SELECT 1 FROM cluster)`,
		newIdentity())
	if err != nil {
		return err
	}

	// The secret is empty where no lease is used, as on SQLite.
	s.cluster, err = queryOne[clusterRow](t.ctx, t, `
		UPDATE cluster
		SET term = term + 1
		WHERE ? IN ('', (SELECT secret FROM lease))
		RETURNING *`,
		s.leaseSecret)
	if errors.Is(err, ErrNotFound) {
		return ErrDeposed
	}
	if err != nil {
		return err
	}

	// The time since the last step is an outage. This dispatcher's clock may be
	// behind that of the last leader, so neither statement lets time go back.
	if lastStep := s.cluster.LastStep; lastStep > 0 {
		err := t.exec(`INSERT INTO outages (term, began_at, ended_at) VALUES (?, ?, ?)`,
			s.cluster.Term, lastStep, max(lastStep, now))
		if err != nil {
			return err
		}
	}
	return t.exec(`UPDATE cluster SET last_step = ? WHERE last_step < ?`, now, now)
}

func newIdentity() string {
	return strings.ToLower(rand.Text()[:16])
}

// isDeposed reports whether the database is known to be in another term. It returns false if it cannot tell.
func (s *Store) isDeposed(ctx context.Context) bool {
	term, err := queryOne[int64](ctx, s.state.reader, `SELECT term FROM cluster`)
	return err == nil && term != s.cluster.Term
}

package store

// A database can go back in time. If a standby that was lagging is promoted, it
// lacks commits that berth has acknowledged and acted on. They cannot be brought
// back. But berth must not build on them, give out their ids again, or start a
// container that one of them has started already. The same is true after a
// restore with --take-over, so it is handled in the same way.

import (
	"context"
	"errors"
)

// errRolledBack is why a commit fails if the database lacks an earlier one.
var errRolledBack = errors.New("the database does not hold the last commit that this dispatcher made")

// A position is how far a database has come. None of its numbers ever falls, unless commits are lost.
type position struct {
	Term           int64 `db:"term"`
	Commits        int64 `db:"commits"`
	LastTransition int64 `db:"last_transition"`
	LastDecision   int64 `db:"last_decision"`
}

func (r *clusterRow) position() position {
	return position{Term: r.Term, Commits: r.Commits, LastTransition: r.LastTransition, LastDecision: r.LastDecision}
}

func (p position) isBehind(other position) bool {
	return p.Term < other.Term || p.Commits < other.Commits
}

// remember records that the database has reached a position, and returns the furthest that it is known to have reached.
func (s *Store) remember(p position) position {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.furthest = position{
		Term:           max(s.furthest.Term, p.Term),
		Commits:        max(s.furthest.Commits, p.Commits),
		LastTransition: max(s.furthest.LastTransition, p.LastTransition),
		LastDecision:   max(s.furthest.LastDecision, p.LastDecision),
	}
	return s.furthest
}

func (s *Store) furthestPosition() position { return s.remember(position{}) }

// HasLostCommits reports whether a shared database is known to lack something
// that it had. [Store.Lead] and [Store.Load] put that right.
func (s *Store) HasLostCommits(ctx context.Context) bool {
	furthest := s.furthestPosition() // first, so that a commit during the query cannot be taken for a lost one
	now, err := queryOne[position](ctx, s.leases, `SELECT term, commits, last_transition, last_decision FROM cluster`)
	return err == nil && now.isBehind(furthest)
}

// takeOverIfRolledBack is given the row of the table cluster, which t has locked. If
// the database has lost commits, it begins a take-over, and returns the changed row.
func (s *Store) takeOverIfRolledBack(t tx, row clusterRow) (clusterRow, error) {
	furthest := s.furthestPosition()
	if !row.position().isBehind(furthest) {
		return row, nil
	}
	s.log.Error("the database has lost its latest commits, as happens when a standby that was lagging is promoted; "+
		"work that was submitted in them is gone, and nothing starts until the nodes have stopped it",
		"commits_lost", max(0, furthest.Commits-row.Commits), "last_kept", row.LastStep.time(),
		"last_container_kept", row.LastContainer.String(),
		"fix", "submit that work again; to lose nothing in a failover, use a synchronous standby")

	// Clients that follow events or decisions continue from an id, so those must not go back either.
	return queryOne[clusterRow](t.ctx, t, `
		UPDATE cluster
		SET taking_over = TRUE, term = ?, commits = ?, last_transition = ?, last_decision = ?,
			last_container = last_container + ?,
			last_group = last_group + ?,
			last_node = last_node + ?,
			last_launch = last_launch + ?
		RETURNING *`,
		max(row.Term, furthest.Term), max(row.Commits, furthest.Commits),
		max(row.LastTransition, furthest.LastTransition), max(row.LastDecision, furthest.LastDecision),
		takeOverIDGap, takeOverIDGap, takeOverIDGap, takeOverIDGap)
}

package store

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
)

// Only PostgreSQL can be shared, so only it has leases. Each change to the lease
// is a single statement outside any transaction. A dispatcher that freezes
// therefore never holds a lock on it.

// databaseNow is the present as [nanos], by the database's clock. Leases use
// that one clock, so the dispatchers' own clocks need not agree.
const databaseNow = `CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1e9 AS BIGINT)`

// A Dispatcher is one of the dispatchers that share a database. It is stored as JSON.
type Dispatcher struct {
	ID string `json:"-"`
	wire.Peer
	Nodes string `json:"nodes,omitzero"` // the folder of the local nodes that it has launched
}

// A Lease is the right to lead. It only chooses the leader: what stops a former
// leader from writing is that every commit checks its term.
type Lease struct {
	Holder  string // the id of a dispatcher
	Secret  string // changes each time that the lease is taken
	Expired bool
}

// Shared reports whether other dispatchers may use the database too.
func (s *Store) Shared() bool {
	return s.state.writer.DriverName() == postgres
}

// Lease returns the current lease.
//
// A follower calls it several times a second and writes almost nothing. So this is
// also how it learns that the server has turned read-only, and how far the leader has come.
func (s *Store) Lease(ctx context.Context) (Lease, error) {
	type leaseRow struct {
		Lease
		position
		ReadOnly bool `db:"read_only"`
	}
	row, err := queryOne[leaseRow](ctx, s.leases, `
		SELECT holder, secret, expires_at < `+databaseNow+` AS expired,
			current_setting('transaction_read_only') = 'on' AS read_only,
			COALESCE(term, 0) AS term, COALESCE(commits, 0) AS commits,
			COALESCE(last_transition, 0) AS last_transition, COALESCE(last_decision, 0) AS last_decision
		FROM lease LEFT JOIN cluster ON TRUE`)
	if err != nil {
		return Lease{}, err
	}
	if row.ReadOnly {
		return Lease{}, s.server.FoundReadOnly()
	}
	s.remember(row.position)
	return row.Lease, nil
}

// TakeLease replaces a lease that has expired, or that this dispatcher held
// before it was restarted. It fails with [ErrNotFound] if another was quicker.
func (s *Store) TakeLease(ctx context.Context, previous Lease, length time.Duration) (Lease, error) {
	taken, err := queryOne[Lease](ctx, s.leases, `
		UPDATE lease
		SET holder = ?, secret = ?, expires_at = `+databaseNow+` + ?
		WHERE secret = ? AND (expires_at < `+databaseNow+` OR holder = ?)
		RETURNING holder, secret`,
		s.dispatcherID, rand.Text(), length, previous.Secret, s.dispatcherID)
	if err != nil {
		return taken, err
	}
	s.abortStaleTransactions(ctx, previous.Holder, length)
	s.leaseSecret = taken.Secret
	return taken, nil
}

// abortStaleTransactions frees the locks that would keep a new term from
// beginning. It aborts the transactions of the previous holder, which may be
// frozen in one. It also aborts any of berth's that has been idle for as long as
// a lease, such as one that was left by a machine that lost power.
//
// The error is ignored because this role may not be allowed to do that. If a
// lock does remain, the term cannot begin in time and the lease is given up.
func (s *Store) abortStaleTransactions(ctx context.Context, previousHolder string, leaseLength time.Duration) {
	_, _ = s.leases.ExecContext(ctx, `
		SELECT pg_terminate_backend(pid)
		FROM pg_stat_activity
		WHERE datname = current_database() AND xact_start IS NOT NULL AND NOT starts_with(application_name, $2) AND (
			starts_with(application_name || ' ', $1 || ' ')
			OR (
				application_name LIKE 'berth %'
				AND state LIKE 'idle%'
				AND state_change < clock_timestamp() - make_interval(secs => $3)
			)
		)`,
		applicationName(previousHolder), s.server.SessionPrefix(), leaseLength.Seconds())
}

// applicationName begins the names under which PostgreSQL lists a dispatcher's connections.
func applicationName(dispatcherID string) string {
	return "berth " + dispatcherID
}

// ExtendLease makes a lease last for length from now. It fails with [ErrDeposed] if another has taken it.
func (s *Store) ExtendLease(ctx context.Context, held Lease, length time.Duration) error {
	_, err := queryOne[string](ctx, s.leases, `
		UPDATE lease
		SET expires_at = `+databaseNow+` + ?
		WHERE secret = ?
		RETURNING holder`,
		length, held.Secret)
	if errors.Is(err, ErrNotFound) {
		return ErrDeposed
	}
	return err
}

// RegisterDispatcher records that this dispatcher is running. It also removes the others
// that have not done so for forgetAfter.
func (s *Store) RegisterDispatcher(ctx context.Context, self Dispatcher, forgetAfter time.Duration) error {
	_, err := s.leases.ExecContext(ctx, `
		WITH forgotten AS (
			DELETE FROM dispatchers WHERE id <> $1 AND seen_at < `+databaseNow+` - $3
		)
		INSERT INTO dispatchers (id, peer, seen_at)
		VALUES ($1, $2, `+databaseNow+`)
		ON CONFLICT (id) DO UPDATE SET peer = excluded.peer, seen_at = excluded.seen_at`,
		s.dispatcherID, asJSON[Dispatcher]{self}, forgetAfter)
	return err
}

// Dispatchers returns the 12 dispatchers that were seen most recently, in order of id.
// Those that have not been seen for three minutes come last, so that nodes try them last.
func (s *Store) Dispatchers(ctx context.Context) ([]Dispatcher, error) {
	const probablyStoppedAfter = 3 * time.Minute // a running dispatcher registers every minute
	type dispatcherRow struct {
		ID   string               `db:"id"`
		Peer fromJSON[Dispatcher] `db:"peer"`
	}
	rows, err := queryAll[dispatcherRow](ctx, s.leases, `
		SELECT id, peer
		FROM (SELECT * FROM dispatchers ORDER BY seen_at DESC LIMIT 12) AS latest
		ORDER BY seen_at < `+databaseNow+` - ?, id`,
		probablyStoppedAfter)
	if err != nil {
		return nil, err
	}
	var dispatchers []Dispatcher
	for _, row := range rows {
		if row.Peer.damaged {
			continue
		}
		dispatcher := row.Peer.value
		dispatcher.ID = row.ID
		dispatchers = append(dispatchers, dispatcher)
	}
	return dispatchers, nil
}

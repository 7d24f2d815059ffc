package store

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
)

// Only PostgreSQL has leases. Each change to one is a single statement, so a dispatcher that freezes holds no lock on it.
const databaseNow = `CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1e9 AS BIGINT)`

// A Dispatcher is one of those that share a database.
type Dispatcher struct {
	ID string `json:"-"`
	wire.Peer
	Nodes string `json:"nodes,omitzero"` // the folder of the local nodes that it has launched
}

// A Lease is the right to lead. Safety does not rest on it: every commit checks its term.
type Lease struct {
	Holder  string
	Secret  string // new for each taking
	Expired bool
}

// Shared reports whether other dispatchers may use the database too.
func (s *Store) Shared() bool { return s.state.writer.DriverName() == postgres }

// Lease returns the lease as it stands.
func (s *Store) Lease(ctx context.Context) (Lease, error) {
	return queryOne[Lease](ctx, s.leases, `SELECT holder, secret, expires_at < `+databaseNow+` AS expired FROM lease`)
}

// TakeLease replaces a lease that has expired, or that this dispatcher held before it was restarted. It fails
// with ErrNotFound if another was quicker. It ends the transactions of the last holder, which may be frozen in one.
func (s *Store) TakeLease(ctx context.Context, from Lease, length time.Duration) (Lease, error) {
	taken, err := queryOne[Lease](ctx, s.leases, `UPDATE lease SET holder = ?, secret = ?, expires_at = `+databaseNow+` + ?
		WHERE secret = ? AND (expires_at < `+databaseNow+` OR holder = ?) RETURNING holder, secret`, s.id, rand.Text(), length, from.Secret, s.id)
	if err != nil {
		return taken, err
	}
	// That goes for any that has been left open for as long as a lease, as by a machine that lost its power.
	// If this role may not, the term cannot begin in time, and the lease is given up.
	_, _ = s.leases.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND xact_start IS NOT NULL
		AND (application_name = $1 AND $1 <> $2 OR application_name LIKE 'berth %' AND state LIKE 'idle%' AND state_change < clock_timestamp() - make_interval(secs => $3))`,
		applicationName(from.Holder), applicationName(s.id), length.Seconds())
	s.secret = taken.Secret
	return taken, nil
}

// ExtendLease has a lease last so long from now. It fails with ErrDeposed if another has taken it.
func (s *Store) ExtendLease(ctx context.Context, held Lease, length time.Duration) error {
	_, err := queryOne[string](ctx, s.leases, `UPDATE lease SET expires_at = `+databaseNow+` + ? WHERE secret = ? RETURNING holder`, length, held.Secret)
	if errors.Is(err, ErrNotFound) {
		return ErrDeposed
	}
	return err
}

func applicationName(id string) string { return "berth " + id }

// Enrol notes that this dispatcher is running, and forgets those that have not been for so long.
func (s *Store) Enrol(ctx context.Context, self Dispatcher, memory time.Duration) error {
	_, err := s.leases.ExecContext(ctx, `WITH forgotten AS (DELETE FROM dispatchers WHERE id <> $1 AND seen_at < `+databaseNow+` - $3)
		INSERT INTO dispatchers (id, peer, seen_at) VALUES ($1, $2, `+databaseNow+`) ON CONFLICT (id) DO UPDATE SET peer = excluded.peer, seen_at = excluded.seen_at`,
		s.id, asJSON[Dispatcher]{self}, memory)
	return err
}

// Dispatchers returns those that were enrolled last, in order of id: as many as the user data of a node has room for.
func (s *Store) Dispatchers(ctx context.Context) (found []Dispatcher, err error) {
	rows, err := queryAll[struct {
		ID   string
		Peer fromJSON[Dispatcher]
	}](ctx, s.leases, `SELECT * FROM (SELECT id, peer FROM dispatchers ORDER BY seen_at DESC LIMIT 12) AS latest ORDER BY id`)
	for _, row := range rows {
		if row.Peer.value.ID = row.ID; !row.Peer.damaged {
			found = append(found, row.Peer.value)
		}
	}
	return found, err
}

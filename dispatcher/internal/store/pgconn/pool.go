package pgconn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lib/pq"

	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
)

const (
	// failureCacheTime is how long further tries get the last error, without trying to connect.
	// The requests that have queued for a connection then do not each wait for a timeout in turn.
	failureCacheTime = 200 * time.Millisecond

	// shrinkTime is how long readers have one connection after the server has had none to spare.
	shrinkTime = time.Minute

	// pooledIdleTime is how long a reader's connection stays open behind a pooler.
	// In session mode it holds a session, for which another connection may be waiting.
	pooledIdleTime = time.Second
)

// A pool is the [driver.Connector] of one [sql.DB].
type pool struct {
	server     *Server
	db         *sql.DB
	settings   []string
	size       int // zero if the owner of db decides
	ownsServer bool

	mu          sync.Mutex
	lastFailure error
	failedAt    time.Time
	regrow      *time.Timer // nil until the pool has been shrunk
}

func (*pool) Driver() driver.Driver { return pq.Driver{} }

// Close is called by [sql.DB.Close].
func (p *pool) Close() error {
	if p.ownsServer {
		p.server.Close()
	}
	return nil
}

func (p *pool) Connect(ctx context.Context) (driver.Conn, error) {
	if err := p.recentFailure(); err != nil {
		return nil, err
	}
	c, err := p.server.connect(ctx)
	if err != nil {
		return nil, p.connectFailed(ctx, err)
	}
	c.socket.established.Store(true)
	if c.pooled && p.size > 0 {
		p.db.SetConnMaxIdleTime(pooledIdleTime)
	}
	if err := c.applySettings(ctx, p.settings); err != nil {
		_ = c.Close() // the first error is the one that explains the failure
		return nil, err
	}
	p.server.faults.Recovered(p.server.options.Log, "connected to the database again")
	return c, nil
}

func (p *pool) recentFailure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.failedAt) < failureCacheTime {
		return p.lastFailure
	}
	return nil
}

func (p *pool) connectFailed(ctx context.Context, cause error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	err := p.server.report("this dispatcher cannot connect to the database", cause)
	if isOutOfConnections(cause) {
		// With the readers shrunk, the next try either finds room on the server or waits for an open connection.
		p.server.shrinkReaders()
		sleep.For(ctx, failureCacheTime)
		return &connectionError{cause: cause, retry: true}
	}

	if errors.Is(cause, errFirstQueryTimeout) {
		p.server.shrinkReaders()
	}

	// A caller's own short timeout is not cached, because the next caller may have longer.
	if ctx.Err() == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.lastFailure = err
		p.failedAt = time.Now()
	}
	return err
}

// shrinkReaders limits each pool of readers to one connection for a while, which leaves
// more of the server's connections for commits and for the lease.
func (s *Server) shrinkReaders() {
	s.mu.Lock()
	pools := slices.Clone(s.pools)
	s.mu.Unlock()
	for _, p := range pools {
		if p.size > 0 {
			p.shrink()
		}
	}
}

func (p *pool) shrink() {
	p.db.SetMaxOpenConns(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.regrow != nil {
		p.regrow.Stop()
	}
	p.regrow = time.AfterFunc(shrinkTime, p.restoreSize)
}

func (p *pool) restoreSize() {
	if p.size > 0 {
		p.db.SetMaxOpenConns(p.size)
		p.db.SetMaxIdleConns(p.size)
	}
}

// Package pgconn keeps pools of lib/pq connections working through what a managed
// PostgreSQL does to them. It knows nothing of berth's tables.
//
//   - A failover can leave the database's name pointing at a standby. A connection
//     to a read-only server is never used or kept (connect.go).
//   - lib/pq waits for the server even after a context has ended. Here the end of
//     a context closes the socket (conn.go).
//   - A failover can also leave open connections silent. A watchdog tells those
//     from long statements, closes them, and ends their sessions (watchdog.go).
//   - A pooler such as PgBouncer may run each transaction in a different session.
//     Behind one, a connection keeps nothing in its session (pooler.go).
package pgconn

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lib/pq"

	"github.com/berth-dispatch/berth/dispatcher/internal/faultlog"
)

// Options describe how to use a server.
type Options struct {
	// Name begins the application_name of each session.
	Name string
	// Log receives each failure to use the server. It may be nil.
	Log *slog.Logger
	// AllowReadOnly accepts a read-only server if no writable one can be reached.
	AllowReadOnly bool
}

// A Server is one PostgreSQL database, which may be reachable through several hosts.
type Server struct {
	options Options
	hosts   []pq.Config
	// sessionPrefix begins the names of this Server's sessions, and of no others.
	sessionPrefix string
	faults        faultlog.Log

	// firstHost is the index of the host to try first.
	firstHost atomic.Int64
	// generation rises when the open connections can no longer be trusted. One
	// from an earlier generation finishes what it is doing, and is not used again.
	generation  atomic.Int64
	lastSession atomic.Int64
	// allowsTransactions is set once a pooler has been seen to allow them.
	allowsTransactions atomic.Bool

	mu      sync.Mutex
	pools   []*pool
	sockets map[*socket]struct{}
	// abandoned names the sessions whose connections broke. The server may not know that.
	abandoned []string

	stopWatchdog context.CancelFunc
	watchdog     sync.WaitGroup
}

// NewServer connects to nothing yet. The Server must be closed.
func NewServer(postgresURL string, options Options) (*Server, error) {
	config, err := parseURL(postgresURL)
	if err != nil {
		return nil, err
	}
	// A query then takes one round trip instead of two. A pooler could send the two to different sessions.
	config.BinaryParameters = true
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))

	s := &Server{
		options:       options,
		hosts:         splitHosts(config, options.AllowReadOnly),
		sessionPrefix: options.Name + " [" + strings.ToLower(rand.Text()[:6]) + "-",
		sockets:       map[*socket]struct{}{},
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stopWatchdog = stop
	s.watchdog.Go(func() { everyTick(ctx, s.countQuietTicks) })
	s.watchdog.Go(func() { everyTick(ctx, s.checkQuietSockets) })
	return s, nil
}

// SessionPrefix returns what the application_name of each of this Server's sessions begins with.
func (s *Server) SessionPrefix() string { return s.sessionPrefix }

// newSessionName returns an application_name that no other session has or begins
// with. Unlike a process id, it still identifies the session behind a pooler.
func (s *Server) newSessionName() string {
	return fmt.Sprintf("%s%d]", s.sessionPrefix, s.lastSession.Add(1))
}

// Open returns a new pool. Each of the settings, such as "jit = off", applies to all its queries.
func (s *Server) Open(settings []string) *sql.DB { return s.open(&pool{settings: settings}) }

// OpenReaders is [Server.Open] for a pool of up to size connections, which uses
// only one while the server has none to spare.
func (s *Server) OpenReaders(settings []string, size int) *sql.DB {
	return s.open(&pool{settings: settings, size: size})
}

// OpenOnly is [Server.Open] for a Server's only pool. Closing the pool closes the Server.
func (s *Server) OpenOnly(settings []string) *sql.DB {
	return s.open(&pool{settings: settings, ownsServer: true})
}

func (s *Server) open(p *pool) *sql.DB {
	p.server = s
	p.db = sql.OpenDB(p)
	p.restoreSize()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.pools = append(s.pools, p)
	return p.db
}

// Close ends whatever is still waiting for the server. Close the pools first.
func (s *Server) Close() {
	s.stopWatchdog()
	s.watchdog.Wait()
	for _, socket := range s.openSockets() {
		socket.abort(sql.ErrConnDone)
	}
}

// FoundReadOnly says that a query has found the server to be read-only. No open
// connection is used again. It returns the error to report.
func (s *Server) FoundReadOnly() error { return s.discardConnections(errReadOnly) }

// discardConnections makes every pool connect afresh, because of a fault that is unlikely to affect only one connection.
func (s *Server) discardConnections(cause error) error {
	s.generation.Add(1)
	return s.report("the connections to the database have stopped working; reconnecting", cause)
}

// report logs a failure of the server or of the way to it, and marks the error as one.
func (s *Server) report(message string, cause error) error {
	s.faults.Failed(s.options.Log, message, cause)
	return &connectionError{cause: cause}
}

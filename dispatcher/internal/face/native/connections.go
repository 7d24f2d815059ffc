package native

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"

	"github.com/berth-dispatch/berth/lib/wire"
)

// docs/api.md states these limits.
const (
	mostClients  = 10_000
	mostRefusals = 1_000  // connections past that, which are kept until they can be told so
	mostOfNodes  = 20_000 // of their sockets, and again of their transfers
)

// Connections bounds those of one [http.Server]. Nodes have room of their own, which clients that stay cannot take.
type Connections struct {
	mostClients, mostRefusals, mostOfNodes int64

	open      atomic.Int64 // all but the agents' sockets, which the server lets go of
	sockets   atomic.Int64
	transfers atomic.Int64
}

// NewConnections leaves half of the files that the process may open to nodes and the database.
func NewConnections() *Connections {
	c := &Connections{mostClients: mostClients, mostRefusals: mostRefusals, mostOfNodes: mostOfNodes}
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		c.mostClients = int64(min(mostClients, files.Cur/2))
	}
	return c
}

// Open returns how many connections the server has yet to finish with.
func (c *Connections) Open() int64 { return c.open.Load() }

func (c *Connections) clients() int64 { return c.open.Load() - c.transfers.Load() }

type surplusKey struct{}

// Mark is the server's ConnContext. It notes a connection that came past the limit, so that earlier ones are served on.
func (c *Connections) Mark(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, surplusKey{}, c.clients() >= c.mostClients)
}

// Count is the server's ConnState.
func (c *Connections) Count(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if c.open.Add(1); c.clients() > c.mostClients+c.mostRefusals {
			_ = conn.Close() // the server then finds it closed
		}
	case http.StateHijacked, http.StateClosed:
		c.open.Add(-1)
	default:
	}
}

// Guard refuses the requests for which there is no room. Only a request tells whether its connection is a node's.
func (c *Connections) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		full, whose, most := req.Context().Value(surplusKey{}) == true, "clients", c.mostClients
		// An idle connection counts as a client's, so those of others stay only while there is room to spare.
		if crowded := full || c.clients() > c.mostClients/2; crowded && req.URL.Path != wire.Path && (isFromNode(req) || isProbe(req)) {
			w.Header().Set("Connection", "close")
		}
		if isFromNode(req) {
			count := &c.transfers
			if req.URL.Path == wire.Path {
				count = &c.sockets
			}
			full, whose, most = count.Add(1) > c.mostOfNodes, "nodes", c.mostOfNodes
			defer count.Add(-1)
		}
		if full && !isProbe(req) {
			w.Header().Set("Retry-After", "1")
			turnAway(w, req, problem(http.StatusServiceUnavailable, "the dispatcher has %d connections from %s, which is its limit; close some, or try again", most, whose))
			return
		}
		next.ServeHTTP(w, req)
	})
}

package nodes

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/internal/protocol/execconn"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// The errors of [Hub.OpenExec].
var (
	ErrNotConnected = errors.New("the agent is not connected")
	ErrAgentTooOld  = errors.New("the agent does not support exec")
)

// An execTicket is an order for an agent to connect, which it has not answered yet.
type execTicket struct {
	arrived chan *execconn.Conn

	// abandoned is closed when nobody waits for the connection any more.
	abandoned chan struct{}
}

// OpenExec has the agent that runs an attempt open a connection for an exec session. The
// agent runs nothing until it is sent a command, so it is safe to try again after an error.
// The connection does not depend on the Hub, and so survives a reload of the settings.
func (h *Hub) OpenExec(ctx context.Context, attempt wire.Attempt) (*execconn.Conn, error) {
	s := h.sessionWith(attempt)
	if s == nil {
		return nil, ErrNotConnected
	}
	if !s.capabilities.Has(capability.Exec) {
		return nil, ErrAgentTooOld
	}

	secret := rand.Text()
	ticket := execTicket{arrived: make(chan *execconn.Conn), abandoned: make(chan struct{})}
	h.execTickets.Store(secret, ticket)
	defer h.execTickets.Delete(secret)
	defer close(ticket.abandoned)

	// The write gets a context of its own, because cancelling one closes the agent's connection.
	// If it fails, the session ends.
	go func() {
		_ = socket.Write(context.WithoutCancel(ctx), s.conn, wire.Order{Attempt: attempt, Exec: secret})
	}()

	select {
	case conn := <-ticket.arrived:
		return conn, nil
	case <-s.ended:
		return nil, ErrNotConnected
	case <-ctx.Done():
		return nil, ErrNotConnected
	}
}

// sessionWith returns the newest session that has an attempt and has welcomed its agent, or nil.
func (h *Hub) sessionWith(attempt wire.Attempt) *session {
	h.mu.Lock()
	defer h.mu.Unlock()

	var newest *session
	for _, s := range h.sessions {
		isNewer := newest == nil || s.id > newest.id
		if isNewer && s.welcomed.Load() && s.hasAttempt(attempt) {
			newest = s
		}
	}
	return newest
}

// ServeExec serves [wire.ExecPath]. A ticket works once, and only the agent that was sent it knows it.
func (h *Hub) ServeExec(w http.ResponseWriter, r *http.Request) {
	found, ok := h.execTickets.LoadAndDelete(r.Header.Get(wire.TicketHeader))
	if !ok {
		http.Error(w, "no exec session is waiting for that ticket", http.StatusUnauthorized)
		return
	}
	conn, err := execconn.AcceptAgent(w, r)
	if err != nil {
		return
	}

	ticket := found.(execTicket)
	select {
	case ticket.arrived <- conn:
	case <-ticket.abandoned:
		conn.Close()
	}
}

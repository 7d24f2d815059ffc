// Package nodes is the dispatcher's end of the agents' connections. It turns
// their reports into events and the loop's orders into messages. Output and
// heartbeats stop here, and never reach the loop.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const (
	helloTimeout     = 10 * time.Second
	fastestHeartbeat = 50 * time.Millisecond
	slowestHeartbeat = 5 * time.Second
)

// A Hub is all the connections. It serves [wire.Path].
type Hub struct {
	loop     *loop.Loop
	store    *store.Store
	log      *slog.Logger
	settings wire.Welcome
	rules    wire.Files // of storage, for every job

	mu       sync.Mutex
	sessions map[int64]*session
	last     int64
	peers    atomic.Pointer[[]wire.Peer]
}

// NewHub returns a Hub with no connections.
func NewHub(c *config.Config, logins map[string]wire.Login, loop *loop.Loop, store *store.Store, log *slog.Logger) *Hub {
	heartbeat := min(max(time.Duration(c.Pool.LostTimeout)/4, fastestHeartbeat), slowestHeartbeat)
	return &Hub{loop: loop, store: store, log: log, sessions: map[int64]*session{},
		rules: wire.Files{Allow: c.Storage.Allow, Shared: c.Storage.Shared, Private: c.StateDir},
		settings: wire.Welcome{Heartbeat: container.Duration(heartbeat), Runtime: c.Runtime,
			Network: c.Containers.Network, MaxOutput: c.Containers.MaxOutput, StopGrace: c.Containers.StopGrace, Logins: logins}}
}

// Send queues an order, if its session is still open.
func (h *Hub) Send(order model.Order) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.sessions[order.Session]; s != nil {
		s.enqueue(order)
	}
}

// SetPeers tells every agent, and each that connects later, of all the dispatchers.
func (h *Hub) SetPeers(peers []wire.Peer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peers.Store(&peers)
	for _, s := range h.sessions {
		s.nudge()
	}
}

// HangUpAll ends every connection. The agents connect again, and report all that they have.
func (h *Hub) HangUpAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		s.hangUp()
	}
}

func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn, err := socket.Accept(w, r)
	if err != nil {
		return
	}
	defer conn.Close()
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	s := &session{Hub: h, conn: conn, hangUp: hangUp, ordered: make(chan struct{}, 1), attempts: map[wire.Attempt]bool{}}
	defer h.register(s)()

	answer, err := s.greet(ctx)
	if err != nil {
		_ = socket.Write(ctx, conn, wire.Order{Refusal: err.Error()}) // it tries again either way
		return
	}
	err = s.serve(ctx, answer)
	h.loop.Post(model.Disconnected{Node: s.node, Session: s.id, Heard: conn.Heard()})
	if !errors.Is(err, context.Canceled) {
		h.log.Info("an agent disconnected", "node", s.node.String(), "error", err)
	}
}

// register lets orders queue for s from before its hello is answered.
func (h *Hub) register(s *session) (unregister func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last++
	s.id, h.sessions[h.last] = h.last, s
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.sessions, s.id)
	}
}

func (s *session) greet(ctx context.Context) (model.Answer, error) {
	reading, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	hello, err := socket.Read[wire.Hello](reading, s.conn)
	if err != nil {
		return model.Answer{}, err
	}
	if hello.Version != wire.Version {
		return model.Answer{}, fmt.Errorf("the agent speaks protocol %d, and this dispatcher speaks %d", hello.Version, wire.Version)
	}
	// Whoever is admitted must be seen off, so the answer is awaited whatever becomes of the connection.
	return s.loop.Ask(context.WithoutCancel(ctx), model.Hello{Session: s.id, Hello: hello})
}

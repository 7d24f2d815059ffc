// Package socket carries the messages of package wire over a WebSocket. The agent
// calls [Dial] and the dispatcher calls [Accept]. Both then use [Read] and [Write].
//
// It is separate from package wire so that the dispatcher's pure core can use the
// message types without importing any I/O.
package socket

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// maxUntrustedMessageBytes limits messages until the handshake is complete, so
	// that an unauthenticated peer cannot use up much memory.
	maxUntrustedMessageBytes = 1 << 20

	// maxMessageBytes limits messages after [Conn.Trust]. It has room for the largest request.
	maxMessageBytes = 256 << 20

	// minPingTimeout keeps a very short heartbeat interval from dropping a healthy connection.
	minPingTimeout = 2 * time.Second
)

// A Conn is one end of a connection. Only one goroutine may call [Read] at a
// time. Everything else is safe for concurrent use.
type Conn struct {
	ws *websocket.Conn

	// lastHeardUnixNano is when the last message, or reply to a ping, arrived.
	lastHeardUnixNano atomic.Int64
}

// Dial connects an agent to a dispatcher.
func Dial(ctx context.Context, to wire.Peer) (*Conn, error) {
	conn, _, err := Route{Peer: to}.Dial(ctx)
	return conn, err
}

// Accept upgrades an agent's HTTP request to a connection. If it fails, it has
// already written the error response.
func Accept(w http.ResponseWriter, r *http.Request) (*Conn, error) {
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, err
	}
	return newConn(ws), nil
}

func newConn(ws *websocket.Conn) *Conn {
	ws.SetReadLimit(maxUntrustedMessageBytes)
	return &Conn{ws: ws}
}

// Trust raises the limit on the size of incoming messages. Call it once the handshake has succeeded.
func (c *Conn) Trust() {
	c.ws.SetReadLimit(maxMessageBytes)
}

// Message is the set of types that can be sent on a [Conn].
type Message interface {
	wire.Hello | wire.Report | wire.Order
}

// Read waits for the next message. Cancelling ctx closes the connection.
func Read[M Message](ctx context.Context, c *Conn) (M, error) {
	var message M
	if err := wsjson.Read(ctx, c.ws, &message); err != nil {
		return message, err
	}
	c.markHeard()
	return message, nil
}

// Write sends a message. Cancelling ctx closes the connection.
func Write[M Message](ctx context.Context, c *Conn, message M) error {
	return wsjson.Write(ctx, c.ws, message)
}

// KeepAlive pings the peer at the given interval, until the peer fails to answer
// or ctx is cancelled. It always returns an error. Another goroutine must be
// calling [Read], because replies to pings are only processed during a read.
func (c *Conn) KeepAlive(ctx context.Context, interval time.Duration) error {
	timeout := max(2*interval, minPingTimeout)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}

		pingCtx, cancel := context.WithTimeout(ctx, timeout)
		err := c.ws.Ping(pingCtx)
		cancel()
		if err != nil {
			return fmt.Errorf("no heartbeat: %w", err)
		}
		c.markHeard()
	}
}

// Heard returns when the peer last sent a message or answered a ping.
func (c *Conn) Heard() time.Time {
	return time.Unix(0, c.lastHeardUnixNano.Load())
}

func (c *Conn) markHeard() {
	c.lastHeardUnixNano.Store(time.Now().UnixNano())
}

// Close closes the connection immediately, without waiting for the peer to agree.
func (c *Conn) Close() {
	_ = c.ws.CloseNow()
}

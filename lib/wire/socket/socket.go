// Package socket carries the messages of package wire over a WebSocket.
package socket

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// Before a Welcome a peer is a stranger, and may send only a little. After
	// it, a message may be as large as the largest request.
	strangerLimit = 1 << 20
	messageLimit  = 256 << 20

	leastPatience = 2 * time.Second
)

// A Conn is one end of a connection. One goroutine may read while others write.
type Conn struct {
	ws    *websocket.Conn
	heard atomic.Int64
}

// Dial connects an agent to its dispatcher.
func Dial(ctx context.Context, to wire.Peer) (*Conn, error) {
	client, err := Client(to)
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	ws, _, err := websocket.Dial(ctx, strings.TrimSuffix(to.URL, "/")+wire.Path, &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial closes it
	return open(ws, err)
}

// Accept takes an agent's connection. If it fails, it has answered the request.
func Accept(w http.ResponseWriter, r *http.Request) (*Conn, error) {
	return open(websocket.Accept(w, r, nil))
}

func open(ws *websocket.Conn, err error) (*Conn, error) {
	if err != nil {
		return nil, err
	}
	ws.SetReadLimit(strangerLimit)
	return &Conn{ws: ws}, nil
}

// Trust lifts the limit on the size of messages, once the peer is known.
func (c *Conn) Trust() { c.ws.SetReadLimit(messageLimit) }

// A Message is what travels on a [Conn].
type Message interface {
	wire.Hello | wire.Report | wire.Order
}

// Read returns the next message. If ctx ends, so does the connection.
func Read[M Message](ctx context.Context, c *Conn) (M, error) {
	var m M
	err := wsjson.Read(ctx, c.ws, &m)
	if err == nil {
		c.heard.Store(time.Now().UnixNano())
	}
	return m, err
}

// Write sends a message. If ctx ends, so does the connection.
func Write[M Message](ctx context.Context, c *Conn, m M) error { return wsjson.Write(ctx, c.ws, m) }

// KeepAlive pings the peer until it fails to answer, or ctx ends. Another
// goroutine must be reading.
func (c *Conn) KeepAlive(ctx context.Context, interval time.Duration) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
		ping, cancel := context.WithTimeout(ctx, max(2*interval, leastPatience))
		err := c.ws.Ping(ping)
		cancel()
		if err != nil {
			return fmt.Errorf("no heartbeat: %w", err)
		}
		c.heard.Store(time.Now().UnixNano())
	}
}

// Heard returns when the peer last gave a sign of life.
func (c *Conn) Heard() time.Time { return time.Unix(0, c.heard.Load()) }

// Close ends the connection at once.
func (c *Conn) Close() { _ = c.ws.CloseNow() }

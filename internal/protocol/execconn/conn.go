// Package execconn carries the frames of an exec session on a WebSocket: between a
// client and a dispatcher, and between a dispatcher and an agent.
package execconn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
)

// docs/api.md states these.
const (
	// heartbeatInterval is well below the time after which proxies close an idle connection.
	heartbeatInterval = 5 * time.Second

	// serverTimeout is how long a dispatcher or an agent may be silent.
	serverTimeout = 20 * time.Second

	// clientTimeout is longer, because a client may be on a poor network.
	clientTimeout = time.Minute
)

// maxMessageBytes has room for a [frame.Start] with the longest command that fits in a URL.
const maxMessageBytes = 128 << 10

// A Conn is one end of a WebSocket that carries the frames of an exec session.
// Only one goroutine may read at a time. Everything else is safe for concurrent use.
//
// Each end sends heartbeat frames. The WebSocket's own pings would not do: they go
// unanswered while the peer is not reading, as when the output is piped into a pager.
type Conn struct {
	ws      *websocket.Conn
	timeout time.Duration

	// open is cancelled by Close.
	open       context.Context
	markClosed context.CancelFunc
}

// Dial opens a session's connection to a dispatcher. If the server
// refuses, Dial also returns its response, with the start of the body.
func Dial(ctx context.Context, client *http.Client, url string, header http.Header) (*Conn, *http.Response, error) {
	ws, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client, HTTPHeader: header})
	if err != nil {
		return nil, response, err
	}
	return newConn(ws, heartbeatInterval, serverTimeout), nil, nil
}

// AcceptAgent upgrades an agent's request. If it fails, it has already written the error response.
func AcceptAgent(w http.ResponseWriter, r *http.Request) (*Conn, error) {
	return accept(w, r, serverTimeout)
}

// AcceptClient is like [AcceptAgent], for a client's request.
func AcceptClient(w http.ResponseWriter, r *http.Request) (*Conn, error) {
	return accept(w, r, clientTimeout)
}

func accept(w http.ResponseWriter, r *http.Request, timeout time.Duration) (*Conn, error) {
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, err
	}
	return newConn(ws, heartbeatInterval, timeout), nil
}

func newConn(ws *websocket.Conn, heartbeat, timeout time.Duration) *Conn {
	ws.SetReadLimit(maxMessageBytes)
	c := &Conn{ws: ws, timeout: timeout}
	c.open, c.markClosed = context.WithCancel(context.Background())
	go c.sendHeartbeats(heartbeat)
	return c
}

func (c *Conn) sendHeartbeats(interval time.Duration) {
	for {
		select {
		case <-c.open.Done():
			return
		case <-time.After(interval):
		}
		if err := c.Write(frame.Frame{Kind: frame.Heartbeat}); err != nil {
			c.markClosed()
			return
		}
	}
}

// Read returns the next frame that is not a heartbeat. It fails if the peer is silent for too long.
func (c *Conn) Read() (frame.Frame, error) {
	for {
		ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
		_, message, err := c.ws.Read(ctx)
		timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded)
		cancel()

		switch {
		case err != nil && timedOut:
			return frame.Frame{}, fmt.Errorf("nothing arrived for %s", c.timeout)
		case err != nil:
			return frame.Frame{}, errors.New("it was closed")
		case len(message) > 0 && frame.Kind(message[0]) != frame.Heartbeat:
			return frame.Frame{Kind: frame.Kind(message[0]), Data: message[1:]}, nil
		}
	}
}

// Write sends a frame. It blocks for as long as the peer does not read, or until [Conn.Close].
func (c *Conn) Write(f frame.Frame) error {
	message := append([]byte{byte(f.Kind)}, f.Data...)
	return c.ws.Write(context.Background(), websocket.MessageBinary, message)
}

// Gone returns a context that ends when the connection is closed, or when a heartbeat cannot be
// sent. It shows that the peer has gone even while nothing is reading from the connection.
func (c *Conn) Gone() context.Context { return c.open }

// Close closes the connection immediately. The peer may lose the frames that it
// has not read yet, so whoever sends the last frame should wait for the peer to close.
func (c *Conn) Close() {
	c.markClosed()
	_ = c.ws.CloseNow()
}

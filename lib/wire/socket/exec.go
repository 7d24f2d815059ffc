package socket

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/berth-dispatch/berth/lib/wire/frame"
)

// docs/api.md states these.
const (
	// execHeartbeat is well below the time after which proxies close an idle connection.
	execHeartbeat = 5 * time.Second

	// execTimeout is how long a dispatcher or an agent may be silent.
	execTimeout = 20 * time.Second

	// execClientTimeout is longer, because a client may be on a poor network.
	execClientTimeout = time.Minute
)

// maxExecMessageBytes has room for a [frame.Start] with the longest command that fits in a URL.
const maxExecMessageBytes = 128 << 10

// An ExecConn is one end of a WebSocket that carries the frames of an exec session.
// Only one goroutine may read at a time. Everything else is safe for concurrent use.
//
// Each end sends heartbeat frames. The WebSocket's own pings would not do: they go
// unanswered while the peer is not reading, as when the output is piped into a pager.
type ExecConn struct {
	ws      *websocket.Conn
	timeout time.Duration

	// open is cancelled by Close.
	open       context.Context
	markClosed context.CancelFunc
}

// DialExec opens a session's connection to a dispatcher. If the server
// refuses, DialExec also returns its response, with the start of the body.
func DialExec(ctx context.Context, client *http.Client, url string, header http.Header) (*ExecConn, *http.Response, error) {
	ws, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client, HTTPHeader: header})
	if err != nil {
		return nil, response, err
	}
	return newExecConn(ws, execHeartbeat, execTimeout), nil, nil
}

// AcceptExecAgent upgrades an agent's request. If it fails, it has already written the error response.
func AcceptExecAgent(w http.ResponseWriter, r *http.Request) (*ExecConn, error) {
	return acceptExec(w, r, execTimeout)
}

// AcceptExecClient is like [AcceptExecAgent], for a client's request.
func AcceptExecClient(w http.ResponseWriter, r *http.Request) (*ExecConn, error) {
	return acceptExec(w, r, execClientTimeout)
}

func acceptExec(w http.ResponseWriter, r *http.Request, timeout time.Duration) (*ExecConn, error) {
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, err
	}
	return newExecConn(ws, execHeartbeat, timeout), nil
}

func newExecConn(ws *websocket.Conn, heartbeat, timeout time.Duration) *ExecConn {
	ws.SetReadLimit(maxExecMessageBytes)
	c := &ExecConn{ws: ws, timeout: timeout}
	c.open, c.markClosed = context.WithCancel(context.Background())
	go c.sendHeartbeats(heartbeat)
	return c
}

func (c *ExecConn) sendHeartbeats(interval time.Duration) {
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
func (c *ExecConn) Read() (frame.Frame, error) {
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

// Write sends a frame. It blocks for as long as the peer does not read, or until [ExecConn.Close].
func (c *ExecConn) Write(f frame.Frame) error {
	message := append([]byte{byte(f.Kind)}, f.Data...)
	return c.ws.Write(context.Background(), websocket.MessageBinary, message)
}

// Gone returns a context that ends when the connection is closed, or when a heartbeat cannot be
// sent. It shows that the peer has gone even while nothing is reading from the connection.
func (c *ExecConn) Gone() context.Context { return c.open }

// Close closes the connection immediately. The peer may lose the frames that it
// has not read yet, so whoever sends the last frame should wait for the peer to close.
func (c *ExecConn) Close() {
	c.markClosed()
	_ = c.ws.CloseNow()
}

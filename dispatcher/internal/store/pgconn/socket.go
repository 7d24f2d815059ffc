package pgconn

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// maxWrite is how much is written at once, so that a large statement on a slow link is seen to be moving.
const maxWrite = 256 << 10

// A socket is the network connection under one session. It tells the watchdog
// whether it is waiting, and can be aborted from any goroutine.
type socket struct {
	net.Conn
	server  *Server
	session string // its application_name

	waiting  atomic.Int32 // the reads and writes that are under way
	finished atomic.Int64 // the reads and writes that have ended
	// failure is the first thing that went wrong, or nil.
	failure atomic.Pointer[error]
	// established is set once the session is in a pool.
	established atomic.Bool

	// The watchdog writes these.

	quietTicks     atomic.Int32 // for how many of its ticks the socket has waited with no progress
	finishedAtTick atomic.Int64 // the value of finished at the last tick
	suspect        atomic.Bool  // the server has been asked once, and was not working on this session
}

func (s *socket) Read(p []byte) (int, error) {
	s.waiting.Add(1)
	n, err := s.Conn.Read(p)
	return n, s.endWait(err)
}

func (s *socket) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, maxWrite) {
		s.waiting.Add(1)
		n, err := s.Conn.Write(part)
		written += n
		if err := s.endWait(err); err != nil {
			return written, err
		}
	}
	return written, nil
}

// endWait records the end of a read or a write, and returns its error.
func (s *socket) endWait(err error) error {
	s.finished.Add(1)
	s.waiting.Add(-1)
	if err == nil {
		return nil
	}
	s.abort(err)
	if errors.Is(err, net.ErrClosed) {
		// Say why it was closed. The type makes the driver give up on the connection.
		return &net.OpError{Op: "using", Net: s.RemoteAddr().Network(), Addr: s.RemoteAddr(), Err: s.err()}
	}
	return err
}

// abort makes every read and write fail, including those that are waiting.
func (s *socket) abort(cause error) {
	isFirst := s.failure.CompareAndSwap(nil, &cause)
	if !isFirst {
		return
	}
	_ = s.Conn.Close() // it is of no more use either way
	s.server.forget(s, s.established.Load())
}

// Close is what the driver calls after it has told the server to end the session.
func (s *socket) Close() error {
	isFirst := s.failure.CompareAndSwap(nil, &net.ErrClosed)
	if !isFirst {
		return nil
	}
	s.server.forget(s, false)
	return s.Conn.Close()
}

// err returns why the socket has failed, or nil if it has not.
func (s *socket) err() error {
	if cause := s.failure.Load(); cause != nil {
		return *cause
	}
	return nil
}

// A dialer opens the socket of one session for the driver, which may dial twice to negotiate TLS.
type dialer struct {
	// ctx covers the whole login, and not only the dial.
	ctx     context.Context
	server  *Server
	session string

	socket       *socket
	stopWatching func() bool
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	d.close()
	s := &socket{Conn: conn, server: d.server, session: d.session}
	d.server.track(s)
	d.socket = s
	d.stopWatching = context.AfterFunc(d.ctx, func() { s.abort(context.Cause(d.ctx)) })
	return s, nil
}

func (d *dialer) DialTimeout(network, address string, _ time.Duration) (net.Conn, error) {
	return d.Dial(network, address)
}

func (d *dialer) close() {
	if d.socket != nil {
		d.stopWatching()
		_ = d.socket.Close() // the login has failed already
	}
}

func (s *Server) track(socket *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets[socket] = struct{}{}
}

// forget stops watching a socket. If it was abandoned, the watchdog will end its session.
func (s *Server) forget(socket *socket, abandoned bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sockets, socket)
	if abandoned && len(s.abandoned) < maxAbandoned {
		s.abandoned = append(s.abandoned, socket.session)
	}
}

func (s *Server) openSockets() []*socket {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.sockets))
}

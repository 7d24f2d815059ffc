package dispatcher

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"

	"github.com/berth-dispatch/berth/config"
)

// handshakeRecord is the first byte of every TLS connection, and of no HTTP request.
const handshakeRecord = 0x16

// A secureListener speaks TLS to all who begin with it, and plain HTTP to loopback alone.
// So one port serves nodes, and local clients that have no certificate to trust.
type secureListener struct {
	net.Listener
	config *tls.Config
}

// Accept does not wait for the peer's first byte; the connection's first read does.
func (l secureListener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	peeking := peekingConn{raw, bufio.NewReader(raw)}
	return lateConn{raw, sync.OnceValues(func() (net.Conn, error) { return l.choose(peeking) })}, nil
}

func (l secureListener) choose(conn peekingConn) (net.Conn, error) {
	first, err := conn.reader.Peek(1)
	peer, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	switch {
	case err != nil:
		return nil, err
	case first[0] == handshakeRecord:
		return tls.Server(conn, l.config), nil
	case config.IsLoopback(peer):
		return conn, nil
	}
	_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\nContent-Type: application/problem+json\r\nConnection: close\r\n\r\n" +
		`{"title":"Bad Request","status":400,"detail":"beyond loopback the dispatcher speaks only TLS; use https://"}` + "\n"))
	return nil, net.ErrClosed
}

type peekingConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekingConn) Read(data []byte) (int, error) { return c.reader.Read(data) }

// A lateConn learns at its first use which connection carries its data.
type lateConn struct {
	net.Conn
	carrier func() (net.Conn, error)
}

func (c lateConn) Read(data []byte) (int, error) {
	carrier, err := c.carrier()
	if err != nil {
		return 0, err
	}
	return carrier.Read(data)
}

func (c lateConn) Write(data []byte) (int, error) {
	carrier, err := c.carrier()
	if err != nil {
		return 0, err
	}
	return carrier.Write(data)
}

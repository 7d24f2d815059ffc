package main

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	psnet "github.com/shirou/gopsutil/v4/net"
)

// A network carries connections to dispatchers, and can be cut.
type network struct{ current atomic.Pointer[cut] }

// A cut loses all that its connections carry, and tells neither end. When it heals, they are closed.
type cut struct {
	covers    func(port int) bool // given the port that a connection was dialled from
	healed    chan struct{}
	silenced  atomic.Int64 // ends of connections
	abandoned atomic.Int64 // those of them that have hung up since
}

func (n *network) cut(covers func(port int) bool) *cut {
	c := &cut{covers: covers, healed: make(chan struct{})}
	n.current.Store(c)
	return c
}

func (n *network) heal() { close(n.current.Swap(nil).healed) }

func listenOnLoopback(t testing.TB) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func dialsFrom(pid, port int) bool {
	open, _ := psnet.ConnectionsPid("tcp4", int32(pid)) // one that has ended has none
	return slices.ContainsFunc(open, func(c psnet.ConnectionStat) bool { return int(c.Laddr.Port) == port })
}

// carry joins each connection to the address, until the listener is closed.
func (n *network) carry(ctx context.Context, listener net.Listener, address string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			far, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return
			}
			port, hangUp := near.RemoteAddr().(*net.TCPAddr).Port, func() { _, _ = near.Close(), far.Close() }
			var both sync.WaitGroup
			both.Go(func() { n.pass(near, far, port, hangUp) })
			both.Go(func() { n.pass(far, near, port, hangUp) })
			both.Wait()
		}()
	}
}

// pass carries one direction of a connection.
func (n *network) pass(from, to net.Conn, port int, hangUp func()) {
	defer hangUp()
	var spared *cut
	for buffer := make([]byte, 32<<10); ; {
		size, err := from.Read(buffer)
		if c := n.current.Load(); c != nil && c != spared {
			if spared = c; c.covers(port) {
				c.swallow(from)
				return
			}
		}
		if _, failure := to.Write(buffer[:size]); err != nil || failure != nil {
			return
		}
	}
}

func (c *cut) swallow(from net.Conn) {
	c.silenced.Add(1)
	go func() {
		_, _ = io.Copy(io.Discard, from) // any end will do
		c.abandoned.Add(1)
	}()
	<-c.healed
}

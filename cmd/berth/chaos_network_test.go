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

// A network is a TCP proxy in front of the dispatchers, which a test can partition.
type network struct {
	current atomic.Pointer[partition]
}

// A partition discards everything that the affected connections carry, without
// telling either end. When it heals, those connections are closed.
type partition struct {
	// affects is given the port that a connection was dialled from.
	affects func(port int) bool
	healed  chan struct{}
	// silenced counts the ends of connections whose data is being discarded, and
	// abandoned counts those of them that have hung up since.
	silenced  atomic.Int64
	abandoned atomic.Int64
}

func (n *network) partition(affects func(port int) bool) *partition {
	p := &partition{affects: affects, healed: make(chan struct{})}
	n.current.Store(p)
	return p
}

func (n *network) heal() {
	p := n.current.Swap(nil)
	close(p.healed)
}

// serve proxies each connection to the address, until the listener is closed.
func (n *network) serve(ctx context.Context, listener net.Listener, address string) {
	for {
		downstream, err := listener.Accept()
		if err != nil {
			return
		}
		go n.proxy(ctx, downstream, address)
	}
}

func (n *network) proxy(ctx context.Context, downstream net.Conn, address string) {
	defer downstream.Close()
	upstream, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}

	port := downstream.RemoteAddr().(*net.TCPAddr).Port
	forwardThenClose := func(from, to net.Conn) {
		n.forward(from, to, port)
		_ = downstream.Close()
		_ = upstream.Close()
	}
	var directions sync.WaitGroup
	directions.Go(func() { forwardThenClose(downstream, upstream) })
	directions.Go(func() { forwardThenClose(upstream, downstream) })
	directions.Wait()
}

// forward copies one direction of a connection, until it ends or a partition affects it.
func (n *network) forward(from, to net.Conn, port int) {
	// Each partition is asked about the connection only once, because that can be slow.
	var asked *partition
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := from.Read(buffer)
		if p := n.current.Load(); p != nil && p != asked {
			asked = p
			if p.affects(port) {
				p.discardUntilHealed(from)
				return
			}
		}

		_, writeErr := to.Write(buffer[:size])
		if readErr != nil || writeErr != nil {
			return
		}
	}
}

func (p *partition) discardUntilHealed(from net.Conn) {
	p.silenced.Add(1)
	go func() {
		_, _ = io.Copy(io.Discard, from) // An error also means that the other end has gone.
		p.abandoned.Add(1)
	}()
	<-p.healed
}

func listenOnLoopback(t testing.TB) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// dialsFrom reports whether a process has a connection with the given local port.
func dialsFrom(pid, port int) bool {
	connections, _ := psnet.ConnectionsPid("tcp4", int32(pid)) // A process that has exited has none.
	return slices.ContainsFunc(connections, func(c psnet.ConnectionStat) bool { return int(c.Laddr.Port) == port })
}

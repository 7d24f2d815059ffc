package realpart

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy forwards TCP connections on loopback, and does to them what a database's failover does.
type Proxy struct {
	listener net.Listener

	mu     sync.Mutex
	target string // empty while new connections are accepted and never answered
	links  []*link
	// trap, if set, is for the next connection whose client sends its text.
	trap *trap
}

// A link is one connection through a proxy.
type link struct {
	client, server net.Conn
	// A direction that is muted drops its data, and does not pass on that its sender has hung up.
	muteClient, muteServer atomic.Bool
}

type trap struct {
	texts   []string // what the client must still send, in order
	link    *link    // the connection that sent the first of them
	deliver bool
	sprung  chan struct{}
}

// StartProxy starts a proxy to an address. It is stopped when the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	p := &Proxy{listener: listener, target: target}

	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.connect(client)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.PointAt("")
	})
	return p
}

// Address returns the host and port to connect to.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// PointAt closes the open connections, and sends new ones to another address.
func (p *Proxy) PointAt(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
	for _, l := range p.links {
		l.close()
	}
	p.links = nil
}

// Silence drops all the data of the open connections, and tells neither end. New
// connections go to target. If that is empty, they are silent too.
func (p *Proxy) Silence(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
	for _, l := range p.links {
		l.muteClient.Store(true)
		l.muteServer.Store(true)
	}
}

// SilenceAt silences the next connection whose client sends each of the texts, in order. With
// deliver, the server still gets the last of them. The channel is closed when that has happened.
func (p *Proxy) SilenceAt(deliver bool, texts ...string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = &trap{texts: texts, deliver: deliver, sprung: make(chan struct{})}
	return p.trap.sprung
}

func (p *Proxy) connect(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &link{client: client}
	p.links = append(p.links, l)
	if p.target == "" {
		return
	}
	server, err := net.Dial("tcp", p.target) //nolint:noctx // On loopback it cannot hang.
	if err != nil {
		l.close()
		return
	}
	l.server = server
	go l.forward(client, server, &l.muteClient, func(data []byte) bool { return p.inspect(l, data) })
	go l.forward(server, client, &l.muteServer, func([]byte) bool { return true })
}

// inspect springs the trap if it is time to, and reports whether to pass on what the client has sent.
func (p *Proxy) inspect(l *link, data []byte) (deliver bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	trap := p.trap
	if trap == nil || (trap.link != nil && trap.link != l) || !bytes.Contains(data, []byte(trap.texts[0])) {
		return true
	}
	trap.link = l
	trap.texts = trap.texts[1:]
	if len(trap.texts) > 0 {
		return true
	}
	p.trap = nil
	l.muteClient.Store(true)
	l.muteServer.Store(true)
	close(trap.sprung)
	return trap.deliver
}

func (l *link) forward(from, to net.Conn, muted *atomic.Bool, shouldDeliver func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		size, err := from.Read(buffer)
		if !muted.Load() && shouldDeliver(buffer[:size]) {
			_, _ = to.Write(buffer[:size]) // If that end has gone, reading from it fails too.
		}
		if err != nil {
			if !muted.Load() {
				l.close()
			}
			return
		}
	}
}

func (l *link) close() {
	_ = l.client.Close()
	if l.server != nil {
		_ = l.server.Close()
	}
}

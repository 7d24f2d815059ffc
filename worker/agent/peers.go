package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// peers is the list of dispatchers that an agent knows. The agent can use any of
// them, because a follower forwards its connection to the leader.
//
// The connection's goroutines change the list, and file transfers read it.
type peers struct {
	// file is where the list is saved, so that a restarted agent can find
	// dispatchers that were added after the node was launched.
	file string

	// mu guards the fields below, and writes to the file.
	mu sync.Mutex

	// list is never empty. Its first element is the dispatcher in use.
	list    []wire.Peer
	clients map[wire.Peer]*http.Client

	// connectionCtx is cancelled, and replaced, each time that a connection ends.
	connectionCtx    context.Context
	cancelConnection context.CancelFunc
}

// newPeers starts with the dispatcher that launched the node. The others come from
// the file and from the join. A missing or damaged file is ignored.
func newPeers(join wire.Join, file string) *peers {
	var saved []wire.Peer
	if data, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(data, &saved)
	}

	p := &peers{
		file:    file,
		list:    []wire.Peer{join.Peer()},
		clients: map[wire.Peer]*http.Client{},
	}
	p.connectionCtx, p.cancelConnection = context.WithCancel(context.Background())
	p.list = appendMissing(p.list, saved)
	p.list = appendMissing(p.list, join.Peers)
	return p
}

func appendMissing(list, more []wire.Peer) []wire.Peer {
	for _, peer := range more {
		if !slices.Contains(list, peer) {
			list = append(list, peer)
		}
	}
	return list
}

// update replaces the list with one from the dispatcher, but keeps the dispatcher
// in use at the front. It does nothing if the new list is empty.
func (p *peers) update(latest []wire.Peer) {
	if len(latest) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()

	p.list = appendMissing(p.list[:1], latest)

	// If the list cannot be saved, a restarted agent still has the dispatchers in its join.
	data, _ := json.Marshal(p.list)
	_ = host.WriteFile(p.file, data)
}

// current returns the dispatcher in use, and reports whether there are others to try.
func (p *peers) current() (peer wire.Peer, hasAlternatives bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.list[0], len(p.list) > 1
}

// rotate moves on to the next dispatcher, if there is one, after a connection has ended.
func (p *peers) rotate() {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.list = append(p.list[1:], p.list[0])
	p.cancelConnection()
	p.connectionCtx, p.cancelConnection = context.WithCancel(context.Background())
}

// connectionContext returns a context that is cancelled by the next call to rotate.
func (p *peers) connectionContext() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connectionCtx
}

// client returns an HTTP client for the dispatcher in use, and that dispatcher's URL.
func (p *peers) client() (client *http.Client, baseURL string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	peer := p.list[0]
	if p.clients[peer] == nil {
		p.clients[peer], err = socket.Client(peer)
	}
	return p.clients[peer], peer.URL, err
}

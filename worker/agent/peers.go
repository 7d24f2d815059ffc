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

// peers is the dispatchers that an agent knows of. Any of them will do, since each passes it on to the leader.
type peers struct {
	file string // they are kept there for the next agent

	mu      sync.Mutex
	all     []wire.Peer // the first is the one in use
	clients map[wire.Peer]*http.Client
	inUse   context.Context // ends when that one is left
	leave   context.CancelFunc
}

func newPeers(join wire.Join, file string) *peers {
	var saved []wire.Peer
	if text, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(text, &saved) // else those of its launch must do
	}
	p := &peers{file: file, all: []wire.Peer{join.Peer()}, clients: map[wire.Peer]*http.Client{}}
	p.inUse, p.leave = context.WithCancel(context.Background())
	p.add(append(saved, join.Peers...))
	return p
}

func (p *peers) add(more []wire.Peer) {
	for _, peer := range more {
		if !slices.Contains(p.all, peer) {
			p.all = append(p.all, peer)
		}
	}
}

// meet replaces all but the one in use.
func (p *peers) meet(everyone []wire.Peer) {
	if len(everyone) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = p.all[:1]
	p.add(everyone)
	text, _ := json.Marshal(p.all)   // strings and flags always encode
	_ = host.WriteFile(p.file, text) // else the next agent has those of its launch
}

// current also returns how many there are.
func (p *peers) current() (wire.Peer, int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.all[0], len(p.all)
}

// next turns to another, if there is one.
func (p *peers) next() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = append(p.all[1:], p.all[0])
	p.leave()
	p.inUse, p.leave = context.WithCancel(context.Background())
}

// tenure returns a context that ends at the next turn.
func (p *peers) tenure() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inUse
}

// client returns the one in use, as plain requests reach it.
func (p *peers) client() (client *http.Client, url string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	peer := p.all[0]
	if p.clients[peer] == nil {
		p.clients[peer], err = socket.Client(peer)
	}
	return p.clients[peer], peer.URL, err
}

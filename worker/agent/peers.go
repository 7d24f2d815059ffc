package agent

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// maxPeers limits the list, which would otherwise grow for as long as no dispatcher accepts the agent.
const maxPeers = 64

// peers is the list of dispatchers that an agent knows. The agent can use any of
// them, because a follower forwards its connection to the leader.
//
// The connection's goroutines change the list, and file transfers read it.
type peers struct {
	// file is where the list is saved, so that a restarted agent can find
	// dispatchers that were added after the node was launched.
	file string

	// fileFromDriver, if set, is where the cloud driver names dispatchers. See [wire.PeersFileVariable].
	fileFromDriver string

	// fromJoin is never forgotten. It may have the cluster's stable name, which a
	// leader with other settings would leave out of its list.
	fromJoin []wire.Peer

	// lookUpHost resolves a name. Tests replace it.
	lookUpHost func(ctx context.Context, name string) (ips []string, err error)

	// mu guards the fields below, and writes to the file.
	mu sync.Mutex

	// list is never empty. Its first element is the dispatcher in use.
	list []wire.Peer
	// ip is the address at which that dispatcher answered, if its name has several.
	ip      string
	clients map[socket.Route]*http.Client

	// connectionCtx is cancelled, and replaced, each time that the agent leaves a dispatcher.
	connectionCtx    context.Context
	cancelConnection context.CancelFunc
}

// newPeers starts with the dispatchers in the file, and those in the join.
func newPeers(join wire.Join, file, fileFromDriver string) *peers {
	p := &peers{
		file:           file,
		fileFromDriver: fileFromDriver,
		fromJoin:       mergePeers([]wire.Peer{join.Peer()}, join.Peers),
		lookUpHost:     net.DefaultResolver.LookupHost,
		clients:        map[socket.Route]*http.Client{},
	}
	p.connectionCtx, p.cancelConnection = context.WithCancel(context.Background())
	p.list = mergePeers(readPeers(file), p.fromJoin)
	return p
}

// readPeers returns nothing if the file is missing or damaged.
func readPeers(file string) []wire.Peer {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil
	}
	var list []wire.Peer
	if err := json.Unmarshal(data, &list); err != nil {
		return nil
	}
	return list
}

// mergePeers returns a new list that has each peer of the others once, in order.
func mergePeers(lists ...[]wire.Peer) []wire.Peer {
	var merged []wire.Peer
	for _, peer := range slices.Concat(lists...) {
		if peer.URL != "" && len(merged) < maxPeers && !slices.Contains(merged, peer) {
			merged = append(merged, peer)
		}
	}
	return merged
}

// update replaces the list with one from the leader, but keeps the dispatcher
// in use at the front. It does nothing if the new list is empty.
func (p *peers) update(latest []wire.Peer) {
	if len(latest) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.save(mergePeers(p.list[:1], latest, p.fromJoin))
}

// learn adds dispatchers to the list. Unlike update it forgets none, because its
// source may be out of date, like a dispatcher that is cut off from the database.
func (p *peers) learn(others []wire.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()

	isNew := func(peer wire.Peer) bool { return !slices.Contains(p.list, peer) }
	if slices.ContainsFunc(others, isNew) {
		p.save(mergePeers(p.list[:1], others, p.fromJoin, p.list))
	}
}

// save replaces the list, in memory and on disk. The caller holds p.mu.
func (p *peers) save(list []wire.Peer) {
	p.list = list

	// If the list cannot be saved, a restarted agent still has the dispatchers in its join.
	data, _ := json.Marshal(list)
	_ = host.WriteFile(p.file, data)
}

// loadCandidates adds the dispatchers in the driver's file to the list, and returns those to dial, in order.
func (p *peers) loadCandidates() []wire.Peer {
	p.learn(readPeers(p.fileFromDriver))

	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.list)
}

// use records which dispatcher has answered, so that file transfers go there too.
func (p *peers) use(route socket.Route) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if route != p.route() {
		p.list = mergePeers([]wire.Peer{route.Peer}, p.list)
		p.ip = route.IP
		p.endConnection()
	}
}

// rotate moves on to the next dispatcher, if there is one, after a connection has ended.
func (p *peers) rotate() {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.list = append(p.list[1:], p.list[0])
	p.ip = ""
	p.endConnection()
}

// route returns how to reach the dispatcher in use. The caller holds p.mu.
func (p *peers) route() socket.Route {
	return socket.Route{Peer: p.list[0], IP: p.ip}
}

// endConnection tells the transfers under way that their dispatcher may be gone. The caller holds p.mu.
func (p *peers) endConnection() {
	p.cancelConnection()
	p.connectionCtx, p.cancelConnection = context.WithCancel(context.Background())

	// A load balancer's addresses keep changing, so clients must not pile up.
	for _, client := range p.clients {
		client.CloseIdleConnections()
	}
	clear(p.clients)
}

// connectionContext returns a context that is cancelled when the agent leaves the dispatcher in use.
func (p *peers) connectionContext() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connectionCtx
}

// client returns an HTTP client for the dispatcher in use, and that dispatcher's URL.
func (p *peers) client() (client *http.Client, baseURL string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	route := p.route()
	if p.clients[route] == nil {
		client, err := route.Client()
		if err != nil {
			return nil, "", err
		}
		p.clients[route] = client
	}
	return p.clients[route], route.Peer.URL, nil
}

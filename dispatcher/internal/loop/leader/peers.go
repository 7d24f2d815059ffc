package leader

// Nodes find a new leader by dialling every dispatcher that they know of. This file
// keeps the list of dispatchers up to date, and gets it to the nodes.

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// introductionHeader marks a request to [wire.Path] that comes from [State.Introduce], and not from an agent.
	introductionHeader = "Berth-Introduction"

	// introductionTimeout is long enough for the leader to read the list by itself, as it
	// does every renewInterval, and for a refused agent to dial it again.
	introductionTimeout = 3 * renewInterval

	// refreshTimeout limits how long a read of the list can delay a launch.
	refreshTimeout = time.Second
)

// A Directory says where a [State] finds the list of dispatchers.
type Directory struct {
	Store *store.Store

	// ClusterURL is how a node dials the setting cluster_url. It is zero if that is not set.
	ClusterURL wire.Peer

	// OnChange, if set, is called after the list has changed. The agents and the loop are told without it.
	OnChange func()
}

// UseDirectory must be called before the state is shared with other goroutines.
func (s *State) UseDirectory(directory Directory) { s.directory = directory }

// RefreshPeers reads the list of dispatchers from the database, and passes on any change.
// It ignores errors, because the list is read again every half second.
func (s *State) RefreshPeers(ctx context.Context) {
	db := s.directory.Store
	if db == nil || !db.Shared() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()

	read := s.readsBegun.Add(1)
	dispatchers, err := db.Dispatchers(ctx)
	if err != nil {
		return
	}
	changed := s.setDispatchers(dispatchers, read)
	if changed && s.directory.OnChange != nil {
		s.directory.OnChange()
	}
}

// setDispatchers ignores a list that was overtaken by one that was read later.
func (s *State) setDispatchers(dispatchers []store.Dispatcher, read int64) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if read < s.latestRead {
		return false
	}
	s.latestRead = read
	if slices.Equal(dispatchers, s.dispatchers) {
		return false
	}
	s.dispatchers = dispatchers
	s.announcePeers()
	return true
}

// KeepPeersFresh reads the list of dispatchers at intervals, until ctx ends. Followers
// need the list too, since they may be the only dispatchers that a node can reach.
func (s *State) KeepPeersFresh(ctx context.Context) {
	for ctx.Err() == nil {
		s.RefreshPeers(ctx)
		sleep.For(ctx, renewInterval)
	}
}

// announcePeers gives the list of dispatchers to the connected agents, and to the
// core for the nodes that it will launch. The caller holds s.mu.
func (s *State) announcePeers() {
	peers := s.peers()
	if s.term == nil || len(peers) == 0 {
		return
	}
	s.term.Agents.SetPeers(peers)
	s.term.Loop.Post(model.PeersChanged(peers))
}

// Dispatchers returns all that have used the database recently, including this one. On SQLite it is empty.
func (s *State) Dispatchers() []store.Dispatcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dispatchers
}

// Peers returns how a node reaches cluster_url, and each of [State.Dispatchers].
func (s *State) Peers() []wire.Peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peers()
}

// peers puts the most useful first, because a node's user data may have no room for the last.
func (s *State) peers() []wire.Peer {
	var peers []wire.Peer
	if s.directory.ClusterURL.URL != "" {
		peers = append(peers, s.directory.ClusterURL)
	}
	for _, d := range s.dispatchers {
		if !slices.Contains(peers, d.Peer) {
			peers = append(peers, d.Peer)
		}
	}
	return peers
}

// SetPeersHeader names the dispatchers in the response to an agent, which thus
// learns of them even if its connection gets no further.
func (s *State) SetPeersHeader(w http.ResponseWriter, req *http.Request) {
	if isForwarded(req) {
		return // The follower has set it.
	}
	// The agent has not yet proved who it is, so it must not be shown a login.
	hasLogin := func(peer wire.Peer) bool {
		address, err := url.Parse(peer.URL)
		return err != nil || address.User != nil
	}
	peers := slices.DeleteFunc(s.Peers(), hasLogin)
	if len(peers) > 0 {
		encoded, _ := json.Marshal(peers) // strings and booleans always encode
		w.Header().Set(wire.PeersHeader, string(encoded))
	}
}

// Introduce returns once the leader has told its nodes of this follower. A follower that
// began to serve sooner would look ready for a failover that no node could follow.
func (s *State) Introduce(ctx context.Context) {
	s.RefreshPeers(ctx)
	remote := s.watch().remote
	if remote == nil {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, introductionTimeout)
	defer cancel()
	acknowledged := remote.introduce(ctx)
	if !acknowledged {
		<-ctx.Done() // The leader is older or out of reach, so give it time to notice by itself.
	}
}

func (r *remoteLeader) introduce(ctx context.Context) (acknowledged bool) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url.JoinPath(wire.Path).String(), nil)
	if err != nil {
		return false
	}
	req.Header.Set(secretHeader, r.leaseSecret)
	req.Header.Set(introductionHeader, "true")

	response, err := (&http.Client{Transport: r.transport, CheckRedirect: refuseRedirect}).Do(req)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusNoContent
}

// refuseRedirect keeps the lease's secret from being sent to another server.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// IsIntroduction reports whether a request comes from [State.Introduce], on a follower of this leader.
func (s *State) IsIntroduction(req *http.Request) bool {
	return req.Header.Get(introductionHeader) != "" && s.isLeaseSecret(req.Header.Get(secretHeader))
}

// ServeIntroduction answers once the connected agents have been sent the latest list of dispatchers.
func (s *State) ServeIntroduction(w http.ResponseWriter, req *http.Request) {
	s.RefreshPeers(req.Context())
	if term := s.Term(); term != nil {
		term.Agents.AwaitPeersSent(req.Context())
	}
	w.WriteHeader(http.StatusNoContent)
}

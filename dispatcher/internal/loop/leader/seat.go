// Package leader settles which of the dispatchers that share a database runs
// the loop, and takes to that one the requests that need it.
package leader

import (
	"context"
	"crypto/subtle"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/nodes"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A Term is what only the leader has.
type Term struct {
	Loop    *loop.Loop
	Agents  *nodes.Hub
	Warners []Warner
}

// A Warner knows of faults that belong in the status.
type Warner interface{ Warnings() []api.Warning }

// A Seat is what one dispatcher knows of who leads. Its zero value knows of nobody.
type Seat struct {
	mu        sync.Mutex
	term      *Term   // nil unless this one does
	other     *remote // nil unless another does
	secret    string  // of this one's lease
	unsure    bool    // that lease may have run out
	reloading bool
	everyone  []store.Dispatcher
	changed   chan struct{} // closed at the next change
}

func (s *Seat) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f(); s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Take says that this dispatcher runs the loop.
func (s *Seat) Take(term *Term) {
	s.change(func() {
		s.term, s.reloading = term, false
		s.introduce()
	})
}

// Leave says that the loop has stopped, and whether another with new settings is about to follow.
func (s *Seat) Leave(reloading bool) { s.change(func() { s.term, s.reloading = nil, reloading }) }

// introduce tells the nodes, and those that are yet to be launched, of every dispatcher. The caller holds s.mu.
func (s *Seat) introduce() {
	if peers := peersOf(s.everyone); len(peers) > 0 {
		s.term.Agents.SetPeers(peers)
		s.term.Loop.Post(model.PeersChanged(peers))
	}
}

// Term returns nil unless this dispatcher runs the loop.
func (s *Seat) Term() *Term {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term
}

// Leading reports whether this dispatcher runs the loop, and has its database and its lease.
func (s *Seat) Leading() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.unsure && (s.reloading || s.term != nil && s.term.Loop.Available())
}

// Led reports whether this dispatcher leads, or knows who does.
func (s *Seat) Led() bool {
	_, other, _ := s.look()
	return other != nil && !s.isCutOff() || s.Leading()
}

// vouches reports whether a secret is that with which other dispatchers pass requests to this one.
func (s *Seat) vouches(secret string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.secret != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(s.secret)) == 1
}

// Dispatchers returns all that have used the database of late, this one too. There are none on SQLite.
func (s *Seat) Dispatchers() []store.Dispatcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.everyone
}

// Peers returns how nodes reach each of [Seat.Dispatchers].
func (s *Seat) Peers() []wire.Peer { return peersOf(s.Dispatchers()) }

func peersOf(dispatchers []store.Dispatcher) (peers []wire.Peer) {
	for _, d := range dispatchers {
		peers = append(peers, d.Peer)
	}
	return peers
}

func (s *Seat) look() (*Term, *remote, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	if s.unsure {
		return nil, s.other, s.changed
	}
	return s.term, s.other, s.changed
}

// Next returns the term that follows one whose loop has stopped, as after a reload, or nil if there is none soon.
func (s *Seat) Next(ctx context.Context, stopped *Term) *Term {
	for patience := time.After(handoverPatience); ; {
		term, other, changed := s.look()
		if other != nil || term != nil && term != stopped {
			return term
		}
		select {
		case <-changed:
		case <-patience:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

package nodes

import (
	"context"
	"time"
)

const (
	// peersSentPollInterval is how often [Hub.AwaitPeersSent] looks at the sessions.
	peersSentPollInterval = 2 * time.Millisecond

	// redialTime is longer than a refused agent waits before it dials again.
	redialTime = 2 * time.Second
)

// AwaitPeersSent returns when every agent that is connected, or is trying to connect, has been sent
// the list from the last call to [Hub.SetPeers], or when ctx ends.
func (h *Hub) AwaitPeersSent(ctx context.Context) {
	for !h.allHavePeers() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(peersSentPollInterval):
		}
	}
}

func (h *Hub) allHavePeers() bool {
	h.mu.Lock()
	defer h.mu.Unlock()

	// A refused agent gets the list only when it dials again, and has no session until then.
	if time.Since(h.lastRefusal) < redialTime {
		return false
	}
	latest := h.peers.Load()
	for _, s := range h.sessions {
		if s.sentPeers.Load() != latest {
			return false
		}
	}
	return true
}

func (h *Hub) noteRefusal() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastRefusal = time.Now()
}

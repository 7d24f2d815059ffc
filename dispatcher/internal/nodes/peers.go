package nodes

import (
	"context"
	"time"
)

// peersSentPollInterval is how often [Hub.AwaitPeersSent] looks at the sessions.
const peersSentPollInterval = 2 * time.Millisecond

// AwaitPeersSent returns when every accepted agent has been sent the list from
// the last call to [Hub.SetPeers], or when ctx ends.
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
	latest := h.peers.Load()
	for _, s := range h.sessions {
		// A session that has been sent no list yet is still in its handshake, and gets the latest after it.
		sent := s.sentPeers.Load()
		if sent != nil && sent != latest {
			return false
		}
	}
	return true
}

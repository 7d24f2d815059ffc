package execconn

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
)

func TestAnIdleConnSendsHeartbeatsAndGivesUpOnASilentPeer(t *testing.T) {
	readErrors := make(chan error, 1)
	heard := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ws, err := websocket.Accept(w, r, nil)
		if err == nil {
			conn := newConn(ws, time.Millisecond, 10*time.Millisecond)
			defer conn.Close()
			<-heard
			_, err = conn.Read()
		}
		readErrors <- err
	}))
	defer server.Close()

	peer, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // websocket.Dial closes the body.
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = peer.CloseNow() }()

	heartbeat := []byte{byte(frame.Heartbeat)}
	for range 3 {
		if _, message, err := peer.Read(t.Context()); string(message) != string(heartbeat) {
			t.Errorf("got %q (%v), want a heartbeat", message, err)
		}
	}
	if err := peer.Write(t.Context(), websocket.MessageBinary, heartbeat); err != nil {
		t.Error(err)
	}
	close(heard)
	if err := <-readErrors; err == nil || !strings.Contains(err.Error(), "nothing arrived for 10ms") {
		t.Errorf("Read failed with %v, want it to skip the heartbeat and time out", err)
	}
}

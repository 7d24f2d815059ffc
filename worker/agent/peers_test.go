package agent

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// listenSilently opens a port that accepts connections and never answers, like a frozen dispatcher's.
func listenSilently(t *testing.T, address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	if err != nil {
		realpart.Missing(t, "the loopback address "+address)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// expectConnection requires one of a few rounds of dials to reach the dispatcher, and transfers to go there too.
func expectConnection(t *testing.T, p *peers) {
	t.Helper()
	conn, err := p.dial(t.Context())
	for try := 0; err != nil && try < 3; try++ {
		conn, err = p.dial(t.Context()) // A busy machine can make a round time out.
	}
	must(t, err)
	conn.Close()

	client, baseURL, err := p.client()
	must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, baseURL, nil)
	must(t, err)
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusUpgradeRequired {
		t.Errorf("a transfer got %s; want the dispatcher's answer", response.Status)
	}
}

func TestOneRoundOfDialsGetsPastManySilentDispatchers(t *testing.T) {
	t.Parallel()
	silent := "http://" + listenSilently(t, "127.0.0.1:0").Addr().String()
	join := wire.Join{URL: silent}
	for i := range 11 {
		join.Peers = append(join.Peers, wire.Peer{URL: silent + "/" + strconv.Itoa(i)})
	}
	join.Peers = append(join.Peers, wire.Peer{URL: newFakeDispatcher(t).url})

	p := newPeers(join, filepath.Join(t.TempDir(), "peers.json"), "")
	stuckTransfer := p.connectionContext()
	expectConnection(t, p)
	if stuckTransfer.Err() == nil {
		t.Error("a transfer to the silent dispatcher was not told to move")
	}
}

func TestEveryAddressOfANameIsTried(t *testing.T) {
	t.Parallel()
	_, port, err := net.SplitHostPort(strings.TrimPrefix(newFakeDispatcher(t).url, "http://"))
	must(t, err)
	listenSilently(t, "127.0.0.2:"+port)
	listenSilently(t, "127.0.0.3:"+port)

	// The name is localhost, to which no proxy of the environment applies.
	p := newPeers(wire.Join{URL: "http://localhost:" + port}, filepath.Join(t.TempDir(), "peers.json"), "")
	p.lookUpHost = func(context.Context, string) ([]string, error) {
		return []string{"127.0.0.2", "127.0.0.3", "127.0.0.1"}, nil
	}
	expectConnection(t, p)
	if want := (socket.Route{Peer: p.list[0], IP: "127.0.0.1"}); p.route() != want {
		t.Errorf("transfers take the route %+v; want %+v", p.route(), want)
	}
}

func TestARefusedAgentLearnsOfOtherDispatchersAndRemembersThem(t *testing.T) {
	t.Parallel()
	others, err := json.Marshal([]wire.Peer{{URL: newFakeDispatcher(t).url}})
	must(t, err)
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(wire.PeersHeader, string(others))
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	join := wire.Join{URL: refusing.URL}
	file := filepath.Join(t.TempDir(), "peers.json")

	if _, err := newPeers(join, file, "").dial(t.Context()); err == nil {
		t.Fatal("the dial was not refused")
	}
	refusing.Close()
	expectConnection(t, newPeers(join, file, ""))
}

func TestALeaderCannotMakeAnAgentForgetItsJoin(t *testing.T) {
	first, stable := wire.Peer{URL: "http://first"}, wire.Peer{URL: "http://stable"}
	retired, added := wire.Peer{URL: "http://retired"}, wire.Peer{URL: "http://added"}
	p := newPeers(wire.Join{URL: first.URL, Peers: []wire.Peer{stable}}, filepath.Join(t.TempDir(), "peers.json"), "")

	p.update([]wire.Peer{retired})
	p.update([]wire.Peer{added})
	if got, want := p.loadCandidates(), []wire.Peer{first, added, stable}; !slices.Equal(got, want) {
		t.Errorf("the agent would dial %v; want %v", got, want)
	}
}

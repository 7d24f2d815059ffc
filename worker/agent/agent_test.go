package agent

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fakeDispatcher lets a test play the dispatcher's side of the protocol, one message at a time.
type fakeDispatcher struct {
	t        *testing.T
	url      string
	agentDir string

	// incoming receives each connection that the agent opens. conn is the one that was accepted last.
	incoming chan *socket.Conn
	conn     *socket.Conn
}

func newFakeDispatcher(t *testing.T) *fakeDispatcher {
	d := &fakeDispatcher{t: t, agentDir: t.TempDir(), incoming: make(chan *socket.Conn, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := socket.Accept(w, r); err == nil {
			d.incoming <- conn
		}
	}))
	t.Cleanup(server.Close)
	d.url = server.URL
	return d
}

// startAgent runs a real agent until stop is called. Each agent uses the same state folder.
func (d *fakeDispatcher) startAgent() (stop func()) {
	options := Options{
		InstanceID:    "i",
		StateDir:      d.agentDir,
		Join:          wire.Join{URL: d.url},
		OrphanTimeout: time.Hour,
		Log:           slog.New(slog.DiscardHandler),
	}

	ctx, cancel := context.WithCancel(d.t.Context())
	stopped := make(chan error)
	go func() { stopped <- Run(ctx, options) }()

	return func() {
		cancel()
		must(d.t, <-stopped)
	}
}

// accept welcomes the agent's next connection, and returns its hello.
func (d *fakeDispatcher) accept(term int64) wire.Hello {
	d.conn = <-d.incoming
	hello, err := socket.Read[wire.Hello](d.t.Context(), d.conn)
	must(d.t, err)

	d.send(wire.Order{Welcome: &wire.Welcome{
		Node:      1,
		Term:      term,
		Heartbeat: container.Duration(time.Minute),
		Runtime:   wire.Process,
		MaxOutput: container.KiB,
	}})
	return hello
}

func (d *fakeDispatcher) send(order wire.Order) {
	must(d.t, socket.Write(d.t.Context(), d.conn, order))
}

// waitForResults acknowledges output as it arrives, until count attempts have reported a result.
func (d *fakeDispatcher) waitForResults(count int) (endings map[wire.Attempt]wire.Ending, output string) {
	endings = map[wire.Attempt]wire.Ending{}
	for len(endings) < count {
		report, err := socket.Read[wire.Report](d.t.Context(), d.conn)
		must(d.t, err)

		if report.Output != nil {
			output += string(report.Output.Data)
			d.send(wire.Order{Attempt: report.Attempt, Stored: report.Output.End()})
		}
		if report.Result != nil {
			endings[report.Attempt] = report.Result.Ending
		}
	}
	return endings, output
}

func TestRestartedAgentReportsEveryAttemptAndStartsNoneTwice(t *testing.T) {
	d := newFakeDispatcher(t)
	finished := wire.Attempt{Container: 1, Number: 1}
	interrupted := wire.Attempt{Container: 2, Number: 1}
	startLog := filepath.Join(t.TempDir(), "starts")
	job := &wire.Job{Command: []string{"sh", "-c", `echo started >> "$0"; echo hello`, startLog}}

	// The first agent finishes one attempt, and is never told to forget it.
	stopFirst := d.startAgent()
	firstHello := d.accept(1)
	d.send(wire.Order{Attempt: finished, Start: job})
	d.waitForResults(1)
	stopFirst()

	// The other attempt is recorded but has no result, as it would be after a power failure.
	must(t, stateDir(d.agentDir).attemptDir(interrupted).create())
	cacheDir := stateDir(d.agentDir).cacheDir()
	must(t, os.Mkdir(cacheDir, 0o700))
	must(t, os.WriteFile(filepath.Join(cacheDir, "1"), []byte("half of an input"), 0o600))

	stopSecond := d.startAgent()
	defer stopSecond()
	hello := d.accept(2)
	if left, _ := os.ReadDir(cacheDir); len(left) > 0 {
		t.Errorf("the cache still has %v", left)
	}
	if hello.Key != firstHello.Key {
		t.Errorf("the key changed from %q to %q", firstHello.Key, hello.Key)
	}
	if len(hello.Attempts) != 2 || !slices.Contains(hello.Attempts, interrupted) {
		t.Errorf("the hello lists %v, want both attempts", hello.Attempts)
	}

	d.send(wire.Order{Attempt: finished, Start: job})
	d.send(wire.Order{Attempt: interrupted, Start: job})
	endings, output := d.waitForResults(2)
	if endings[finished] != wire.Exited || endings[interrupted] != wire.Interrupted || output != "hello\n" {
		t.Errorf("got endings %v and output %q", endings, output)
	}

	d.send(wire.Order{Attempt: finished, Forget: true})
	d.send(wire.Order{Attempt: interrupted, Forget: true})
	if starts, err := os.ReadFile(startLog); string(starts) != "started\n" {
		t.Errorf("the start log is %q (%v), want one start", starts, err)
	}
}

// The agent holds a result, which it would report again to any dispatcher that it accepted.
func TestAgentRefusesAnOlderTerm(t *testing.T) {
	d := newFakeDispatcher(t)
	stop := d.startAgent()
	defer stop()

	d.accept(5)
	d.send(wire.Order{Attempt: wire.Attempt{Container: 1, Number: 1}, Start: &wire.Job{Command: []string{"true"}}})
	d.waitForResults(1)
	d.conn.Close()

	d.accept(4)
	report, err := socket.Read[wire.Report](t.Context(), d.conn)
	if err == nil || errors.Is(err, context.Canceled) {
		t.Errorf("got report %+v (%v), want the agent to hang up", report, err)
	}
}

func TestGPUsAreNeverAllocatedTwice(t *testing.T) {
	a := &agent{gpuInUse: []bool{false, true, false, false}}

	first := a.allocateGPUs(2)
	second := a.allocateGPUs(2)

	if !slices.Equal(first, []int{0, 2}) || !slices.Equal(second, []int{3}) {
		t.Errorf("got %v and then %v, want [0 2] and then [3]", first, second)
	}
}

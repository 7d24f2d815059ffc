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

// A peer plays the dispatcher's side of the protocol, message by message.
type peer struct {
	*testing.T
	url, dir string
	dialled  chan *socket.Conn
	conn     *socket.Conn
}

func newPeer(t *testing.T) *peer {
	p := &peer{T: t, dir: t.TempDir(), dialled: make(chan *socket.Conn, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := socket.Accept(w, r); err == nil {
			p.dialled <- conn
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *peer) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *peer) startAgent() (stop func()) {
	ctx, cancel := context.WithCancel(p.Context())
	stopped := make(chan error)
	go func() {
		stopped <- Run(ctx, Options{InstanceID: "i", StateDir: p.dir, Join: wire.Join{URL: p.url}, OrphanTimeout: time.Hour, Log: slog.New(slog.DiscardHandler)})
	}()
	return func() { cancel(); p.must(<-stopped) }
}

// welcome takes the agent's next connection.
func (p *peer) welcome(term int64) wire.Hello {
	p.conn = <-p.dialled
	hello, err := socket.Read[wire.Hello](p.Context(), p.conn)
	p.must(err)
	p.order(wire.Order{Welcome: &wire.Welcome{Node: 1, Term: term, Heartbeat: container.Duration(time.Minute), Runtime: wire.Process, MaxOutput: container.KiB}})
	return hello
}

func (p *peer) order(o wire.Order) { p.must(socket.Write(p.Context(), p.conn, o)) }

// results stores output as it comes, and returns once it has so many results.
func (p *peer) results(n int) (endings map[wire.Attempt]wire.Ending, output string) {
	for endings = map[wire.Attempt]wire.Ending{}; len(endings) < n; {
		report, err := socket.Read[wire.Report](p.Context(), p.conn)
		p.must(err)
		if report.Output != nil {
			output += string(report.Output.Data)
			p.order(wire.Order{Attempt: report.Attempt, Stored: report.Output.End()})
		}
		if report.Result != nil {
			endings[report.Attempt] = report.Result.Ending
		}
	}
	return endings, output
}

func TestARestartedAgentReportsAllThatItHasAndStartsNothingTwice(t *testing.T) {
	p, starts := newPeer(t), filepath.Join(t.TempDir(), "starts")
	done, cutShort := wire.Attempt{Container: 1, Number: 1}, wire.Attempt{Container: 2, Number: 1}
	job := &wire.Job{Command: []string{"sh", "-c", `echo started >> "$0"; echo said`, starts}}
	stop := p.startAgent()
	first := p.welcome(1)
	p.order(wire.Order{Attempt: done, Start: job})
	p.results(1) // and it is not told to forget
	stop()
	p.must(stateDir(p.dir).attempt(cutShort).record()) // as a power cut would leave it

	defer p.startAgent()()
	if hello := p.welcome(2); hello.Key != first.Key || len(hello.Attempts) != 2 || !slices.Contains(hello.Attempts, cutShort) {
		t.Errorf("it said %+v, and before %+v", hello, first)
	}
	p.order(wire.Order{Attempt: done, Start: job})
	p.order(wire.Order{Attempt: cutShort, Start: job})
	if endings, output := p.results(2); endings[done] != wire.Exited || endings[cutShort] != wire.Interrupted || output != "said\n" {
		t.Errorf("it reported %v and %q", endings, output)
	}
	p.order(wire.Order{Attempt: done, Forget: true})
	p.order(wire.Order{Attempt: cutShort, Forget: true})
	if text, err := os.ReadFile(starts); string(text) != "started\n" {
		t.Errorf("the starts are %q (%v)", text, err)
	}
}

func TestAnAgentRefusesAnOlderTerm(t *testing.T) {
	p := newPeer(t)
	defer p.startAgent()()
	job := wire.Order{Attempt: wire.Attempt{Container: 1, Number: 1}, Start: &wire.Job{Command: []string{"true"}}}
	p.welcome(5)
	p.order(job)
	p.results(1)
	p.conn.Close()

	p.welcome(4)
	if report, err := socket.Read[wire.Report](t.Context(), p.conn); err == nil || errors.Is(err, context.Canceled) {
		t.Errorf("it went on to report %+v (%v)", report, err)
	}
}

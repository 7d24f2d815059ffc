package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

var newProtocolFixture = flag.String("record-protocol", "", "write the messages of today's agent to this new file")

// A line of a transcript has one of these. The messages are as they were on the wire, but for the words of [tap.words].
type line struct {
	Submit     *container.Request `json:"submit,omitzero"`
	Cancel     container.GroupID  `json:"cancel,omitzero"`
	Agent      json.RawMessage    `json:"agent,omitzero"`
	Dispatcher json.RawMessage    `json:"dispatcher,omitzero"`
}

// A tap stands between a dispatcher and the agent of its one node.
type tap struct {
	*server
	front   *httptest.Server
	callers chan *websocket.Conn
	hello   wire.Hello // of the real agent

	mu    sync.Mutex
	lines []string
}

func startTap(t *testing.T, database string) *tap {
	p := &tap{callers: make(chan *websocket.Conn, 1)}
	p.front = httptest.NewServer(p)
	t.Cleanup(p.front.Close)
	p.server = startServer(t, fmt.Sprintf(`database: %q
advertise_url: %s
runtime: process
instance_types: [{name: small, cpus: 2, memory: 4GiB, disk: 10GiB}]
pool: {max_nodes: 1, lost_timeout: 2m}
defaults: {cpus: 1, memory: 512MiB}
containers: {network: none, max_output: 1MiB, stop_grace: 1s}
registries: {registry.example: {username: ann, password: example}}
storage: {allow: [FOLDER/data]}`, database, p.front.URL))
	putFiles(t, p.path("data"), map[string]string{"input": "staged\n"})
	return p
}

// ServeHTTP holds a node's request for a file until the node has told of that phase.
func (p *tap) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path != wire.Path {
		p.awaitLine(`"phase"`, 1)
		(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "http", strings.TrimPrefix(p.url, "http://"), ""
		}}).ServeHTTP(w, req)
	} else if conn, err := websocket.Accept(w, req, nil); err == nil {
		select {
		case p.callers <- conn:
		default:
			_ = conn.CloseNow()
		}
	}
}

// words returns what differs from run to run, each followed by the word that a transcript has for it.
func (p *tap) words() []string {
	return []string{p.dir, "$FOLDER", p.front.URL, "$URL", p.hello.Instance, "$INSTANCE", p.hello.Secret, "$SECRET"}
}

// connect takes the call of the node that was launched, and makes one to the dispatcher.
func (p *tap) connect(ctx context.Context) (agent, dispatcher *websocket.Conn, hello []byte) {
	p.awaitStatus(func(status api.Status) bool { return status.Nodes["booting"] == 1 })
	select {
	case agent = <-p.callers:
	case <-ctx.Done():
		p.t.Fatal("no agent has called")
	}
	_, hello, err := agent.Read(ctx)
	must(p.t, err)
	must(p.t, json.Unmarshal(hello, &p.hello))
	dispatcher, _, err = websocket.Dial(ctx, p.url+"/api/v1/agent", nil) //nolint:bodyclose // Dial closes it
	must(p.t, err)
	p.t.Cleanup(func() { _, _ = agent.CloseNow(), dispatcher.CloseNow() })
	return agent, dispatcher, hello
}

func (p *tap) note(kind string, message []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines = append(p.lines, fmt.Sprintf("{%q:%s}\n", kind, strings.TrimSpace(string(message))))
}

func (p *tap) transcript() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.lines, "")
}

func (p *tap) awaitLine(words string, times int) {
	realpart.Eventually(p.t, func() error {
		if text := p.transcript(); strings.Count(text, words) < times {
			return fmt.Errorf("%s is not %d times in:\n%s", words, times, text)
		}
		return nil
	})
}

func (p *tap) eavesdrop(ctx context.Context, speaker string, from, to *websocket.Conn) {
	for {
		kind, message, err := from.Read(ctx)
		if err != nil {
			return
		}
		p.note(speaker, message)
		_ = to.Write(ctx, kind, message) // the other direction ends too
	}
}

func (p *tap) noteAndSubmit(request container.Request) {
	text, err := json.Marshal(request)
	must(p.t, err)
	p.note("submit", text)
	p.submitAll(request)
}

// record runs three containers on a real agent.
func (p *tap) record(ctx context.Context) string {
	p.noteAndSubmit(container.Request{Command: []string{"sh", "-c", "echo $GREETING"}, Env: map[string]string{"GREETING": "hello"},
		Workdir: "/", FirstIndex: 7, Timeout: container.Duration(time.Hour)})
	agent, dispatcher, hello := p.connect(ctx)
	p.note("agent", hello)
	must(p.t, dispatcher.Write(ctx, websocket.MessageText, hello))
	go p.eavesdrop(ctx, "agent", agent, dispatcher)
	go p.eavesdrop(ctx, "dispatcher", dispatcher, agent)
	p.awaitLine(`"forget"`, 1)

	p.noteAndSubmit(container.Request{Volumes: []string{"/shared"},
		Inputs:    []container.Input{{URL: p.path("data/input"), Path: "/in/file"}, {Content: new("given"), Path: "/in/text"}},
		Outputs:   []container.Output{{Path: "/in/text", URL: p.path("data/output")}},
		Executors: []container.Executor{{Image: "busybox", Command: []string{"cat"}, Stdin: "/in/file"}}})
	p.awaitLine(`"forget"`, 2)

	p.noteAndSubmit(container.Request{Image: "busybox", Command: []string{"sleep", "300"}})
	p.await(1, container.Running)
	p.note("cancel", []byte(`"g-3"`))
	p.cancelAll()
	p.awaitLine(`"forget"`, 3)
	return strings.NewReplacer(p.words()...).Replace(p.transcript())
}

// replay takes the place of the real agent, of which it uses only the instance's id and the launch's secret.
func (p *tap) replay(ctx context.Context, transcript string, shared bool) {
	var dispatcher *websocket.Conn
	var unmatched []any
	for text := range strings.Lines(transcript) {
		if dispatcher == nil && strings.HasPrefix(text, `{"agent"`) {
			_, dispatcher, _ = p.connect(ctx)
		}
		words := p.words()
		slices.Reverse(words)
		var l line
		must(p.t, json.Unmarshal([]byte(strings.NewReplacer(words...).Replace(text)), &l))
		switch {
		case l.Submit != nil:
			p.submitAll(*l.Submit)
		case l.Cancel != 0:
			_, err := p.Cancel(ctx, api.Change{Group: l.Cancel})
			must(p.t, err)
		case l.Agent != nil:
			must(p.t, dispatcher.Write(ctx, websocket.MessageText, l.Agent))
		case shared || !strings.HasPrefix(string(l.Dispatcher), `{"peers"`):
			unmatched = p.expect(ctx, dispatcher, l.Dispatcher, unmatched)
		}
	}
}

// expect reads orders until one has all that a recorded one has, and returns those that are yet to be matched.
func (p *tap) expect(ctx context.Context, dispatcher *websocket.Conn, recorded []byte, orders []any) []any {
	var want any
	must(p.t, json.Unmarshal(recorded, &want))
	for {
		if i := slices.IndexFunc(orders, func(got any) bool { return cmp.Equal(want, got, realpart.ButForNewFields()) }); i >= 0 {
			return slices.Delete(orders, i, i+1)
		}
		_, message, err := dispatcher.Read(ctx)
		if err != nil {
			got, _ := json.Marshal(orders)
			p.t.Fatalf("no order has all of\n%s\nThese came instead (%v):\n%s", recorded, err, got)
		}
		var order any
		must(p.t, json.Unmarshal(message, &order))
		orders = append(orders, order)
	}
}

func (p *tap) expectWhatWasRun() {
	p.awaitStatus(func(status api.Status) bool {
		return status.Containers[container.Complete] == 2 && status.Containers[container.Cancelled] == 1
	})
	same(p.t, p.output(1), "hello\n")
	task := p.awaitTask(p.t, "c-2", "COMPLETE", "staged", "/in/text")
	same(p.t, task.exitCodes(), []int{0})
}

func withinTwoMinutes(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestEveryRecordedAgentIsStillServed(t *testing.T) {
	if *newProtocolFixture != "" {
		p := startTap(t, realpart.StartPostgres(t).NewDatabase(t))
		transcript := p.record(withinTwoMinutes(t))
		p.expectWhatWasRun()
		writeNew(t, *newProtocolFixture, []byte(transcript))
	}
	files, err := filepath.Glob("testdata/protocol/*.jsonl")
	if err != nil || len(files) == 0 {
		t.Fatalf("there are no transcripts (%v)", err)
	}
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				database := newDatabase(t)
				p := startTap(t, database)
				p.replay(withinTwoMinutes(t), read(file), database != "")
				p.expectWhatWasRun()
			})
		}
	})
}

// writeNew refuses to replace a fixture.
func writeNew(t *testing.T, path string, data []byte) {
	if _, err := os.Stat(path); err == nil {
		t.Fatalf("%s exists, and a fixture never changes; name a new file", path)
	}
	must(t, os.WriteFile(path, data, 0o644))
}

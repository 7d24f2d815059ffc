package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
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

var newProtocolFixture = flag.String("record-protocol", "", "write the messages of the current agent to this new file")

// Nodes keep their agent when the dispatcher is upgraded. So each released
// agent's messages are recorded in a transcript, and this test replays them
// against the current dispatcher.
func TestEveryRecordedAgentIsStillServed(t *testing.T) {
	if *newProtocolFixture != "" {
		p := startAgentProxy(t, realpart.StartPostgres(t).NewDatabase(t))
		transcript := p.record(transcriptContext(t))
		p.checkResults()
		writeNewFixture(t, *newProtocolFixture, []byte(transcript))
	}

	files, err := filepath.Glob("testdata/protocol/*.jsonl")
	if err != nil || len(files) == 0 {
		t.Fatalf("there are no transcripts (%v)", err)
	}
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				database := newDatabase(t)
				p := startAgentProxy(t, database)
				p.replay(transcriptContext(t), readFile(file), database != "")
				p.checkResults()
			})
		}
	})
}

func transcriptContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// A transcriptLine has exactly one of its fields set. The messages are as they
// were sent, except for [agentProxy.placeholders].
type transcriptLine struct {
	Submit     *container.Request `json:"submit,omitzero"`
	Cancel     container.GroupID  `json:"cancel,omitzero"`
	Agent      json.RawMessage    `json:"agent,omitzero"`
	Dispatcher json.RawMessage    `json:"dispatcher,omitzero"`
}

// An agentProxy stands between a dispatcher and the agent of its only node.
type agentProxy struct {
	*server
	listener *httptest.Server
	// agents delivers the real agent's connection, and hello is its first message.
	agents chan *websocket.Conn
	hello  wire.Hello

	mu    sync.Mutex
	lines []string
}

func startAgentProxy(t *testing.T, database string) *agentProxy {
	p := &agentProxy{agents: make(chan *websocket.Conn, 1)}
	p.listener = httptest.NewServer(p)
	t.Cleanup(p.listener.Close)
	p.server = startServer(t, fmt.Sprintf(`database: %q
advertise_url: %s
runtime: process
instance_types: [{name: small, cpus: 2, memory: 4GiB, disk: 10GiB}]
pool: {max_nodes: 1, lost_timeout: 2m}
defaults: {cpus: 1, memory: 512MiB}
containers: {network: none, max_output: 1MiB, stop_grace: 1s}
registries: {registry.example: {username: ann, password: example}}
storage: {allow: [FOLDER/data]}`, database, p.listener.URL))
	writeFiles(t, p.path("data"), map[string]string{"input": "staged\n"})
	return p
}

// ServeHTTP accepts the agent's connection, and forwards its requests for files.
func (p *agentProxy) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path != wire.Path {
		p.forwardFileRequest(w, request)
		return
	}

	conn, err := websocket.Accept(w, request, nil)
	if err != nil {
		return
	}
	select {
	case p.agents <- conn:
	default:
		_ = conn.CloseNow()
	}
}

// forwardFileRequest delays the transfer until the agent has reported a phase,
// so that the transcript is sure to contain such a report.
func (p *agentProxy) forwardFileRequest(w http.ResponseWriter, request *http.Request) {
	p.awaitInTranscript(`"phase"`, 1)
	proxy := httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = strings.TrimPrefix(p.url, "http://")
		r.Out.Host = ""
	}}
	proxy.ServeHTTP(w, request)
}

// placeholders returns each value that differs from run to run, followed by its name in a transcript.
func (p *agentProxy) placeholders() []string {
	return []string{
		p.dir, "$FOLDER",
		p.listener.URL, "$URL",
		p.hello.Instance, "$INSTANCE",
		p.hello.Secret, "$SECRET",
	}
}

func (p *agentProxy) expandPlaceholders(text string) string {
	pairs := p.placeholders()
	slices.Reverse(pairs)
	return strings.NewReplacer(pairs...).Replace(text)
}

// connect waits for the real agent to connect and say hello, and then connects to the dispatcher.
func (p *agentProxy) connect(ctx context.Context) (agent, dispatcher *websocket.Conn, hello []byte) {
	p.awaitNodes(1, "booting")
	select {
	case agent = <-p.agents:
	case <-ctx.Done():
		p.t.Fatal("no agent has connected")
	}
	_, hello, err := agent.Read(ctx)
	must(p.t, err)
	must(p.t, json.Unmarshal(hello, &p.hello))

	dispatcher, _, err = websocket.Dial(ctx, p.url+"/api/v1/agent", nil) //nolint:bodyclose // Dial closes the body.
	must(p.t, err)
	p.t.Cleanup(func() {
		_ = agent.CloseNow()
		_ = dispatcher.CloseNow()
	})
	return agent, dispatcher, hello
}

// record runs three containers on a real agent, and returns the transcript.
func (p *agentProxy) record(ctx context.Context) string {
	p.recordSubmit(container.Request{
		Command:    []string{"sh", "-c", "echo $GREETING"},
		Env:        map[string]string{"GREETING": "hello"},
		Workdir:    "/",
		FirstIndex: 7,
		Timeout:    container.Duration(time.Hour),
	})
	agent, dispatcher, hello := p.connect(ctx)
	p.addLine("agent", hello)
	must(p.t, dispatcher.Write(ctx, websocket.MessageText, hello))
	go p.recordMessages(ctx, "agent", agent, dispatcher)
	go p.recordMessages(ctx, "dispatcher", dispatcher, agent)
	p.awaitInTranscript(`"forget"`, 1)

	p.recordSubmit(container.Request{
		Volumes: []string{"/shared"},
		Inputs: []container.Input{
			{URL: p.path("data/input"), Path: "/in/file"},
			{Content: new("given"), Path: "/in/text"},
		},
		Outputs:   []container.Output{{Path: "/in/text", URL: p.path("data/output")}},
		Executors: []container.Executor{{Image: "busybox", Command: []string{"cat"}, Stdin: "/in/file"}},
	})
	p.awaitInTranscript(`"forget"`, 2)

	p.recordSubmit(container.Request{Image: "busybox", Command: []string{"sleep", "300"}})
	p.await(1, container.Running)
	p.addLine("cancel", []byte(`"g-3"`))
	p.cancelAll()
	p.awaitInTranscript(`"forget"`, 3)

	return strings.NewReplacer(p.placeholders()...).Replace(p.transcript())
}

func (p *agentProxy) recordSubmit(request container.Request) {
	text, err := json.Marshal(request)
	must(p.t, err)
	p.addLine("submit", text)
	p.mustSubmit(request)
}

// recordMessages records and forwards one direction of the connection.
func (p *agentProxy) recordMessages(ctx context.Context, sender string, from, to *websocket.Conn) {
	for {
		messageType, message, err := from.Read(ctx)
		if err != nil {
			return
		}
		p.addLine(sender, message)
		_ = to.Write(ctx, messageType, message) // If this fails, the other direction fails too.
	}
}

func (p *agentProxy) addLine(field string, value []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines = append(p.lines, fmt.Sprintf("{%q:%s}\n", field, strings.TrimSpace(string(value))))
}

func (p *agentProxy) transcript() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.lines, "")
}

func (p *agentProxy) awaitInTranscript(phrase string, times int) {
	realpart.Eventually(p.t, func() error {
		if text := p.transcript(); strings.Count(text, phrase) < times {
			return fmt.Errorf("%s does not appear %d times in:\n%s", phrase, times, text)
		}
		return nil
	})
}

// replay plays the agent's side of a transcript, and requires the dispatcher's
// side. From the real agent it takes only the instance's ID and the launch's secret.
func (p *agentProxy) replay(ctx context.Context, transcript string, onPostgres bool) {
	var dispatcher *websocket.Conn
	var unmatched []any
	for text := range strings.Lines(transcript) {
		if dispatcher == nil && strings.HasPrefix(text, `{"agent"`) {
			_, dispatcher, _ = p.connect(ctx)
		}
		var line transcriptLine
		must(p.t, json.Unmarshal([]byte(p.expandPlaceholders(text)), &line))

		// A dispatcher on SQLite has no peers, so it never sends a list of them.
		listsPeers := strings.HasPrefix(string(line.Dispatcher), `{"peers"`)
		switch {
		case line.Submit != nil:
			p.mustSubmit(*line.Submit)
		case line.Cancel != 0:
			_, err := p.Cancel(ctx, api.Change{Group: line.Cancel})
			must(p.t, err)
		case line.Agent != nil:
			must(p.t, dispatcher.Write(ctx, websocket.MessageText, line.Agent))
		case onPostgres || !listsPeers:
			unmatched = p.expectOrder(ctx, dispatcher, line.Dispatcher, unmatched)
		}
	}
}

// expectOrder reads orders until one has every field of the recorded order.
// Orders can arrive in a different sequence, so it takes and returns those that
// have been read but not yet matched.
func (p *agentProxy) expectOrder(ctx context.Context, conn *websocket.Conn, recorded []byte, unmatched []any) []any {
	var want any
	must(p.t, json.Unmarshal(recorded, &want))
	matches := func(got any) bool { return cmp.Equal(want, got, realpart.ButForNewFields()) }

	for {
		if i := slices.IndexFunc(unmatched, matches); i >= 0 {
			return slices.Delete(unmatched, i, i+1)
		}
		_, message, err := conn.Read(ctx)
		if err != nil {
			got, _ := json.Marshal(unmatched)
			p.t.Fatalf("no order has all of\n%s\nThese came instead (%v):\n%s", recorded, err, got)
		}
		var order any
		must(p.t, json.Unmarshal(message, &order))
		unmatched = append(unmatched, order)
	}
}

// checkResults checks what the dispatcher has stored about the transcript's three containers.
func (p *agentProxy) checkResults() {
	p.awaitStatus(func(status api.Status) bool {
		return status.Containers[container.Complete] == 2 && status.Containers[container.Cancelled] == 1
	})
	assertEqual(p.t, p.output(1), "hello\n")
	task := p.awaitTask(p.t, "c-2", "COMPLETE", "staged", "/in/text")
	assertEqual(p.t, task.exitCodes(), []int{0})
}

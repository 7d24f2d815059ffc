package dispatcher_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// Everything about ann's work contains the word "private", so any reply to bob that has the word is a leak.
func TestUserCannotSeeOrChangeAnotherOwnersWork(t *testing.T) {
	s, nodes := serveWithNodes(t)
	ann := s.token("ann-private", api.User)
	bob := s.token("bob", api.User)
	s.expect(201, "c-1", ann, submit, `{"containers": [
		{"name": "private", "command": ["private"], "labels": {"run": "private"}},
		{"name": "private", "command": ["private"], "labels": {"run": "private"}, "hold": true}]}`)
	agent := nodes.nextAgent(s)
	agent.writeOutput(agent.attempt, "private")
	agent.startOwnContainer()
	s.expect(200, "private", ann, "GET /api/v1/containers/c-1/logs", "")
	s.expect(200, `"c-1"`, ann, "GET /api/v1/containers?last=c-9223372036854775807", "")

	s.expectCannotReadAnnsWork(bob)
	s.expectCannotDependOnAnnsWork(bob)
	s.expectCannotChangeAnnsWork(bob)

	// Bob's events, read from the beginning, start with his own container.
	s.expect(201, "c-3", bob, submit, something)
	s.must(client.New(s.url, bob).Events(t.Context(), api.Filter{}, "0", func(event api.Event) bool {
		if event.ID != 3 {
			t.Errorf("bob's first event is %+v", event)
		}
		return false
	}))
}

func (s *server) expectCannotReadAnnsWork(token string) {
	requests := []string{
		"GET /api/v1/usage?by=label:run",
		"GET /v1/tasks?tag_key=run&view=FULL",
		"GET /api/v1/containers?label=run=private",
		"GET /api/v1/containers?has_label=run",
		"GET /api/v1/containers?group=g-1",
		"GET /api/v1/containers?name_prefix=p",
		"GET /api/v1/containers?first=c-1&last=c-2",
		"GET /api/v1/containers?state=running",
	}
	for _, route := range servedRoutes() {
		if strings.HasPrefix(route, "GET /api") || strings.Contains(route, "/tasks") {
			requests = append(requests, requestFor(route))
		}
	}

	for _, request := range requests {
		status, reply := s.call(token, request, "")
		isAboutAnnsContainer := strings.Contains(request, "c-1") || strings.Contains(reply, "c-1")
		foundSomething := status < http.StatusBadRequest && !strings.Contains(reply, `"containers":[]`)
		if strings.Contains(reply, "private") || (isAboutAnnsContainer && foundSomething) {
			s.Errorf("%s shows ann's work: %d %s", request, status, reply)
		}
	}
	s.expect(403, "only an admin", token, "GET /api/v1/containers?owner=ann-private", "")
	s.expect(403, "only an admin", token, "GET /api/v1/events?owner=ann-private", "")
}

// expectCannotDependOnAnnsWork checks that naming ann's work gives the same error as naming work that does not exist.
func (s *server) expectCannotDependOnAnnsWork(token string) {
	for _, field := range []string{`"after": ["c-%d"]`, `"after": ["g-%d"]`, `"after_ended": ["g-%d"]`, `"after_each": "g-%d"`} {
		body := `{"containers": [{"command": ["true"], ` + field + `}]}`
		_, errorForAbsent := s.call(token, submit, fmt.Sprintf(body, 9))
		want := strings.ReplaceAll(errorForAbsent, "-9", "-1")
		s.expect(400, want, token, submit, fmt.Sprintf(body, 1))
	}
}

func (s *server) expectCannotChangeAnnsWork(token string) {
	selectors := []string{
		`"all": true`,
		`"ids": ["c-1", "c-2"]`,
		`"group": "g-1"`,
		`"group": "g-2"`,
		`"labels": {"run": "private"}`,
		`"state": "pending"`,
	}
	extraFields := map[string]string{"cancel": "", "hold": "", "release": "", "prioritize": `, "priority": 9`}
	for verb, extra := range extraFields {
		request := "POST /api/v1/containers/" + verb
		for _, selector := range selectors {
			s.expect(200, `{"count":0}`, token, request, "{"+selector+extra+"}")
		}
		s.expect(403, "only an admin", token, request, `{"owner": "ann-private"`+extra+"}")
	}
	s.expect(404, "no task", token, "POST /v1/tasks/c-1:cancel", "")
	s.expect(403, "only an admin", token, submit, `{"containers": [{"command": ["true"], "owner": "ann-private"}]}`)

	for id, wantState := range map[container.ID]container.State{1: container.Running, 2: container.Pending} {
		got, err := s.admin.Container(s.Context(), id)
		s.must(err)
		if got.State != wantState || got.Cancelling || got.Priority != 0 {
			s.Errorf("ann's container was changed: %+v", got)
		}
	}
}

// The names in this test are only sent as headers. Every connection is to the test's own server.
func TestRequestsFromOtherSitesAreRefused(t *testing.T) {
	const (
		settings    = "runtime: process\nhosts: [Proxy.example]\nadvertise_url: https://berth.example:9280\n"
		otherOrigin = "http://elsewhere.example"
	)
	machine, _ := os.Hostname()
	ownHosts := []string{
		"localhost:1", "127.0.0.1", "[::1]:9280", "192.0.2.7:443", "berth.example", "proxy.EXAMPLE.:8443", machine,
	}

	for _, auth := range []string{config.AuthToken, config.AuthNone} {
		s := serve(t, settings+"auth: "+auth)
		for _, host := range ownHosts {
			s.expect(200, "", adminToken, "GET /api/v1/status", "", "Host", host)
		}

		for route := range routeAudiences() {
			request := requestFor(route)
			isHealthCheck := route == "GET /healthz" || route == "GET /readyz"
			if isHealthCheck || strings.Contains(route, wire.Path) {
				// Load balancers and nodes may know the server by any name.
				usualStatus, _ := s.call("", request, "")
				s.expect(usualStatus, "", "", request, "", "Host", "rebound.example", "Origin", otherOrigin)
				continue
			}
			s.expect(403, "the setting hosts", adminToken, request, something, "Host", "localhost.rebound.example")
			s.expect(403, "another site", adminToken, request, something, "Origin", otherOrigin)
		}

		// Another site may link to the dashboard, but only the dashboard itself may write.
		s.expect(200, "", "", "GET /", "", "Sec-Fetch-Site", "cross-site")
		s.expect(403, "another site", adminToken, submit, something, "Sec-Fetch-Site", "cross-site")
		s.expect(201, `["c-1"]`, adminToken, submit, something, "Origin", s.url)
	}
}

func TestTokenIsNeitherStoredNorLoggedAndCanBeRevoked(t *testing.T) {
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = logFile.Close() })
	log := slog.New(slog.NewJSONHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := serveWith(t, dispatcher.Options{Log: log}, "runtime: process\npool: {max_nodes: 0}")

	// Use the token on every route, with a malformed body so that failures can be logged too.
	token, err := s.admin.CreateToken(t.Context(), api.Grant{Owner: "ann", Role: "User"})
	s.must(err)
	s.expect(201, "c-1", token.Token, submit, something)
	for _, route := range servedRoutes() {
		s.call(token.Token, requestFor(route), "{")
	}

	_, listing := s.call(adminToken, "GET /api/v1/tokens", "")
	recorded := []byte(listing)
	databaseFiles, err := filepath.Glob(filepath.Join(s.stateDir, "*.db*"))
	s.must(err)
	for _, file := range append(databaseFiles, logFile.Name()) {
		data, err := os.ReadFile(file)
		s.must(err)
		recorded = append(recorded, data...)
	}

	for _, secret := range []string{token.Token, adminToken} {
		if bytes.Contains(recorded, []byte(secret)) {
			t.Errorf("%q is in the listing, the database or the log", secret)
		}
	}
	// Finding these shows that the database and the log really were searched.
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(token.Token)))
	for _, text := range []string{hash, `"serving"`} {
		if !bytes.Contains(recorded, []byte(text)) {
			t.Errorf("%s is in neither the database nor the log", text)
		}
	}

	s.must(s.admin.RevokeToken(t.Context(), token.ID))
	s.expect(401, "revoked", token.Token, "GET /api/v1/status", "")
}

func TestRevokingATokenEndsItsStreams(t *testing.T) {
	s := serve(t, "runtime: process")
	token, err := s.admin.CreateToken(t.Context(), api.Grant{Owner: "ann", Role: api.User})
	s.must(err)
	s.expect(201, "c-1", token.Token, submit, something)

	streams := map[string]io.Reader{}
	for _, path := range []string{"/api/v1/events", "/api/v1/containers/c-1/logs?follow=true"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+path, nil)
		s.must(err)
		request.SetBasicAuth("", token.Token)
		response, err := (&http.Client{Timeout: time.Minute}).Do(request)
		s.must(err)
		defer response.Body.Close()
		streams[path] = response.Body
	}

	// Holding the container wakes both streams, and makes an event that must not be sent.
	s.must(s.admin.RevokeToken(t.Context(), token.ID))
	_, err = s.admin.Hold(t.Context(), api.Change{All: true})
	s.must(err)
	for path, stream := range streams {
		text, err := io.ReadAll(stream)
		if os.IsTimeout(err) || strings.Contains(string(text), "held") {
			t.Errorf("%s continued: %q, %v", path, text, err)
		}
	}
}

func TestRequestOverALimitIsRefused(t *testing.T) {
	s := serve(t, "runtime: process")

	var labels []string
	for i := range 257 {
		labels = append(labels, fmt.Sprintf(`"%d": ""`, i))
	}
	tooManyLabels := `{"containers": [{"command": ["true"], "labels": {` + strings.Join(labels, ",") + `}}]}`
	s.expect(400, "there are 257; the most is 256", adminToken, submit, tooManyLabels)

	for _, route := range []string{submit, createTask} {
		s.expect(400, "nested more than 32 deep", adminToken, route, strings.Repeat("[", 1<<20))
	}

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/healthz", nil)
	s.must(err)
	request.Header.Set("Cookie", strings.Repeat("a", 80<<10))
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("a large header got %s", response.Status)
	}
}

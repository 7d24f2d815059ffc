package dispatcher_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/dispatcher/internal/face"
	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// Who may use a route. The agents' routes take no token, and judge for themselves.
const (
	admins    = "admin"
	owners    = "admin user"
	operators = "admin operator"
	watchers  = "admin viewer operator"
	everyone  = "admin user viewer operator"
	anyone    = "anyone"
	agents    = "agents"
)

func access() map[string]string {
	table := map[string]string{
		"POST /api/v1/containers":                   owners,
		"POST /api/v1/containers/cancel":            owners,
		"POST /api/v1/containers/hold":              owners,
		"POST /api/v1/containers/release":           owners,
		"POST /api/v1/containers/prioritize":        owners,
		"GET /api/v1/containers/{id}/logs":          owners,
		"GET /api/v1/containers":                    everyone,
		"GET /api/v1/containers/{id}":               everyone,
		"GET /api/v1/containers/{id}/why":           everyone,
		"GET /api/v1/status":                        everyone,
		"GET /api/v1/why":                           everyone,
		"GET /api/v1/events":                        everyone,
		"GET /api/v1/history":                       everyone,
		"GET /api/v1/owners":                        everyone,
		"GET /api/v1/usage":                         everyone,
		"GET /api/v1/whoami":                        everyone,
		"GET /api/v1/settings":                      watchers,
		"GET /api/v1/cloud":                         watchers,
		"GET /api/v1/nodes":                         watchers,
		"GET /api/v1/decisions":                     watchers,
		"GET /metrics":                              watchers,
		"POST /api/v1/nodes/{id}/hold":              operators,
		"POST /api/v1/nodes/{id}/drain":             operators,
		"POST /api/v1/nodes/{id}/resume":            operators,
		"POST /api/v1/nodes/{id}/terminate":         operators,
		"POST /api/v1/tokens":                       admins,
		"GET /api/v1/tokens":                        admins,
		"DELETE /api/v1/tokens/{id}":                admins,
		"GET /{$}":                                  anyone,
		"GET /assets/":                              anyone,
		"GET /openapi.json":                         anyone,
		"GET /healthz":                              anyone,
		"GET /readyz":                               anyone,
		"GET /api/v1/agent":                         agents,
		"POST /api/v1/agent/files/{attempt}/{verb}": agents,
		"GET /api/v1/agent/program/{sha256}":        agents,
	}
	for _, prefix := range tesPrefixes() {
		for route, allowed := range map[string]string{"GET %s/service-info": everyone, "GET %s/tasks/service-info": everyone,
			"GET %s/tasks": everyone, "GET %s/tasks/{id}": everyone, "POST %s/tasks": owners, "POST %s/tasks/{id}": owners} {
			table[fmt.Sprintf(route, prefix)] = allowed
		}
	}
	return table
}

func tesPrefixes() []string { return []string{"/ga4gh/tes/v1", "/v1"} }

// patterns returns the routes that the server itself has.
func patterns() []string {
	parts := httpapi.Parts{Config: new(config.Default()), Relay: http.NotFoundHandler(), Programs: http.NotFoundHandler()}
	return slices.Sorted(slices.Values(face.NewHandler(parts, http.NotFoundHandler()).Patterns()))
}

// requestFor asks a route about c-1, in as much detail as it gives. A stream is asked so that it ends at once.
func requestFor(pattern string) string {
	request := strings.NewReplacer("{id}", "c-1", "{$}", "", "/assets/", "/assets/main.js", "{attempt}", "c-1.1", "{verb}", "list",
		"{sha256}", "0", "/events", "/events?cursor=bad").Replace(pattern)
	if strings.Contains(pattern, "/tasks") {
		return request + "?view=FULL"
	}
	return request
}

func TestEveryRouteWithEveryCredential(t *testing.T) {
	if diff := cmp.Diff(patterns(), slices.Sorted(maps.Keys(access()))); diff != "" {
		t.Fatalf("the server's routes (-) and the table's (+) differ:\n%s", diff)
	}
	s, nodes := serveWithNodes(t)
	tokens := map[string]string{"admin": s.token("root", api.Admin), "user": s.token("ann", api.User), "viewer": s.token("vic", api.Viewer), "operator": s.token("olga", api.Operator)}
	s.expect(201, "c-1", tokens["user"], submit, something)
	n := nodes.next(s)
	strangers := []string{"", "a guess", n.hello.Key, n.hello.Secret, n.join.Encode()}
	for pattern, allowed := range access() {
		request := requestFor(pattern)
		for _, secret := range strangers {
			if allowed == anyone {
				s.expect(200, "", secret, request, "")
			} else if allowed != agents {
				s.expect(401, "token", secret, request, "{}")
			}
		}
		for role, token := range tokens {
			status, reply := s.call(token, request, "{}")
			right := status != http.StatusUnauthorized && (status != http.StatusForbidden) == (allowed == anyone || strings.Contains(allowed, role))
			if allowed == agents { // a token is worth what none is
				without, _ := s.call("", request, "{}")
				right = status == without && status >= 400
			}
			if !right || strings.Contains(reply, "hunter2") && !strings.Contains(owners, role) || strings.Contains(reply, n.hello.Secret) || strings.Contains(reply, n.join.Encode()) {
				t.Errorf("%s as %s: %d %s", request, role, status, reply)
			}
		}
	}
	s.expect(200, "leader", "", "GET /api/v1/status", "", "Authorization", "Basic eDp0aGUgYWRtaW4gdG9rZW4=")                   // x:the admin token
	s.expect(503, "leads", "", "GET /api/v1/tokens", "", "Berth-Lease", "a guess", "Berth-Caller", "eyJyb2xlIjoiYWRtaW4ifQ==") // {"role":"admin"}
}

func TestTheManualHasTheServersRoutesAndNoOthers(t *testing.T) {
	var documented []string
	for page, prefixes := range map[string][]string{"api.md": {""}, "tes.md": tesPrefixes()} {
		text, err := os.ReadFile("../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile("`(GET|POST|PUT|PATCH|DELETE) (/[^`?:]*?)(?:\\{(\\w+,[\\w,]+)\\})?[`?:]").FindAllStringSubmatch(string(text), -1) {
			for _, prefix := range prefixes {
				for verb := range strings.SplitSeq(match[3], ",") {
					documented = append(documented, match[1]+" "+prefix+match[2]+verb)
				}
			}
		}
	}
	served := strings.Split(strings.ReplaceAll(strings.Join(patterns(), "\n"), "{$}", ""), "\n")
	if diff := cmp.Diff(slices.Sorted(slices.Values(served)), slices.Compact(slices.Sorted(slices.Values(documented)))); diff != "" {
		t.Errorf("the server's routes (-) and the manual's (+) differ:\n%s", diff)
	}
}

func TestOneOwnerCannotSeeOrChangeAnothers(t *testing.T) {
	s, nodes := serveWithNodes(t)
	ann, bob := s.token("ann-private", api.User), s.token("bob", api.User)
	s.expect(201, "c-1", ann, submit, `{"containers": [{"name": "private", "command": ["private"], "labels": {"run": "private"}},
		{"name": "private", "command": ["private"], "labels": {"run": "private"}, "hold": true}]}`)
	n := nodes.next(s)
	n.write(n.attempt, "private")
	n.start()
	s.expect(200, "private", ann, "GET /api/v1/containers/c-1/logs", "")
	s.expect(200, `"c-1"`, ann, "GET /api/v1/containers?last=c-9223372036854775807", "")

	reads := []string{"GET /api/v1/usage?by=label:run", "GET /v1/tasks?tag_key=run&view=FULL"}
	for _, filter := range []string{"label=run=private", "has_label=run", "group=g-1", "name_prefix=p", "first=c-1&last=c-2", "state=running"} {
		reads = append(reads, "GET /api/v1/containers?"+filter)
	}
	for _, pattern := range patterns() {
		if strings.HasPrefix(pattern, "GET /api") || strings.Contains(pattern, "/tasks") {
			reads = append(reads, requestFor(pattern))
		}
	}
	for _, request := range reads {
		if status, reply := s.call(bob, request, ""); strings.Contains(reply, "private") || status < 400 && strings.Contains(reply+request, "c-1") && !strings.Contains(reply, `"containers":[]`) {
			t.Errorf("%s shows bob: %d %s", request, status, reply)
		}
	}
	for _, request := range []string{"GET /api/v1/containers?owner=ann-private", "GET /api/v1/events?owner=ann-private"} {
		s.expect(403, "only an admin", bob, request, "")
	}
	s.expect(403, "only an admin", bob, submit, `{"containers": [{"command": ["true"], "owner": "ann-private"}]}`)
	for _, field := range []string{`"after": ["c-%d"]`, `"after": ["g-%d"]`, `"after_each": "g-%d"`} {
		body := `{"containers": [{"command": ["true"], ` + field + `}]}`
		_, absent := s.call(bob, submit, fmt.Sprintf(body, 9))
		s.expect(400, strings.ReplaceAll(absent, "-9", "-1"), bob, submit, fmt.Sprintf(body, 1))
	}
	for verb, more := range map[string]string{"cancel": "", "hold": "", "release": "", "prioritize": `, "priority": 9`} {
		for _, selector := range []string{`"all": true`, `"ids": ["c-1", "c-2"]`, `"group": "g-1"`, `"group": "g-2"`, `"labels": {"run": "private"}`, `"state": "pending"`} {
			s.expect(200, `{"count":0}`, bob, "POST /api/v1/containers/"+verb, "{"+selector+more+"}")
		}
		s.expect(403, "only an admin", bob, "POST /api/v1/containers/"+verb, `{"owner": "ann-private"`+more+"}")
	}
	s.expect(404, "no task", bob, "POST /v1/tasks/c-1:cancel", "")
	for id, state := range map[container.ID]container.State{1: container.Running, 2: container.Pending} {
		if c, err := s.admin.Container(t.Context(), id); err != nil || c.State != state || c.Cancelling || c.Priority != 0 {
			t.Errorf("ann's is now %+v (%v)", c, err)
		}
	}
	s.expect(201, "c-3", bob, submit, something)
	s.must(client.New(s.url, bob).Events(t.Context(), api.Filter{}, "0", func(e api.Event) bool {
		if e.ID != 3 {
			t.Errorf("bob's first event is %+v", e)
		}
		return false
	}))
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	machine, _ := os.Hostname()
	for _, auth := range []string{config.AuthToken, config.AuthNone} {
		s := serve(t, "auth: "+auth+"\nruntime: process\nhosts: [Proxy.example]\nadvertise_url: https://berth.example:9280")
		for _, name := range []string{"localhost:1", "127.0.0.1", "[::1]:9280", "192.0.2.7:443", "berth.example", "proxy.EXAMPLE.:8443", machine} {
			s.expect(200, "", adminToken, "GET /api/v1/status", "", "Host", name)
		}
		for pattern := range access() {
			request := requestFor(pattern)
			if strings.HasSuffix(request, "z") || strings.Contains(request, wire.Path) {
				usual, _ := s.call("", request, "")
				s.expect(usual, "", "", request, "", "Host", "rebound.example", "Origin", "http://elsewhere.example")
				continue
			}
			s.expect(403, "the setting hosts", adminToken, request, something, "Host", "localhost.rebound.example")
			s.expect(403, "another site", adminToken, request, something, "Origin", "http://elsewhere.example")
		}
		s.expect(403, "another site", adminToken, submit, something, "Sec-Fetch-Site", "cross-site")
		s.expect(200, "", "", "GET /", "", "Sec-Fetch-Site", "cross-site") // a link to the dashboard
		s.expect(201, `["c-1"]`, adminToken, submit, something, "Origin", s.url)
	}
}

func TestATokenIsNeitherStoredNorLoggedAndCanBeRevoked(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	s := serveWith(t, dispatcher.Options{Log: slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))}, "runtime: process\npool: {max_nodes: 0}")
	token, err := s.admin.CreateToken(t.Context(), api.Grant{Owner: "ann", Role: "User"})
	s.must(err)
	s.expect(201, "c-1", token.Token, submit, something)
	for _, pattern := range patterns() {
		s.call(token.Token, requestFor(pattern), "{")
	}
	_, listed := s.call(adminToken, "GET /api/v1/tokens", "")
	kept := []byte(listed)
	files, _ := filepath.Glob(filepath.Join(s.stateDir, "*.db*")) // the pattern is sound
	for _, file := range append(files, log.Name()) {
		data, err := os.ReadFile(file)
		s.must(err)
		kept = append(kept, data...)
	}
	for text, want := range map[string]bool{token.Token: false, adminToken: false, fmt.Sprintf("%x", sha256.Sum256([]byte(token.Token))): true, `"serving"`: true} {
		if bytes.Contains(kept, []byte(text)) != want {
			t.Errorf("%s is in the listing, the database or the log: %t", text, !want)
		}
	}
	s.must(s.admin.RevokeToken(t.Context(), token.ID))
	s.expect(401, "revoked", token.Token, "GET /api/v1/status", "")
}

func TestARevokedTokensStreamsEnd(t *testing.T) {
	s := serve(t, "runtime: process")
	token, err := s.admin.CreateToken(t.Context(), api.Grant{Owner: "ann", Role: api.User})
	s.must(err)
	s.expect(201, "c-1", token.Token, submit, something)
	var streams []io.Reader
	for _, path := range []string{"/api/v1/events", "/api/v1/containers/c-1/logs?follow=true"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+path, nil)
		s.must(err)
		request.SetBasicAuth("", token.Token)
		response, err := (&http.Client{Timeout: time.Minute}).Do(request)
		s.must(err)
		defer response.Body.Close()
		streams = append(streams, response.Body)
	}
	s.must(s.admin.RevokeToken(t.Context(), token.ID))
	_, err = s.admin.Hold(t.Context(), api.Change{All: true})
	s.must(err)
	for i, stream := range streams {
		if text, err := io.ReadAll(stream); os.IsTimeout(err) || strings.Contains(string(text), "held") {
			t.Errorf("stream %d went on: %q, %v", i, text, err)
		}
	}
}

func TestARequestPastALimitIsRefused(t *testing.T) {
	s := serve(t, "runtime: process")
	var labels []string
	for i := range 257 {
		labels = append(labels, fmt.Sprintf(`"%d": ""`, i))
	}
	s.expect(400, "there are 257; the most is 256", adminToken, submit, `{"containers": [{"command": ["true"], "labels": {`+strings.Join(labels, ",")+`}}]}`)
	for _, route := range []string{submit, createTask} {
		s.expect(400, "nested more than 32 deep", adminToken, route, strings.Repeat("[", 1<<20))
	}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/healthz", nil)
	s.must(err)
	req.Header.Set("Cookie", strings.Repeat("a", 80<<10))
	response, err := http.DefaultClient.Do(req)
	s.must(err)
	if s.must(response.Body.Close()); response.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("a large header got %s", response.Status)
	}
}

package dispatcher_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

const adminToken = "the admin token"

// A server is a dispatcher that launches nothing, so all that it is given waits.
type server struct {
	*testing.T
	url      string
	stateDir string
	admin    *client.Client
}

func serve(t *testing.T, settings string) *server {
	return serveWith(t, dispatcher.Options{}, `pool: {max_nodes: 0}
owners: {bob: {max_cpus: 2}}
instance_types: [{name: wide, cpus: 8, memory: 8GiB, disk: 10GiB}, {name: deep, cpus: 2, memory: 64GiB, disk: 10GiB}]
`+settings)
}

func serveWith(t *testing.T, options dispatcher.Options, settings string) *server {
	c, err := config.Parse([]byte("listen: 127.0.0.1:0\n" + settings))
	if c.StateDir = t.TempDir(); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	ready, stopped := make(chan string), make(chan error, 1)
	options.AdminToken, options.Ready = adminToken, func(url string) { ready <- url }
	go func() { stopped <- dispatcher.Serve(ctx, c, options) }()
	s := &server{T: t, stateDir: c.StateDir}
	t.Cleanup(stop)
	select {
	case s.url = <-ready:
	case err := <-stopped:
		t.Fatal(err)
	}
	t.Cleanup(func() { stop(); s.must(<-stopped) })
	s.admin = client.New(s.url, adminToken)
	return s
}

func (s *server) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *server) token(owner string, role api.Role) string {
	token, err := s.admin.CreateToken(s.Context(), api.Grant{Owner: owner, Role: role})
	s.must(err)
	return token.Token
}

// call takes a request such as "GET /api/v1/status", and headers as names and values.
func (s *server) call(token, request, body string, headers ...string) (int, string) {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	s.must(err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	response, err := http.DefaultClient.Do(req)
	s.must(err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	s.must(err)
	if response.StatusCode < 400 || strings.HasPrefix(path, wire.Path) { // agents are answered in plain text
		return response.StatusCode, string(reply)
	}
	var problem api.Problem
	if json.Unmarshal(reply, &problem) != nil || problem.Status != response.StatusCode || response.Header.Get("Content-Type") != "application/problem+json" {
		s.Errorf("%s: the error is no problem document: %s", request, reply)
	}
	return response.StatusCode, problem.Detail
}

func (s *server) expect(status int, words, token, request, body string, headers ...string) {
	s.Helper()
	if got, reply := s.call(token, request, body, headers...); got != status || !strings.Contains(reply, words) {
		s.Errorf("%s %.200s:\n got %d %s\nwant %d %s", request, body, got, reply, status, words)
	}
}

func (s *server) count() int {
	page, err := s.admin.Containers(s.Context(), api.Filter{}, api.Paging{})
	s.must(err)
	return len(page.Containers)
}

const (
	submit    = "POST /api/v1/containers"
	something = `{"containers": [{"command": ["true"], "env": {"PASSWORD": "hunter2"}, "labels": {"run": "1"}}]}`
)

func TestABadRequestNamesItsFieldAndStoresNothing(t *testing.T) {
	s := serve(t, "runtime: process")
	for fields, want := range map[string]string{
		`"comand": []`:                                `containers[1].comand: unknown field; did you mean "command"?`,
		`"cpus": 2`:                                   `containers[1].cpus: unknown field; did you mean to put it under "resources"?`,
		`"resources": {"memory": "lots"}`:             `containers[1].resources.memory: "lots" is not a size; write one such as`,
		`"resources": {"memory": 512}`:                `containers[1].resources.memory: 512 has no unit; write 512MiB or 512GiB`,
		`"resources": {"cpus": -1}`:                   `containers[1].resources.cpus: "-1" is not a number of CPUs`,
		`"resources": {"cpus": 0}`:                    `containers[1].resources.cpus: must be more than 0`,
		`"resources": {"cpus": 9}`:                    `containers[1].resources.cpus: 9 is more than any instance type has (the most is 8); ask for less`,
		`"resources": {"disk": "1TB"}`:                `containers[1].resources.disk: 1TB is more than any instance type has (the most is 10GiB)`,
		`"resources": {"gpus": 1}`:                    `containers[1].resources.gpus: 1 is more than`,
		`"resources": {"gpus": -1}`:                   `containers[1].resources.gpus: must be 0 or more`,
		`"resources": {"cpus": 8, "memory": "9GiB"}`:  `containers[1].resources: no one instance type has all of cpus 8, memory 9GiB`,
		`"resources": {"cpus": 3}, "owner": "bob"`:    `containers[1].resources.cpus: 3 is over owners.bob.max_cpus`,
		`"arch": "sparc"`:                             `containers[1].arch: "sparc" is not an architecture; write amd64 or arm64`,
		`"count": 0`:                                  `containers[1].count: must be more than 0`,
		`"count": 1000001`:                            `containers[1].count: must be from 1 to 1000000`,
		`"count": 1000000`:                            `containers: their counts come to over 1000000`,
		`"timeout": 30`:                               `containers[1].timeout: "30" is not a duration; write one with a unit`,
		`"image": "Not An Image"`:                     `containers[1].image: "Not An Image" is not an image name`,
		`"workdir": "here"`:                           `containers[1].workdir: "here" is not an absolute path`,
		`"env": {"A=B": ""}`:                          `containers[1].env: "A=B" cannot be a name`,
		`"name": "a\u0000b"`:                          `containers[1].name: must be UTF-8 text with no NUL`,
		`"name": "` + strings.Repeat("n", 2000) + `"`: `containers[1].name: is 2000 bytes long; the most is 1024`,
	} {
		s.expect(400, want, adminToken, submit, `{"containers": [{"command": ["true"]}, {"command": ["true"], `+fields+`}]}`)
	}
	s.expect(400, "containers[0].command: required", adminToken, submit, `{"containers": [{}]}`)
	s.expect(400, "containers: required", adminToken, submit, `{}`)
	s.expect(400, "one JSON object", adminToken, submit, something+something)
	s.expect(400, "not valid JSON", adminToken, submit, something[:30])
	s.expect(413, "32MiB", adminToken, submit, strings.Repeat(" ", 32<<20+1))
	s.expect(400, `state: "done" is not a state`, adminToken, "GET /api/v1/containers?state=done", "")
	s.expect(400, "stat: unknown parameter", adminToken, "GET /api/v1/containers?stat=queued", "")
	s.expect(400, "cursor", adminToken, "GET /api/v1/decisions?cursor=x", "")
	s.expect(400, "is not an action", adminToken, "GET /api/v1/decisions?action=lunch", "")
	s.expect(400, "until: is before since", adminToken, "GET /api/v1/decisions?since=2030-01-02T00:00:00Z&until=2030-01-01T00:00:00Z", "")
	s.expect(404, "no route", adminToken, "GET /api/v2/status", "")
	s.expect(405, "takes GET", adminToken, "DELETE /api/v1/status", "")
	if n := s.count(); n != 0 {
		t.Errorf("%d containers were stored", n)
	}
}

func TestTheSettingsThatAreShownCanBeReadAgainAndHaveNoSecret(t *testing.T) {
	s := serve(t, "stall_webhook: http://127.0.0.1:1/hunter2\nregistries: {ghcr.io: {username: a, password: hunter2}}\ndependencies: {gates: {g: [hunter2]}}")
	text, err := s.admin.Settings(t.Context())
	s.must(err)
	again, err := config.Parse(text)
	if err != nil || strings.Contains(string(text), "hunter2") || again.Pool.MaxNodes != 0 || len(again.InstanceTypes) != 2 || again.Owners["bob"].MaxCPUs != 2*container.CPU {
		t.Errorf("%s gave %v", text, err)
	}
}

func TestSelectorsMustAllMatch(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := serve(t, fmt.Sprintf("runtime: process\ndatabase: %q", newDatabase(t)))
		s.expect(201, `{"ids":["c-1","c-2","c-3","c-4","c-5"],"groups":["g-1","g-2"]}`, adminToken, submit, `{"containers": [
			{"command": ["true"], "count": 3, "labels": {"run": "1"}}, {"command": ["true"], "count": 2, "owner": "ann", "hold": true}]}`)
		for _, test := range []struct {
			verb, selector string
			count          int
		}{
			{"cancel", `"all": true, "dry_run": true`, 5},
			{"cancel", `"labels": {"run": "2"}`, 0},
			{"cancel", `"labels": {"run": "1"}, "group": "g-2"`, 0},
			{"cancel", `"ids": [], "owner": "ann"`, 0},
			{"cancel", `"ids": ["c-1", "c-1", "c-4", "c-99"], "group": "g-1"`, 1},
			{"hold", `"labels": {"run": "1"}`, 2},
			{"prioritize", `"owner": "ann", "priority": 7`, 2},
			{"release", `"group": "g-2"`, 2},
			{"cancel", `"state": "pending"`, 2},
		} {
			s.expect(200, fmt.Sprintf(`{"count":%d}`, test.count), adminToken, "POST /api/v1/containers/"+test.verb, "{"+test.selector+"}")
		}
		s.expect(400, "nothing is selected", adminToken, "POST /api/v1/containers/cancel", `{"ids": [], "labels": {}}`)
		s.expect(400, "priority: required", adminToken, "POST /api/v1/containers/prioritize", `{"all": true}`)
		s.expect(200, `"reasons":{"max_nodes":2}`, adminToken, "GET /api/v1/status", "")
		s.expect(200, `"priority":7`, adminToken, "GET /api/v1/containers/c-5", "")
		s.expect(200, `"next_cursor":"4"`, adminToken, "GET /api/v1/containers?state=queued&limit=1", "")
		s.expect(200, `"next_cursor":""`, adminToken, "GET /api/v1/containers?state=queued&limit=1&cursor=4", "")
	})
}

func TestAnIdempotencyKeySubmitsOnce(t *testing.T) {
	s := serve(t, "runtime: process")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			got, err := s.admin.SubmitOnce(t.Context(), "key", container.Request{Command: []string{"true"}, Count: 2})
			if fmt.Sprint(got) != "{[c-1 c-2] [g-1]}" {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
	callers.Wait()
	s.expect(422, "different submission", adminToken, submit, something, "Idempotency-Key", "key")
	s.expect(201, "c-3", s.token("ann", api.User), submit, something, "Idempotency-Key", "key")
}

func TestWhatEachRuntimeAccepts(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/absent")
	const withImage = `{"containers": [{"command": ["true"], "image": "ubuntu:24.04"}]}`
	auto := serve(t, "")
	auto.expect(201, "c-1", adminToken, submit, something)
	auto.expect(403, "only an admin may run a plain process", auto.token("ann", api.User), submit, something)
	auto.expect(400, "start Docker or Podman", adminToken, submit, withImage)
	serve(t, "runtime: docker").expect(400, "containers[0].image: required", adminToken, submit, something)
	serve(t, "runtime: process").expect(201, "c-1", adminToken, submit, withImage)
}

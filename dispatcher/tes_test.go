package dispatcher_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	createTask = "POST /ga4gh/tes/v1/tasks"
	anExecutor = `"executors": [{"image": "alpine", "command": ["true"]}]`
)

func (s *server) expectJSON(token, request, want string) {
	s.Helper()
	var got, wanted map[string]any
	_, reply := s.call(token, request, "")
	s.must(json.Unmarshal([]byte(want), &wanted))
	if err := json.Unmarshal([]byte(reply), &got); err != nil {
		s.Fatalf("%s: %s", request, reply)
	}
	delete(got, "creation_time")
	if diff := cmp.Diff(wanted, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", request, diff)
	}
}

func TestATaskIsShownAsItWasSubmitted(t *testing.T) {
	s := serve(t, "runtime: process\nstorage: {allow: [/data]}")
	s.expect(200, `{"id":"c-1"}`, adminToken, createTask, `{"id": 7, "state": "COMPLETE", "unknown": 1, "name": "n", "description": "d",
		"tags": {"a=b": "<c>", "empty": null}, "volumes": ["/vol"],
		"inputs": [{"path": "/in", "content": "text", "url": "gs://ignored"}], "outputs": [{"path": "/out/*", "path_prefix": "/out", "url": "/data/{index}"}],
		"resources": {"cpu_cores": 2, "ram_gb": 1.5, "preemptible": false, "zones": ["anywhere"], "backend_parameters_strict": false,
			"backend_parameters": {"Priority": 5, "timeout": "90", "internal_path_prefix": "x"}},
		"executors": [{"image": "alpine", "command": ["true"], "env": {"K": "secret"}, "ignore_error": false}]}`)
	task := func(content, executor, log string) string {
		return fmt.Sprintf(`{"id": "c-1", "state": "QUEUED", "name": "n", "description": "d", "tags": {"a=b": "<c>", "empty": ""}, "volumes": ["/vol"],
			"inputs": [{"path": "/in", "url": "gs://ignored" %s}], "outputs": [{"path": "/out/*", "path_prefix": "/out", "url": "/data/{index}"}],
			"resources": {"cpu_cores": 2, "ram_gb": 1.5, "preemptible": false, "zones": ["anywhere"], "backend_parameters": {"Priority": "5", "timeout": "90"}},
			"executors": [{"image": "alpine", %s}], "logs": [{"logs": [], "outputs": [] %s}]}`, content, executor, log)
	}
	const command = `"command": ["true"], "env": {"K": "secret"}`
	const logs = `, "system_logs": ["waiting (max_nodes): pool.max_nodes is 0, and allows no more nodes; it waits until that is raised",
		"the backend parameter \"internal_path_prefix\" is not supported, and was ignored"]`
	s.expectJSON(adminToken, "GET /v1/tasks/c-1", `{"id": "c-1", "state": "QUEUED"}`)
	s.expectJSON(adminToken, "GET /v1/tasks/c-1?view=BASIC", task("", command, ""))
	s.expectJSON(adminToken, "GET /v1/tasks/c-1?view=FULL", task(`, "content": "text"`, command, logs))
	s.expectJSON(s.token("vic", api.Viewer), "GET /v1/tasks/c-1?view=FULL", task("", `"command": []`, logs))

	c, err := s.admin.Container(t.Context(), 1)
	s.must(err)
	if got := fmt.Sprint(c.Resources, c.Priority, c.Timeout, c.Image); got != "cpus 2, memory 1536MiB, disk 1MiB 5 1m30salpine" {
		t.Errorf("its container has %s", got)
	}
	s.expect(404, "no task", s.token("ann", api.User), "GET /v1/tasks/c-1", "")
	s.expect(404, "no task", s.token("ann", api.User), "POST /v1/tasks/c-1:cancel", "")
	for range 2 {
		s.expect(200, "{}", adminToken, "POST /v1/tasks/c-1:cancel", "null")
	}
	s.expect(200, "CANCELED", adminToken, "GET /v1/tasks/c-1", "")
	s.expectJSON(adminToken, "GET /v1/tasks/service-info", `{"name": "berth", "doc": "A cloud autoscaling container dispatcher", "storage": ["file:///data"]}`)
	s.expect(200, `"artifact":"tes"`, adminToken, "GET /ga4gh/tes/v1/service-info", "")
}

func TestABadTaskNamesItsField(t *testing.T) {
	s := serve(t, "runtime: process\nstorage: {allow: ['/data/{owner}', 'https://example.com/open']}")
	for fields, want := range map[string]string{
		`"executors": []`:                      "executors: required",
		`"executors": [{"command": ["x"]}]`:    "executors[0].image: required",
		`"executors": [{"image": "alpine"}]`:   "executors[0].command: required",
		`"executors": [{"command": "x"}]`:      "executors.command: a JSON string",
		anExecutor + `, "volumes": ["vol"]`:    `volumes[0]: "vol" is not an absolute path`,
		anExecutor + `, "volumes": ["/proc/"]`: `volumes[0]: "/proc/" is the system's own`,

		anExecutor + `, "inputs": [{"path": "/a"}]`:                                                      "inputs[0].url: give either",
		anExecutor + `, "inputs": [{"path": "/a", "url": "/data/admin/../bob/x"}]`:                       "inputs[0].url: /data/admin/../bob/x is outside storage.allow",
		anExecutor + `, "inputs": [{"path": "/a", "url": "file:///data/admin/%2e%2e/bob/x"}]`:            "outside storage.allow",
		anExecutor + `, "inputs": [{"path": "/a", "url": "https://example.com/opener?key=k"}]`:           "https://example.com/opener is outside storage.allow",
		anExecutor + `, "inputs": [{"path": "/a", "url": "https://example.com@example.org/open"}]`:       "outside storage.allow",
		anExecutor + `, "inputs": [{"path": "/a", "url": "https://example.com/open/%252e%252e/closed"}]`: "no .. in it",
		anExecutor + `, "outputs": [{"path": "/a", "url": "https://example.com/open/x"}]`:                "outputs[0].url: the web is only read",
		anExecutor + `, "outputs": [{"path": "/a/*", "url": "/data/admin"}]`:                             "outputs[0].path_prefix: required",
		anExecutor + `, "outputs": [{"path": "/a/[b*", "path_prefix": "/a", "url": "/data/admin"}]`:      `outputs[0].path: "/a/[b*" is not a pattern`,
		anExecutor + `, "outputs": [{"path": "/a\\[/*", "path_prefix": "/a\\[", "url": "/data/admin"}]`:  "has a backslash",
		anExecutor + `, "outputs": [{"path": "/a", "url": "/data/admin/a", "type": "LINK"}]`:             "outputs[0].type",

		anExecutor + `, "resources": {"cpu_cores": 9}`:                                                           "resources.cpu_cores: 9 is more than any",
		anExecutor + `, "resources": {"zones": [""]}`:                                                            "resources.zones",
		anExecutor + `, "resources": {"ram_gb": -1}`:                                                             "resources.ram_gb: -1 is out of range",
		anExecutor + `, "resources": {"backend_parameters": {"GPUs": "1"}}`:                                      "resources.backend_parameters.gpus: 1 is more than",
		anExecutor + `, "resources": {"backend_parameters": {"timeout": "soon"}}`:                                "resources.backend_parameters.timeout",
		anExecutor + `, "resources": {"backend_parameters": {"VmSize": "x"}, "backend_parameters_strict": true}`: "VmSize: not supported",
	} {
		s.expect(400, want, adminToken, createTask, "{"+fields+"}")
	}
	for _, query := range []string{"view=ALL", "state=DONE", "page_size=2048", "page_size=-1", "page_token=x", "tag_value=alone"} {
		s.expect(400, strings.Split(query, "=")[0], adminToken, "GET /v1/tasks?"+query, "")
	}
	s.expect(404, "no task", adminToken, "GET /v1/tasks/nothing", "")
	s.expectJSON(adminToken, "GET /v1/tasks", `{"tasks": []}`)
}

func TestTasksAreFilteredAndPaged(t *testing.T) {
	s := serve(t, "runtime: process")
	ann := s.token("ann", api.User)
	for i, tags := range []string{`"foo": "bar"`, `"foo": "bat"`, `"foo": ""`, `"foo": "bar", "baz": "bat"`, ``} {
		s.expect(200, "", ann, createTask, fmt.Sprintf(`{"name": "é%%_%d", "tags": {%s}, %s}`, i/2, tags, anExecutor))
	}
	s.expect(200, "", adminToken, createTask, `{"tags": {"foo": "bar"}, `+anExecutor+`}`)
	s.expect(200, "", ann, "POST /v1/tasks/c-2:cancel", "")
	for query, want := range map[string]string{
		"": "12345", "tag_key=foo": "1234", "tag_key=foo&tag_value=bar": "14", "tag_key=foo&tag_value=&tag_key=baz&tag_value=bat": "4",
		"tag_key=foo&tag_value=bar&tag_key=foo&tag_value=bat": "", "name_prefix=%C3%A9%25_1": "34", "name_prefix=%C3%A9_": "", "name_prefix=%C3%89": "",
		"state=QUEUED": "1345", "state=CANCELED&tag_key=foo": "2", "state=INITIALIZING": "", "state=PREEMPTED": "", "view=FULL&unknown=1": "12345",
	} {
		got := ""
		for token, more := "", true; more; more = token != "" {
			var page struct {
				Tasks []struct{ ID string }
				Next  string `json:"next_page_token"`
			}
			_, reply := s.call(ann, "GET /v1/tasks?page_size=2&"+query+"&page_token="+token, "")
			s.must(json.Unmarshal([]byte(reply), &page))
			for _, task := range page.Tasks {
				got += task.ID[2:]
			}
			token = page.Next
		}
		if got != want {
			t.Errorf("%s lists %s, want %s", query, got, want)
		}
	}
}

func TestDiskIsReservedForTheInputs(t *testing.T) {
	dir := t.TempDir()
	s := serve(t, "runtime: process\nstorage: {allow: ["+dir+"]}")
	for name, size := range map[string]container.Bytes{"a/1": 3 * container.GiB, "a/2": container.GiB + 1, "huge": 11 * container.GiB} {
		s.must(os.MkdirAll(filepath.Join(dir, "a"), 0o700))
		s.must(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		s.must(os.Truncate(filepath.Join(dir, name), int64(size)))
	}
	task := func(name string) string {
		return fmt.Sprintf(`{"inputs": [{"path": "/in", "url": "%s/%s"}, {"path": "/later", "url": "%[1]s/absent"}], %[3]s}`, dir, name, anExecutor)
	}
	s.expect(200, "c-1", adminToken, createTask, task("a"))
	s.expect(200, `"disk":"4608MiB"`, adminToken, "GET /api/v1/containers/c-1", "")
	s.expect(400, "raised to hold the inputs", adminToken, createTask, task("huge"))
}

package dispatcher_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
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

// expectJSON checks that the reply to a request is the given JSON object, apart from its creation_time.
func (s *server) expectJSON(token, request, wantJSON string) {
	s.Helper()
	var want map[string]any
	s.must(json.Unmarshal([]byte(wantJSON), &want))

	_, reply := s.call(token, request, "")
	var got map[string]any
	if err := json.Unmarshal([]byte(reply), &got); err != nil {
		s.Fatalf("%s: %s", request, reply)
	}
	delete(got, "creation_time")
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", request, diff)
	}
}

// submittedTask includes fields that only the server may set, an unknown field, and an unsupported parameter.
const submittedTask = `{
	"id": 7, "state": "COMPLETE", "descr": 1,
	"name": "n", "description": "d", "tags": {"a=b": "<c>", "empty": null}, "volumes": ["/vol"],
	"inputs": [{"path": "/in", "content": "text", "url": "gs://ignored"}],
	"outputs": [{"path": "/out/*", "path_prefix": "/out", "url": "/data/{index}"}],
	"resources": {"cpu_cores": 2, "ram_gb": 1.5, "preemptible": false, "zones": ["anywhere"],
		"backend_parameters_strict": false,
		"backend_parameters": {"Priority": 5, "timeout": "90", "internal_path_prefix": "x"}},
	"executors": [{"image": "alpine", "command": ["true"], "env": {"K": "secret"}, "ignore_error": false}]}`

// shownTask returns submittedTask as the server shows it, given the parts that depend on the view and the role.
func shownTask(inputFields, executorFields, logFields string) string {
	return fmt.Sprintf(`{
		"id": "c-1", "state": "QUEUED",
		"name": "n", "description": "d", "tags": {"a=b": "<c>", "empty": ""}, "volumes": ["/vol"],
		"inputs": [{"path": "/in", "url": "gs://ignored" %s}],
		"outputs": [{"path": "/out/*", "path_prefix": "/out", "url": "/data/{index}"}],
		"resources": {"cpu_cores": 2, "ram_gb": 1.5, "preemptible": false, "zones": ["anywhere"],
			"backend_parameters": {"Priority": "5", "timeout": "90"}},
		"executors": [{"image": "alpine", %s}],
		"logs": [{"logs": [], "outputs": [] %s}]}`, inputFields, executorFields, logFields)
}

func TestATaskCanWaitForOthersToEnd(t *testing.T) {
	t.Parallel()
	s := serve(t, "runtime: process")
	afterEnded := func(ids string) string {
		return `{"resources": {"backend_parameters": {"after_ended": "` + ids + `"}}, ` + anExecutor + `}`
	}
	s.expect(200, "c-1", adminToken, createTask, "{"+anExecutor+"}")
	s.expect(400, "resources.backend_parameters.after_ended: admin has no c-9", adminToken, createTask, afterEnded("c-1, c-9"))
	s.expect(200, "c-2", adminToken, createTask, afterEnded("c-1"))
	s.expect(200, "it waits for c-1 to end", adminToken, "GET /ga4gh/tes/v1/tasks/c-2?view=FULL", "")

	s.expect(200, "", adminToken, "POST /ga4gh/tes/v1/tasks/c-1:cancel", "")
	s.expect(200, `"state":"queued"`, adminToken, "GET /api/v1/containers/c-2", "")
}

func TestATaskCanDependOnOthers(t *testing.T) {
	t.Parallel()
	s := serve(t, "runtime: process")
	after := func(ids string) string {
		return `{"resources": {"backend_parameters": {"after": "` + ids + `"}}, ` + anExecutor + `}`
	}
	s.expect(200, "c-1", adminToken, createTask, "{"+anExecutor+"}")
	s.expect(400, "resources.backend_parameters.after: admin has no c-9", adminToken, createTask, after("c-1, c-9"))
	s.expect(200, "c-2", adminToken, createTask, after("c-1"))
	s.expect(200, "QUEUED", adminToken, "GET /ga4gh/tes/v1/tasks/c-2", "")

	s.expect(200, "", adminToken, "POST /ga4gh/tes/v1/tasks/c-1:cancel", "")
	s.expect(200, "CANCELED", adminToken, "GET /ga4gh/tes/v1/tasks/c-2", "")
}

func TestTaskIsShownAsItWasSubmitted(t *testing.T) {
	const (
		content    = `, "content": "text"`
		command    = `"command": ["true"], "env": {"K": "secret"}`
		noCommand  = `"command": []`
		systemLogs = `, "system_logs": [
			"waiting (max_nodes): pool.max_nodes is 0, and allows no more nodes; it waits until that is raised",
			"the field \"descr\" is unknown, and was ignored; did you mean \"description\"?",
			"the backend parameter \"internal_path_prefix\" is not supported, and was ignored"]`
	)
	s := serve(t, "runtime: process\nstorage: {allow: [/data]}")
	s.expect(200, `{"id":"c-1"}`, adminToken, createTask, submittedTask)

	s.expectJSON(adminToken, "GET /v1/tasks/c-1", `{"id": "c-1", "state": "QUEUED"}`)
	s.expectJSON(adminToken, "GET /v1/tasks/c-1?view=BASIC", shownTask("", command, ""))
	s.expectJSON(adminToken, "GET /v1/tasks/c-1?view=FULL", shownTask(content, command, systemLogs))
	s.expectJSON(s.token("vic", api.Viewer), "GET /v1/tasks/c-1?view=FULL", shownTask("", noCommand, systemLogs))

	stored, err := s.admin.Container(t.Context(), 1)
	s.must(err)
	if len(stored.Warnings) != 2 || !strings.Contains(stored.Warnings[0], `"descr" is unknown`) {
		t.Errorf("the task's container has the warnings %q, want the task's two", stored.Warnings)
	}
	got := fmt.Sprintf("%v, priority %d, timeout %v, %s", stored.Resources, stored.Priority, stored.Timeout, stored.Image)
	if want := "cpus 2, memory 1536MiB, disk 1MiB, priority 5, timeout 1m30s, alpine"; got != want {
		t.Errorf("the task's container has %q, want %q", got, want)
	}
}

func TestCancellingATask(t *testing.T) {
	s := serve(t, "runtime: process")
	s.expect(200, "c-1", adminToken, createTask, "{"+anExecutor+"}")

	otherOwner := s.token("ann", api.User)
	s.expect(404, "no task", otherOwner, "GET /v1/tasks/c-1", "")
	s.expect(404, "no task", otherOwner, "POST /v1/tasks/c-1:cancel", "")

	// Cancelling a second time is not an error.
	for range 2 {
		s.expect(200, "{}", adminToken, "POST /v1/tasks/c-1:cancel", "null")
	}
	s.expect(200, "CANCELED", adminToken, "GET /v1/tasks/c-1", "")
}

func TestServiceInfoHasACurrentAndALegacyForm(t *testing.T) {
	s := serve(t, "runtime: process\nstorage: {allow: [/data]}")
	s.expect(200, `"artifact":"tes"`, adminToken, "GET /ga4gh/tes/v1/service-info", "")
	s.expectJSON(adminToken, "GET /v1/tasks/service-info",
		`{"name": "berth", "doc": "A cloud autoscaling container dispatcher", "storage": ["file:///data"]}`)
}

func TestBadTaskNamesItsFieldAndStoresNothing(t *testing.T) {
	input := func(url string) string { return `"inputs": [{"path": "/a", "url": "` + url + `"}]` }
	output := func(fields string) string { return `"outputs": [{` + fields + `}]` }
	resources := func(fields string) string { return `"resources": {` + fields + `}` }
	tests := []struct{ fields, want string }{
		{`"volumes": ["vol"]`, `volumes[0]: "vol" is not an absolute path`},
		{`"volumes": ["/proc/"]`, `volumes[0]: "/proc/" is the system's own`},

		{`"inputs": [{"path": "/a"}]`, "inputs[0].url: give either"},
		{input("/data/admin/../bob/x"), "inputs[0].url: /data/admin/../bob/x is outside storage.allow"},
		{input("file:///data/admin/%2e%2e/bob/x"), "outside storage.allow"},
		{input("https://example.com/opener?key=k"), "https://example.com/opener is outside storage.allow"},
		{input("https://example.com@example.org/open"), "outside storage.allow"},
		{input("https://example.com/open/%252e%252e/closed"), "no .. in it"},

		{output(`"path": "/a", "url": "https://example.com/open/x"`), "outputs[0].url: the web is only read"},
		{output(`"path": "/a/*", "url": "/data/admin"`), "outputs[0].path_prefix: required"},
		{
			output(`"path": "/a/[b*", "path_prefix": "/a", "url": "/data/admin"`),
			`outputs[0].path: "/a/[b*" is not a pattern`,
		},
		{output(`"path": "/a\\[/*", "path_prefix": "/a\\[", "url": "/data/admin"`), "has a backslash"},
		{output(`"path": "/a", "url": "/data/admin/a", "type": "LINK"`), "outputs[0].type"},

		{resources(`"cpu_cores": 9`), "resources.cpu_cores: 9 is more than any"},
		{resources(`"zones": [""]`), "resources.zones"},
		{resources(`"ram_gb": -1`), "resources.ram_gb: -1 is out of range"},
		{resources(`"backend_parameters": {"GPUs": "1"}`), "resources.backend_parameters.gpus: no " + runtime.GOARCH + " instance type has a GPU"},
		{resources(`"backend_parameters": {"timeout": "soon"}`), "resources.backend_parameters.timeout"},
		{resources(`"backend_parameters": {"retry_max": "101"}`), "resources.backend_parameters.retry_max: is 101"},
		{resources(`"backend_parameters": {"retry_exit_codes": "75,256"}`), "resources.backend_parameters.retry_exit_codes: is 256"},
		{resources(`"backend_parameters": {"retry_memory_factor": "101"}`), "resources.backend_parameters.retry_memory_factor: is 101"},
		{resources(`"backend_parameters": {"VmSize": "x"}, "backend_parameters_strict": true`), "VmSize: not supported"},
	}

	s := serve(t, "runtime: process\nstorage: {allow: ['/data/{owner}', 'https://example.com/open']}")
	for _, test := range tests {
		s.expect(400, test.want, adminToken, createTask, "{"+anExecutor+", "+test.fields+"}")
	}
	s.expect(400, "executors: required", adminToken, createTask, `{"executors": []}`)
	s.expect(400, "executors[0].image: required", adminToken, createTask, `{"executors": [{"command": ["x"]}]}`)
	s.expect(400, "executors[0].command: required", adminToken, createTask, `{"executors": [{"image": "alpine"}]}`)
	s.expect(400, "executors.command: a JSON string", adminToken, createTask, `{"executors": [{"command": "x"}]}`)

	s.expectJSON(adminToken, "GET /v1/tasks", `{"tasks": []}`)
}

func TestBadTaskQueryNamesItsParameter(t *testing.T) {
	s := serve(t, "runtime: process")
	queries := []string{"view=ALL", "state=DONE", "page_size=2048", "page_size=-1", "page_token=x", "tag_value=alone"}
	for _, query := range queries {
		parameter, _, _ := strings.Cut(query, "=")
		s.expect(400, parameter, adminToken, "GET /v1/tasks?"+query, "")
	}
	s.expect(404, "no task", adminToken, "GET /v1/tasks/nothing", "")
}

func TestTasksAreFilteredAndPaged(t *testing.T) {
	s := serve(t, "runtime: process")
	ann := s.token("ann", api.User)

	// The names contain % and _, which must not act as SQL wildcards.
	annsTasks := []string{
		`"name": "é%_0", "tags": {"foo": "bar"}`,
		`"name": "é%_0", "tags": {"foo": "bat"}`,
		`"name": "é%_1", "tags": {"foo": ""}`,
		`"name": "é%_1", "tags": {"foo": "bar", "baz": "bat"}`,
		`"name": "é%_2", "tags": {}`,
	}
	for _, fields := range annsTasks {
		s.expect(200, "", ann, createTask, "{"+fields+", "+anExecutor+"}")
	}
	s.expect(200, "", adminToken, createTask, `{"tags": {"foo": "bar"}, `+anExecutor+`}`)
	s.expect(200, "", ann, "POST /v1/tasks/c-2:cancel", "")

	tests := []struct{ query, want string }{
		{"", "c-1 c-2 c-3 c-4 c-5"},
		{"view=FULL&unknown=1", "c-1 c-2 c-3 c-4 c-5"},
		{"tag_key=foo", "c-1 c-2 c-3 c-4"},
		{"tag_key=foo&tag_value=bar", "c-1 c-4"},
		{"tag_key=foo&tag_value=&tag_key=baz&tag_value=bat", "c-4"},
		{"tag_key=foo&tag_value=bar&tag_key=foo&tag_value=bat", ""},
		{"name_prefix=%C3%A9%25_1", "c-3 c-4"}, // é%_1
		{"name_prefix=%C3%A9_", ""},            // é_
		{"name_prefix=%C3%89", ""},             // É
		{"namePrefix=%C3%A9%25_1", "c-3 c-4"},
		{"namePrefix=x&name_prefix=%C3%A9%25_2", "c-5"},
		{"tagKey=foo&tagValue=bar", "c-1 c-4"},
		{"state=8&view=1", "c-2"},
		{"state=QUEUED", "c-1 c-3 c-4 c-5"},
		{"state=CANCELED&tag_key=foo", "c-2"},
		{"state=INITIALIZING", ""},
		{"state=PREEMPTED", ""},
	}
	for _, test := range tests {
		got := strings.Join(s.listTaskIDs(ann, test.query), " ")
		if got != test.want {
			t.Errorf("%q lists %q, want %q", test.query, got, test.want)
		}
	}
}

// listTaskIDs reads every page of a listing, two tasks at a time.
func (s *server) listTaskIDs(token, query string) []string {
	type taskPage struct {
		Tasks         []struct{ ID string }
		NextPageToken string `json:"next_page_token"`
	}

	var ids []string
	pageToken := ""
	for {
		page := get[taskPage](s, token, "/v1/tasks?page_size=2&"+query+"&page_token="+pageToken)
		for _, task := range page.Tasks {
			ids = append(ids, task.ID)
		}
		if page.NextPageToken == "" {
			return ids
		}
		pageToken = page.NextPageToken
	}
}

func TestDiskIsReservedForInputs(t *testing.T) {
	dir := t.TempDir()
	s := serve(t, "runtime: process\nstorage: {allow: ["+dir+"]}")

	// The files are sparse, so they take no room.
	sizes := map[string]container.Bytes{
		"folder/1": 3 * container.GiB,
		"folder/2": container.GiB + 1,
		"huge":     11 * container.GiB,
	}
	s.must(os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	for name, size := range sizes {
		s.must(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		s.must(os.Truncate(filepath.Join(dir, name), int64(size)))
	}

	// Each task also has an input that does not exist yet, which counts as empty.
	taskWithInput := func(name string) string {
		return fmt.Sprintf(`{"inputs": [{"path": "/in", "url": %q}, {"path": "/later", "url": %q}], %s}`,
			filepath.Join(dir, name), filepath.Join(dir, "absent"), anExecutor)
	}

	// Just over 4 GiB is rounded up to 4.5 GiB.
	s.expect(200, "c-1", adminToken, createTask, taskWithInput("folder"))
	s.expect(200, `"disk":"4608MiB"`, adminToken, "GET /api/v1/containers/c-1", "")

	// No instance type has more than 10 GiB.
	s.expect(400, "raised to hold the inputs", adminToken, createTask, taskWithInput("huge"))
}

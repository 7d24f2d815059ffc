package dispatcher_test

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	setDB       = "PUT /api/v1/secrets/db"
	secretValue = `{"value": "hunter2"}`
)

// withFields returns a submission of one request that has some more fields.
func withFields(fields string) string {
	return `{"containers": [{"command": ["true"], ` + fields + `}]}`
}

func TestSecretsBelongToTheirOwner(t *testing.T) {
	t.Parallel()
	s := serve(t, "runtime: process")
	ann := s.token("ann", api.User)
	bob := s.token("bob", api.User)
	usesDB := withFields(`"secrets": {"A": "db"}`)

	s.expect(200, `"owner":"ann"`, ann, setDB, secretValue)
	s.expect(200, `"name":"db"`, ann, "GET /api/v1/secrets", "")
	s.expect(201, "c-1", ann, submit, usesDB)
	s.expect(200, `"secrets":{"A":"db"}`, ann, "GET /api/v1/containers/c-1", "")
	s.expect(400, `containers[0].secrets.A: ann has no secret "DB"; did you mean "db"?`, ann, submit, withFields(`"secrets": {"A": "DB"}`))

	s.expect(200, `{"secrets":[]}`, bob, "GET /api/v1/secrets", "")
	s.expect(400, `bob has no secret "db"; create it`, bob, submit, usesDB)
	s.expect(404, `bob has no secret "db"`, bob, "DELETE /api/v1/secrets/db", "")
	for _, request := range []string{setDB, "GET /api/v1/secrets", "DELETE /api/v1/secrets/db"} {
		s.expect(403, "only an admin", bob, request+"?owner=ann", secretValue)
	}

	s.expect(200, `"owner":"ann"`, adminToken, "GET /api/v1/secrets", "")
	s.expect(400, `admin has no secret "db"`, adminToken, submit, usesDB)
	s.expect(200, `"owner":"bob"`, adminToken, setDB+"?owner=bob", secretValue)
	s.expect(400, "must be true", adminToken, "DELETE /api/v1/secrets", "")
	s.expect(409, "none was deleted", adminToken, "DELETE /api/v1/secrets?unreadable=true", "")
	s.expect(204, "", adminToken, "DELETE /api/v1/secrets/db?owner=ann", "")
	s.expect(201, "c-2", bob, submit, usesDB)
	s.expect(400, "ann has no secret", ann, submit, usesDB)
}

func TestABadSecretIsRefusedWithoutBeingQuoted(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	const malformed = `of the form {"value": "TEXT"}`
	tests := []struct{ request, body, want string }{
		{setDB, `hunter2`, malformed},
		{setDB, `"hunter2"`, malformed},
		{setDB, `{"hunter2": ""}`, malformed},
		{setDB, `{"value": hunter2}`, malformed},
		{setDB, `{"value": ["hunter2"]}`, malformed},
		{setDB, `{"value": "hunter2\q"}`, malformed},
		{setDB, `{"value": "hunter2\udcff"}`, malformed},
		{setDB, "{\"value\": \"hunter2\xff\"}", malformed},
		{setDB, `{"value": "hunter2\u0000"}`, "NUL"},
		{setDB, `{"value": ""}`, "empty"},
		{setDB, `{"value": "hunter2` + strings.Repeat("x", container.MaxSecretBytes) + `"}`, "limit of 64KiB"},
		{setDB + "=hunter2", secretValue, "not the name of a secret"},
		{submit, withFields(`"secrets": {"A": "hunter2!"}`), "secrets.A: it is not the name of a secret"},
		{submit, withFields(`"secrets": {"A=hunter2": "db"}`), `must not be empty or contain "="`},
		{submit, withFields(`"secrets": {"BERTH_INDEX": "db"}`), "berth sets BERTH_INDEX"},
		{submit, withFields(`"secrets": {"A": "db"}, "env": {"A": "hunter2"}`), "env sets this variable too"},
	}
	for _, test := range tests {
		status, reply := s.call(adminToken, test.request, test.body)
		if status != 400 || !strings.Contains(reply, test.want) || strings.Contains(reply, "hunter") {
			t.Errorf("%s %.80s: got %d %s, want 400 and %q", test.request, test.body, status, reply, test.want)
		}
	}
	s.expect(200, "db", adminToken, setDB, `{"value": "\uFFFD and `+"\ufffd"+` may be meant"}`)
}

func TestSecretsFromDefaultsAndTasks(t *testing.T) {
	t.Parallel()
	s := serveWith(t, dispatcher.Options{}, `runtime: process
pool: {max_nodes: 0}
defaults: {secrets: {A: cluster, B: cluster, C: cluster, D: cluster}}
owners: {admin: {defaults: {secrets: {B: owner, C: owner}}}}`)
	s.expect(400, `no secret "cluster", which the setting defaults.secrets asks for`, adminToken, submit, something)
	for _, name := range []string{"cluster", "owner", "C"} {
		s.expect(200, name, adminToken, "PUT /api/v1/secrets/"+name, secretValue)
	}

	task := func(secrets string) string {
		return `{"executors": [{"image": "a", "command": ["true"], "env": {"D": "plain"}}],
			"resources": {"backend_parameters_strict": true, "backend_parameters": {"secrets": "` + secrets + `"}}}`
	}
	s.expect(200, `"secrets"`, adminToken, "GET /v1/service-info", "")
	s.expect(400, `backend_parameters.secrets: admin has no secret "absent"`, adminToken, "POST /v1/tasks", task("E=absent"))
	s.expect(400, "given twice", adminToken, "POST /v1/tasks", task("C,C=owner"))
	s.expect(200, "c-1", adminToken, "POST /v1/tasks", task("C, E = owner"))

	want := map[string]string{"A": "cluster", "B": "owner", "C": "C", "E": "owner"}
	if got := get[api.Container](s, adminToken, "/api/v1/containers/c-1").Secrets; !maps.Equal(got, want) {
		t.Errorf("the secrets are %v, want %v", got, want)
	}
}

// The manual agent's hello lists no capabilities, like that of the first release.
func TestAnOlderAgentIsNotGivenSecrets(t *testing.T) {
	t.Parallel()
	s, nodes := serveWithNodes(t)
	s.expect(200, "db", adminToken, setDB, secretValue)
	s.expect(201, "c-2", adminToken, submit,
		`{"containers": [{"command": ["true"], "secrets": {"A": "db"}, "priority": 1}, {"command": ["true"]}]}`)
	if agent := nodes.nextAgent(s); agent.attempt.Container != 2 {
		t.Errorf("the agent was given %s", agent.attempt)
	}
}

func TestNodesMayNotBeOfferedTheKeyForSecrets(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.Symlink(dir, dir+"/link"); err != nil {
		t.Fatal(err)
	}

	refused := map[string]bool{
		"mounts: {m: {path: DIR/link}}":                                                  true,
		"mounts: {m: {path: DIR/state/secrets.key}}":                                     true,
		"mounts: {m: {path: DIR/keys}}\nsecrets: {key_file: DIR/link/keys/key}":          true,
		"storage: {allow: [DIR], shared: [DIR/keys]}\nsecrets: {key_file: DIR/keys/key}": true,
		"storage: {allow: [DIR], shared: [DIR]}":                                         false,
		"mounts: {m: {path: DIR/key}}\nsecrets: {key_file: DIR/keys/key}":                false,
	}
	for settings, want := range refused {
		c, err := config.Parse([]byte(strings.ReplaceAll("runtime: process\nstate_dir: DIR/state\n"+settings, "DIR", dir)))
		if err == nil {
			_, err = dispatcher.Resolve(t.Context(), c)
		}
		if (err != nil) != want || want && !strings.Contains(err.Error(), "holds the key for secrets") {
			t.Errorf("%s: got the error %v, want a refusal: %t", settings, err, want)
		}
	}
}

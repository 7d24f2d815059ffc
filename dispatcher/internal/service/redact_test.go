package service

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// containerWithSecrets has the word "secret" in every place that can hold one.
func containerWithSecrets() api.Container {
	command := []string{"echo", "secret"}
	env := map[string]string{"KEY": "secret"}
	return api.Container{
		Command:   command,
		Env:       env,
		Executors: []container.Executor{{Image: "alpine", Command: command, Env: env}},
		Inputs: []container.Input{
			{Path: "/inline", Content: new("secret")},
			{Path: "/signed", URL: "https://ann:secret@example.com/in?signature=secret"},
		},
	}
}

func toJSON[Value any](t *testing.T, value Value) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

// The containers of a group share slices, so redacting one must leave the others as they were.
func TestRedactionRemovesEverySecretAndChangesNothingShared(t *testing.T) {
	original := containerWithSecrets()

	plain := original
	redactContainer(&plain)
	details := ContainerDetails{Container: original}
	redactDetails(&details)

	for _, shown := range []string{toJSON(t, plain), toJSON(t, details)} {
		if strings.Contains(shown, "secret") || !strings.Contains(shown, "example.com/in") {
			t.Errorf("the redacted container is %s", shown)
		}
	}
	if got := toJSON(t, original); got != toJSON(t, containerWithSecrets()) {
		t.Errorf("the original became %s", got)
	}
}

func TestRedactingAStoredTask(t *testing.T) {
	got := redactTask(`{"name": "n",
		"executors": [{"image": "alpine", "command": ["secret"], "env": {"KEY": "secret"}}],
		"inputs": [{"path": "/in", "url": "https://example.com/in?signature=secret"}]}`)
	const want = `{"executors":[{"image":"alpine"}],"inputs":[{"path":"/in","url":"https://example.com/in"}],"name":"n"}`
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	if got := redactTask(`{"executors": "secret"}`); got != "" {
		t.Errorf("a task that cannot be parsed became %s", got)
	}
}

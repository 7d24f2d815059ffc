package tes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/internal/protocol/capability"
)

func TestInputsAreMadeReadOnlyByAParameterOrADefault(t *testing.T) {
	const task = `{"executors": [{"image": "a", "command": ["true"]}], "resources": {"backend_parameters": {%s}}, "inputs": [
		{"url": "/a", "path": "/ref/a"}, {"url": "/b", "path": "/refs"}, {"content": "c", "path": "/script"}]}`
	settings := config.Config{
		Defaults: config.Defaults{ReadOnlyInputs: new(true)},
		Owners:   map[string]config.Owner{"bob": {Defaults: config.Defaults{ReadOnlyInputs: new(false)}}},
	}

	for _, test := range []struct{ owner, parameter, want string }{
		{"ann", ``, "/ref/a /refs"},
		{"ann", `"read_only_inputs": false`, ""},
		{"ann", `"read_only_inputs": "/ref/, /script, /absent"`, "/ref/a /script"},
		{"bob", ``, ""},
		{"bob", `"read_only_inputs": "True"`, "/ref/a /refs"},
	} {
		request, _, err := parseTask(fmt.Appendf(nil, task, test.parameter))
		if err != nil {
			t.Fatal(err)
		}
		request.Owner = test.owner
		settings.Fill(&request)

		var readOnly []string
		for _, input := range request.Inputs {
			if input.IsReadOnly() {
				readOnly = append(readOnly, input.Path)
			}
		}
		needsNewAgent := request.Needs().Capabilities.Has(capability.ReadOnlyInputs)
		if got := strings.Join(readOnly, " "); got != test.want || needsNewAgent != (got != "") {
			t.Errorf("%+v: got %q, and needing the capability is %t", test, got, needsNewAgent)
		}
	}

	if _, _, err := parseTask(fmt.Appendf(nil, task, `"read_only_inputs": "yes"`)); err == nil {
		t.Error("a word that is not a path was accepted")
	}
}

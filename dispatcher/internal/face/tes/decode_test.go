package tes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/berth-dispatch/berth/dispatcher/internal/service"
)

const anExecutor = `"executors": [{"image": "a", "command": ["true"]}]`

// The request includes the task as it will be shown, so this also checks that replies have the specification's forms.
func TestEverySpellingGivesTheSameRequest(t *testing.T) {
	const specified = `{"tags": {"runId": "1"},
		"inputs": [{"path": "/in", "url": "/d/in", "type": "FILE", "streamable": true}],
		"outputs": [{"path": "/out/*", "path_prefix": "/out", "url": "/d", "type": "DIRECTORY"}],
		"resources": {"cpu_cores": 4, "ram_gb": 8, "disk_gb": 0.5, "preemptible": false,
			"backend_parameters": {"GPUs": "1"}, "backend_parameters_strict": true},
		"executors": [{"image": "a", "command": ["true"], "env": {"cpuCores": "é"}, "ignore_error": true}]}`
	want, _, err := parseTask([]byte(specified))
	if err != nil || want.Executors[0].Env["cpuCores"] != "é" || !strings.Contains(want.Task, "runId") {
		t.Fatalf("got %+v, %v", want, err)
	}

	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(specified)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(specified) }
	for name, body := range map[string]string{
		"camelCase": replace("path_prefix", "pathPrefix", "cpu_cores", "cpuCores", "ram_gb", "ramGb", "disk_gb", "diskGB",
			"backend_parameters_strict", "backendParametersStrict", "backend_parameters", "backendParameters",
			"ignore_error", "ignoreError", "executors", "Executors"),
		"strings":        replace(": 4", `: "4"`, ": 8", `: " 8.0"`, ": 0.5", `: "5e-1"`, ": true", `: "True"`, ": false", `: "false"`),
		"fractions":      replace(": 4", ": 4.0"),
		"enum numbers":   replace(`"FILE"`, "0", `"DIRECTORY"`, "1"),
		"enum case":      replace(`"FILE"`, `"file"`),
		"both spellings": replace(`"ram_gb": 8`, `"ramGb": 8, "ram_gb": 8, "cpuCores": null`),
		"echoed fields":  replace(`"tags"`, `"id": 1, "state": 5, "logs": [{"x": 1}], "creationTime": "now", "tags"`),
		"UTF-8 mark":     "\ufeff" + specified,
		"UTF-16":         utf16,
	} {
		got, _, err := parseTask([]byte(body))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestWholeParametersMayHaveAZeroFraction(t *testing.T) {
	got, _, err := parseTask([]byte(`{"resources": {"backend_parameters": {"gpus": 2.0, "timeout": "60.0"}}, ` + anExecutor + `}`))
	if err != nil || got.Resources.GPUs != 2 || got.Timeout.String() != "1m" {
		t.Errorf("got %d GPUs and the timeout %v: %v", got.Resources.GPUs, got.Timeout, err)
	}
}

func TestTheSpecifiedSpellingWins(t *testing.T) {
	for _, fields := range []string{`"cpu_cores": 2, "cpuCores": 4`, `"cpuCores": 4, "cpu_cores": 2`} {
		got, err := decodeTask([]byte(`{"resources": {` + fields + `}}`))
		want := []string{`the field "resources.cpuCores" was ignored, because "cpu_cores" is given too, with another value`}
		if err != nil || got.Resources.CPUCores != 2 || !cmp.Equal(got.Warnings, want) {
			t.Errorf("%s: got %+v with %q: %v", fields, got.Resources, got.Warnings, err)
		}
	}
}

func TestUnknownFieldsAreWarnedOf(t *testing.T) {
	got, err := decodeTask([]byte(`{"ramGb": 8, "warnings": ["forged"],
		"inputs": [{"path": "/a"}, {"paht": "/b"}, {"paht": "/c"}],
		"resources": {"cpus": 4, "gpus": 1, "memory": "secret"}}`))
	want := []string{
		`the field "ramGb" is unknown, and was ignored; it belongs in resources`,
		`the field "warnings" is unknown, and was ignored; the known ones are ` +
			`name, description, inputs, outputs, resources, executors, volumes, tags`,
		`the field "inputs[1].paht" is unknown, and was ignored; did you mean "path"? (and 1 more like it)`,
		`the field "resources.cpus" is unknown, and was ignored; did you mean "cpu_cores"?`,
		`the field "resources.gpus" is unknown, and was ignored; it belongs in resources.backend_parameters`,
		`the field "resources.memory" is unknown, and was ignored; the known ones are ` +
			`cpu_cores, preemptible, ram_gb, disk_gb, zones, backend_parameters, backend_parameters_strict`,
	}
	if diff := cmp.Diff(want, got.Warnings); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestWarningsAreBounded(t *testing.T) {
	var members strings.Builder
	for i := range 500 {
		fmt.Fprintf(&members, `"%d%s": "1", `, i, strings.Repeat("x", 200))
	}
	request, _, err := parseTask(fmt.Appendf(nil, `{%s "resources": {"backend_parameters": {%[1]s "gpus": 0}}, %s}`,
		members.String(), anExecutor))
	isCounted := strings.Contains(request.Task, "480 more fields") && strings.Contains(request.Task, "480 more backend")
	if err != nil || !isCounted || len(request.Task) > 10<<10 {
		t.Errorf("%v; the stored task has %d bytes: %.2000s", err, len(request.Task), request.Task)
	}
}

func TestBadValuesAreRefusedInEverySpelling(t *testing.T) {
	for fields, want := range map[string]string{
		`"resources": {"ramGb": "8GB"}`:                        `resources.ram_gb: "8GB" is not a number`,
		`"resources": {"ramGb": "NaN"}`:                        `resources.ram_gb: "NaN" is not a number`,
		`"resources": {"diskGb": "Infinity"}`:                  "resources.disk_gb: +Inf is out of range",
		`"resources": {"cpuCores": true}`:                      "resources.cpu_cores: a JSON bool",
		`"resources": {"preemptible": "maybe"}`:                `resources.preemptible: "maybe" is neither`,
		`"resources": {"backendParameters": {"gpus": 1.5}}`:    `gpus: "1.5" is not a whole number`,
		`"resources": []`:                                      "resources: a JSON array",
		`"inputs": {}`:                                         "inputs: a JSON object",
		`"inputs": [{"path": "/a", "content": "", "type": 2}]`: `inputs[0].type: "2" is neither`,
	} {
		_, _, err := parseTask([]byte("{" + fields + ", " + anExecutor + "}"))
		if err == nil || service.AsError(err).Kind != service.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", fields, err, want)
		}
	}
}

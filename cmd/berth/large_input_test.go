package main

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
)

func TestLargeInputs(t *testing.T) {
	t.Parallel()
	s := startServer(t, noNodes)
	tooManyWords := strings.Repeat("a ", 1_000_001)
	request := "- command: [echo, 010]\n"
	writeFiles(t, s.dir, map[string]string{
		"command.json":   `{"containers": [{"command": "` + tooManyWords + `"}]}`,
		"executors.json": `{"containers": [{"executors": [{"command": "` + tooManyWords + `"}]}]}`,
		"gates.yaml":     "dependencies:\n  gates:\n    ready: " + tooManyWords,
		"index.json":     `{"containers": [{"command": "a", "wait_for": ["` + strings.Repeat("{index}", 500_000) + `"]}]}`,
		"mistake.yaml":   "containers:\n" + strings.Repeat(request, 2000) + "- comand: [a]\n",
		"work.yaml":      strings.Repeat(request, 2000) + "---\n---\ncommand: [last]\n",
	})

	const overLimit = ": this has over 1000000 items"
	assertContains(t, s.postFile("command.json"), "containers[0].command"+overLimit)
	assertContains(t, s.postFile("executors.json"), "containers[0].executors[0].command"+overLimit)
	assertContains(t, s.postFile("index.json"), "containers[0].wait_for[0]: is 3500000 bytes long")
	s.mustFail("submit command.json", "line 1: containers[0].command"+overLimit)
	s.mustFail("config check --config gates.yaml", "line 3: dependencies.gates.ready"+overLimit)
	s.mustFail("submit mistake.yaml", `line 2002: containers[2000].comand: unknown field; did you mean "command"?`)

	assertContains(t, s.mustRun("submit work.yaml"), "submitted 2001 containers")
	for id, want := range map[container.ID][]string{2000: {"echo", "010"}, 2001: {"last"}} {
		found, err := s.Container(t.Context(), id)
		must(t, err)
		assertEqual(t, found.Command, want)
	}
}

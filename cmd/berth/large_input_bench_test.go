package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// A repetitiveFile is a file that has one part many times. In the part, each # stands for its number.
type repetitiveFile struct {
	name                   string
	opening, part, closing string
	parts                  int  // At the larger of the two sizes.
	isPosted               bool // It is sent straight to the API, rather than by berth submit.
}

func largeInputs() []repetitiveFile {
	const (
		jsonRequest = `{"name": "job-#", "command": ["echo", "#"], "resources": {"cpus": 1, "memory": "100MiB"}, ` +
			`"labels": {"batch": "a"}}` + "\n"
		yamlRequest = "  name: job-#\n  command: [echo, '#']\n  resources:\n    cpus: 1\n    memory: 100MiB\n" +
			"  labels:\n    batch: a\n"
	)
	return []repetitiveFile{
		{name: "short-items", opening: "command:\n", part: "- a\n", parts: 3_750_000},
		{name: "short-items-flow", opening: "command: [", part: "a, ", closing: "]", parts: 5_000_000},
		{name: "long-items", opening: "command:\n", part: "- abcdefghijklm\n", parts: 940_000},
		{name: "requests-json", part: jsonRequest, parts: 100_000},
		{name: "requests-yaml", part: "-\n" + yamlRequest, parts: 100_000},
		{name: "requests-documents", part: "---\n" + yamlRequest, parts: 100_000},
		{name: "requests-mistake", part: "-\n" + yamlRequest, closing: " oops: 1\n", parts: 100_000},
		{name: "tiny-requests", part: "- command: [a]\n", parts: 1_000_000},
		{name: "keys", opening: "command: [a]\nenv:\n", part: "  K#: v\n", parts: 200_000},
		{
			name: "words", opening: `{"containers": [{"command": "`, part: "a ", closing: `"}]}`,
			parts: 15_000_000, isPosted: true,
		},
	}
}

// write writes the file piece by piece. On Linux, a child's peak memory is at least that of its parent.
func (in repetitiveFile) write(b *testing.B, path string, parts int) {
	file, err := os.Create(path)
	must(b, err)
	text := []byte(in.opening)
	for i := range parts {
		text = append(text, strings.ReplaceAll(in.part, "#", fmt.Sprint(i))...)
		if len(text) > 1<<16 {
			_, err = file.Write(text)
			must(b, err)
			text = text[:0]
		}
	}
	_, err = file.Write(append(text, in.closing...))
	must(b, err)
	must(b, file.Close())
}

// BenchmarkLargeInput measures berth submit and a new dispatcher on each input, at two sizes.
func BenchmarkLargeInput(b *testing.B) {
	program := realpart.Program(b)
	for _, input := range largeInputs() {
		for _, parts := range []int{input.parts / 10, input.parts} {
			b.Run(fmt.Sprintf("%s/%d", input.name, parts), func(b *testing.B) {
				s := startProgram(b, program, noNodes)
				input.write(b, s.path("input"), parts)
				if input.isPosted {
					b.Log(s.postFile("input"))
				} else {
					s.measureSubmit(b, "input")
				}

				b.ReportMetric(peakMemoryMiB(s.process.Process.Pid), "dispatcher-MiB")
				dispatcher := s.process
				must(b, s.stop(syscall.SIGTERM))
				reportDuration(b, "dispatcher-cpu", dispatcher.ProcessState.UserTime()+dispatcher.ProcessState.SystemTime())
			})
		}
	}
}

func (s *server) measureSubmit(b *testing.B, file string) {
	var outcome strings.Builder
	submit := s.command("submit", file)
	submit.Stderr = &outcome
	_ = submit.Run() // Some inputs are meant to be refused, and the log shows which.
	b.Log(strings.TrimSpace(outcome.String()))

	state := submit.ProcessState
	reportDuration(b, "submit-cpu", state.UserTime()+state.SystemTime())
	if usage, ok := state.SysUsage().(*syscall.Rusage); ok {
		b.ReportMetric(float64(usage.Maxrss)/1024, "submit-MiB") // Linux counts it in KiB.
	}
}

// postFile sends a file to the API as a submission, and returns the start of the reply.
func (s *server) postFile(name string) string {
	file, err := os.Open(s.path(name))
	must(s.t, err)
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+"/api/v1/containers", file)
	must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+testToken)

	response, err := http.DefaultClient.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, 300))
	must(s.t, err)
	return string(reply)
}

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// The outputs are declared as nf-ga4gh declares them. /work is mounted, and /bin is copied out of the container.
func testNextflowPatterns(t *testing.T, s *server) {
	for _, workdir := range []string{"/work", "/bin"} {
		s.runTask(t, strings.ReplaceAll(`{
			"inputs": [{"path": "WORK/.command.run",
				"content": "mkdir -p proj/x d[1]; touch a.txt proj/x/b.txt s.bam s.sam r_1.log r_3.log q[1].tsv d[1]/e"}],
			"outputs": [
				{"path": "WORK/**.txt", "pathPrefix": "WORK", "url": "DATA/globsWORK"},
				{"path": "WORK/s.{bam,cram}", "url": "DATA/globsWORK/s.{bam,cram}"},
				{"path": "WORK/d[1]", "url": "DATA/globsWORK/d[1]"},
				{"path": "WORK/r_[12].log", "url": "DATA/globsWORK/r_[12].log"},
				{"path": "WORK/q\\[1\\].tsv", "url": "DATA/globsWORK/q\\[1\\].tsv"}],
			"executors": [{IMAGE, "command": ["sh", "WORK/.command.run"], "workdir": "WORK"}]}`, "WORK", workdir),
			"COMPLETE")
		assertEqual(t, filesIn(s.path("data/globs"+workdir)),
			map[string]string{"a.txt": "", "proj/x/b.txt": "", "s.bam": "", "r_1.log": "", "q[1].tsv": "", "d[1]/e": ""})
	}
}

// awaitOutput waits until a container's log has a phrase.
func (s *server) awaitOutput(id container.ID, phrase string) {
	s.t.Helper()
	realpart.Eventually(s.t, func() error {
		if output := s.output(id); !strings.Contains(output, phrase) {
			return fmt.Errorf("the log is %q, and lacks %q", output, phrase)
		}
		return nil
	})
}

func TestStreamsOfAPlainProcessThatGoToFiles(t *testing.T) {
	t.Parallel()
	testRedirectedStreams(t, startServer(t, plainProcesses+"containers: {stop_grace: 100ms}\nstorage: {allow: [FOLDER/data]}"))
}

func testRedirectedStreams(t *testing.T, s *server) {
	id, err := parseID[container.ID](s.createTask(t, `{"executors": [{IMAGE,
		"command": ["sh", "-c", "echo to out; echo to err >&2; exec sleep 300"], "stdout": "/o/log", "stderr": "/o/log"}]}`))
	must(t, err)
	s.awaitOutput(id, "to out\n")
	s.awaitOutput(id, "to err\n")
	s.mustRun("cancel " + id.String())
	s.awaitTask(t, id.String(), "CANCELED")
	assertEqual(t, len(s.output(id)), len("to out\nto err\n"))

	// The first executor writes its own stdout file too, as Cromwell's script does.
	task := s.runTask(t, `{
		"outputs": [{"path": "/o", "url": "DATA/streams"}],
		"executors": [
			{IMAGE, "command": ["sh", "-c", "echo once | tee text"], "workdir": "/o", "stdout": "/o/text"},
			{IMAGE, "command": ["head", "-c", "3000000", "/dev/zero"], "stdout": "/o/binary"}]}`,
		"COMPLETE")
	assertEqual(t, task.Logs[0].Logs[0].Stdout, "once\n")
	assertEqual(t, readFile(s.path("data/streams/text")), "once\n")
	assertEqual(t, readFile(s.path("data/streams/binary")) == strings.Repeat("\x00", 3_000_000), true)

	id, err = parseID[container.ID](task.ID)
	must(t, err)
	assertEqual(t, s.output(id), "once\n"+
		"[berth: stdout has binary data, which is left out of this log; it goes to /o/binary]\n"+
		"[berth: 3000000 bytes of stdout are left out here; they are in /o/binary]\n")
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// A transcript is all that a process has printed so far.
type transcript struct {
	t    *testing.T
	path string
}

// startLogged starts a process that is stopped at the end of the test, if not before.
func startLogged(t *testing.T, process *exec.Cmd) transcript {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "said"))
	must(t, err)
	defer file.Close()
	process.Stdout, process.Stderr = file, file
	must(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Signal(syscall.SIGTERM), process.Wait() })
	return transcript{t, file.Name()}
}

func (s transcript) text() string { return read(s.path) }

func (s transcript) await(words string) {
	s.t.Helper()
	realpart.Eventually(s.t, func() error {
		if text := s.text(); !strings.Contains(text, words) {
			return fmt.Errorf("it has not said %q:\n%s", words, text)
		}
		return nil
	})
}

func TestAWatchPrintsEachChangeOnceAndOutlastsARestart(t *testing.T) {
	s := startServer(t, twoSlots)
	hold := func() {
		_, err := s.Submit(t.Context(), container.Request{Command: []string{"true"}, Hold: true})
		must(t, err)
	}
	hold()
	forPeople, asJSON := s.command("status", "--watch"), s.command("status", "--watch", "--json")
	text, lines := startLogged(t, forPeople), startLogged(t, asJSON)
	both := func(inText, inLines string) { text.await(inText); lines.await(inLines) }
	both("1 pending", `"pending":1`)
	must(t, s.stop(syscall.SIGTERM))
	both("does not answer", "does not answer")
	s.start()
	hold()
	both("2 pending", `"pending":2`)
	for _, watch := range []*exec.Cmd{forPeople, asJSON} {
		must(t, errors.Join(watch.Process.Signal(syscall.SIGINT), watch.Wait()))
	}
	var last string
	for line := range strings.Lines(lines.text()) {
		if line == last || !strings.HasPrefix(line, "berth: ") && !json.Valid([]byte(line)) {
			t.Errorf("%q is a repeat, or no JSON", line)
		}
		last = line
	}
	if strings.Contains(text.text(), "\x1b") {
		t.Errorf("a file got a terminal's codes: %q", text.text())
	}
}

func TestARedrawShowsNoOldFiguresInAnOutage(t *testing.T) {
	var terminal strings.Builder
	view := &statusView{out: &output{stdout: &terminal}}
	view.redraw(api.Status{Leader: true, Nodes: map[string]int{"busy": 3}}, nil)
	view.redraw(api.Status{}, errors.New("refused"))
	screens := strings.Split(terminal.String(), "\x1b[H")[1:]
	if len(screens) != 2 || !strings.Contains(screens[0], "3 busy") || !strings.HasSuffix(screens[1], "(refused); still trying\x1b[K\n\x1b[J") {
		t.Errorf("the screens are %q", screens)
	}
}

package main

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestStatusWatchPrintsEachChangeOnceAndSurvivesARestart(t *testing.T) {
	s := startServer(t, twoSlots)
	held := container.Request{Command: trueCommand, Hold: true}
	s.mustSubmit(held)

	textWatch := s.command("status", "--watch")
	jsonWatch := s.command("status", "--watch", "--json")
	textLog := startLogged(t, textWatch)
	jsonLog := startLogged(t, jsonWatch)
	textLog.await("1 pending")
	jsonLog.await(`"pending":1`)

	must(t, s.stop(syscall.SIGTERM))
	textLog.await("does not answer")
	jsonLog.await("does not answer")

	s.start()
	s.mustSubmit(held)
	textLog.await("2 pending")
	jsonLog.await(`"pending":2`)

	for _, watch := range []*exec.Cmd{textWatch, jsonWatch} {
		must(t, watch.Process.Signal(syscall.SIGINT))
		must(t, watch.Wait())
	}

	var previous string
	for line := range strings.Lines(jsonLog.text()) {
		if line == previous {
			t.Errorf("%q is printed twice in a row", line)
		}
		isNote := strings.HasPrefix(line, "berth: ")
		if !isNote && !json.Valid([]byte(line)) {
			t.Errorf("%q is not JSON", line)
		}
		previous = line
	}
	if strings.Contains(textLog.text(), "\x1b") {
		t.Errorf("escape sequences were written to a file: %q", textLog.text())
	}
}

func TestRedrawShowsNoOldFiguresDuringAnOutage(t *testing.T) {
	var terminal strings.Builder
	view := &statusView[api.Status]{out: &output{stdout: &terminal}, print: printStatus}
	view.redraw(api.Status{Leader: true, Nodes: map[string]int{"busy": 3}}, nil)
	view.redraw(api.Status{}, errors.New("refused"))

	screens := strings.Split(terminal.String(), "\x1b[H")[1:]
	if len(screens) != 2 {
		t.Fatalf("the screens are %q, want two", screens)
	}
	assertContains(t, screens[0], "3 busy")
	if !strings.HasSuffix(screens[1], "(refused); still trying\x1b[K\n\x1b[J") {
		t.Errorf("the second screen is %q, want the outage and then a cleared screen", screens[1])
	}
}

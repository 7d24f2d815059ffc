package agent

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

// longGrace is never used up by a test that passes. A test that fails shows status 137 after it.
const longGrace = 30 * time.Second

// stopWhenReady runs a task, and stops it once it has printed "ready". It checks the status, and returns the output.
func (h harness) stopWhenReady(task *task, grace time.Duration, wantStatus int) string {
	h.Helper()
	ctx, stop := context.WithCancelCause(h.Context())
	defer stop(nil)
	output := &outputBuffer{trigger: "ready", onTrigger: func() { stop(errStopped) }}
	task.output = output

	result, err := run(ctx, h.runtime, task, grace, func(time.Time) {})
	if err != nil || result.Ending != wire.Stopped || result.ExitCode == nil || *result.ExitCode != wantStatus {
		h.Errorf("got %s (%v), want it stopped with status %d; its output is %q",
			describeResult(result), err, wantStatus, output.text.String())
	}
	return output.text.String()
}

func describeResult(result wire.Result) string {
	status := noStatus
	if result.ExitCode != nil {
		status = *result.ExitCode
	}
	return fmt.Sprintf("%s with status %d: %s", result.Ending, status, result.Message)
}

// The stop comes at the earliest moment at which the command counts as started.
func testStopEndsSleep(h harness) {
	ctx, stop := context.WithCancelCause(h.Context())
	result, err := run(ctx, h.runtime, h.command("sleep", "600"), longGrace, func(time.Time) { stop(errStopped) })
	if got, want := describeResult(result), "stopped with status 143: it was told to stop"; err != nil || got != want {
		h.Errorf("got %q (%v), want %q", got, err, want)
	}
}

// The main shell dies at once. Each worker then needs a second, in which it would notice another SIGTERM.
func testStopReachesEveryProcess(h harness) {
	const script = `mkdir -p "${BERTH_SCRATCH:=/work}" && cd "$BERTH_SCRATCH" && : > log
		cat > worker <<-'END'
			trap 'echo "$1:signalled" >> log; stopping=1' TERM
			echo $$ > "$1.pid"
			if [ "$1" = suspended ]; then kill -STOP $$; fi
			until [ "$stopping" ]; do sleep 600 & wait; done
			sleep 1
			echo "$1:finished" >> log
		END
		cat > reporter <<-'END'
			trap '' TERM
			: > reporter.pid
			until [ "$(grep -c finished log)" = 7 ]; do sleep 0.1; done
			cat log
		END
		sh reporter &
		sh worker child &
		sh -c 'sh worker grandchild; true' &
		sh worker suspended &
		setsid sh worker session &
		(setsid sh worker daemon >/dev/null 2>&1 &)
		env -i PATH="$PATH" setsid sh worker no-environment >/dev/null 2>&1 &
		(env -i PATH="$PATH" setsid sh worker daemon-with-no-environment &)
		until [ "$(ls | grep -c pid)" = 8 ] && grep -q stopped "/proc/$(cat suspended.pid)/status"; do sleep 0.05; done
		sleep 0.2
		echo ready
		wait`
	if _, err := os.Stat("/proc/self/status"); err != nil {
		realpart.Missing(h.T, "Linux")
	}

	printed := strings.Fields(h.stopWhenReady(h.shell(script), longGrace, 143))
	for _, worker := range []string{
		"child", "grandchild", "suspended", "session", "daemon", "no-environment", "daemon-with-no-environment",
	} {
		got := slices.DeleteFunc(slices.Clone(printed), func(word string) bool { return !strings.HasPrefix(word, worker+":") })
		if want := []string{worker + ":signalled", worker + ":finished"}; !slices.Equal(got, want) {
			h.Errorf("got %q, want %q", got, want)
		}
	}
}

func testGraceEndsForChildren(h harness) {
	seconds := uniqueSeconds()
	task := h.shell(`sh -c "trap '' TERM; echo ready; exec sleep ` + seconds + `" & wait`)

	// The status is the command's own, although its child had to be killed.
	h.stopWhenReady(task, time.Second, 143)
	h.expectNoProcessWith(seconds)
}

// Scripts do this to end their background jobs. It must not be taken for a stop of the container.
func testOwnGroup(h harness) {
	task := h.shell("setsid sleep 600 & trap '' TERM; kill 0 && kill -0 -$$ && exit 4")
	h.expectOutput(task, 4, "")
}

// The fake dispatcher never orders a stop, as if it were out of reach.
func TestSpotNoticeStopsAttemptsWithoutTheDispatcher(t *testing.T) {
	started := filepath.Join(t.TempDir(), "started")
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := os.Stat(started)
		if err != nil || !strings.HasSuffix(r.URL.Path, "/spot/instance-action") {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"action": "terminate", "time": "2030-01-01T00:00:00Z"}`)
	}))
	defer metadata.Close()

	d := newFakeDispatcher(t)
	ctx, cancel := context.WithCancel(t.Context())
	exited := make(chan error)
	go func() {
		exited <- Run(ctx, Options{
			InstanceID:    "i",
			StateDir:      d.agentDir,
			Join:          wire.Join{URL: d.url},
			OrphanTimeout: time.Hour,
			Log:           slog.New(slog.DiscardHandler),
			MetadataURL:   metadata.URL,
		})
	}()

	id := wire.Attempt{Container: 1, Number: 1}
	d.accept(1)
	d.send(wire.Order{Attempt: id, Start: &wire.Job{
		Command: []string{"sh", "-c", `: > "$0"; sleep 600`, started},
		Timeout: container.Duration(longGrace),
	}})
	if endings, _ := d.waitForResults(1); endings[id] != wire.Stopped {
		t.Errorf("the attempt ended as %s, want it stopped", endings[id])
	}

	d.send(wire.Order{Attempt: id, Forget: true})
	cancel()
	must(t, <-exited)
}

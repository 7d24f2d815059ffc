package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/worker/agent/internal/execrun"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

// startExecTarget runs a task until stop is called or the test ends. The task has a long grace period.
func (h harness) startExecTarget(task *task) (host execHost, stop func()) {
	task.execs = &execSlot{}
	ctx, cancel := context.WithCancel(context.Background())
	started := make(chan struct{})
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = run(ctx, h.runtime, task, time.Hour, func(time.Time) { close(started) })
	}()
	stop = func() {
		cancel()
		<-ended
	}
	h.Cleanup(stop)

	select {
	case <-started:
	case <-ended:
		h.Fatalf("%q did not start", task.Command)
	}
	target, _ := task.execs.current()
	return target.host, stop
}

// A testExec is the command of a session, and what it has written.
type testExec struct {
	execCommand
	harness harness
	status  chan int

	mu     sync.Mutex
	output strings.Builder
}

func (h harness) startExec(host execHost, terminal *frame.Size, script string) *testExec {
	command, err := host.startExec(h.Context(), frame.Spec{Command: []string{"sh", "-c", script}, Terminal: terminal})
	must(h.T, err)

	e := &testExec{execCommand: command, harness: h, status: make(chan int, 1)}
	go func() {
		status, _ := command.wait(func(f frame.Frame) error {
			e.mu.Lock()
			defer e.mu.Unlock()
			_, err := e.output.Write(f.Data)
			return err
		})
		e.status <- status
	}()
	return e
}

func (e *testExec) await(phrase string) {
	e.harness.Helper()
	realpart.Eventually(e.harness, func() error {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !strings.Contains(e.output.String(), phrase) {
			return fmt.Errorf("the output is %q, want %q", e.output.String(), phrase)
		}
		return nil
	})
}

// A shell in a terminal ignores SIGTERM. If it counted as one of the task's processes, the stop would take an hour.
func TestAnExecSessionDoesNotHoldUpTheStopOfAProcess(t *testing.T) {
	h := newHarness(t, processRuntime{}, "")
	host, stop := h.startExecTarget(h.command("sleep", "100"))
	seconds := uniqueSeconds()
	h.startExec(host, &frame.Size{}, "trap '' TERM; echo started; sleep "+seconds).await("started")

	stop()
	h.expectNoProcessWith(seconds)
	if _, err := host.startExec(t.Context(), frame.Spec{Command: []string{"true"}}); err == nil {
		t.Error("a command started after its task had ended")
	}
}

// A client that reads slowly must get the output that was still in the pipe when the command exited.
func TestASlowExecClientGetsAllTheOutput(t *testing.T) {
	t.Parallel()
	h := newHarness(t, processRuntime{}, "")
	host, _ := h.startExecTarget(h.command("sleep", "100"))
	command, err := host.startExec(t.Context(), frame.Spec{Command: []string{"head", "-c", "60000", "/dev/zero"}})
	must(t, err)

	received := 0
	_, _ = command.wait(func(f frame.Frame) error {
		if received == 0 {
			time.Sleep(time.Second) // This is longer than output is waited for after an exit.
		}
		received += len(f.Data)
		return nil
	})
	if received != 60000 {
		t.Errorf("got %d bytes, want 60000", received)
	}
}

func testExecWithoutInit(t *testing.T, _ *dockerRuntime, _ *realpart.Engine) {
	d := newDockerRuntime(t.Context())
	d.initProgram.libraries = []initFile{{source: filepath.Join(t.TempDir(), "absent"), target: pid1.Folder + "/absent"}}
	h := newHarness(t, d, realpart.Image)
	host, _ := h.startExecTarget(h.shell("trap exit TERM; sleep 100 & wait"))

	piped := h.startExec(host, nil, "cat; echo $BERTH_INDEX; exit 4")
	piped.handle(frame.Frame{Kind: frame.Stdin, Data: []byte("index ")})
	piped.handle(frame.Frame{Kind: frame.EndOfInput})
	piped.await("index 3\n")
	if status := <-piped.status; status != 4 {
		t.Errorf("the status is %d, want 4", status)
	}

	seconds := uniqueSeconds()
	terminal := h.startExec(host, &frame.Size{Rows: 31, Columns: 101}, "read line; stty size; sleep "+seconds)
	terminal.handle(frame.Frame{Kind: frame.Stdin, Data: []byte("\n")})
	terminal.await("31 101")
	terminal.hangUp()
	<-terminal.status
	h.expectNoProcessWith(seconds)
}

// Any later, the program would use much more of the container's memory. See package pid1.
func testExecStartsEarly(t *testing.T, d *dockerRuntime, _ *realpart.Engine) {
	h := newHarness(t, d, realpart.Image)
	host, _ := h.startExecTarget(h.command("sleep", "100"))
	c := host.(*dockerContainer)

	_, attachment, err := c.attachExec(t.Context(), client.ExecCreateOptions{
		Cmd: slices.Concat(c.init.command, []string{execrun.InsideArgument}),
		Env: []string{"GODEBUG=inittrace=1"},
	})
	must(t, err)
	defer attachment.Close()
	must(t, attachment.CloseWrite())

	var got strings.Builder
	_, err = stdcopy.StdCopy(&got, &got, attachment.Reader)
	must(t, err)
	if !strings.Contains(got.String(), "init os ") || strings.Contains(got.String(), "init unicode ") {
		t.Errorf("want os to be initialised before the session runs, but not unicode, which most packages need:\n%s", &got)
	}
}

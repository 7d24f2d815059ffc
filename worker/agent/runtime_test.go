package agent

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A trial runs tasks on one runtime.
type trial struct {
	*testing.T
	runtime runtime
	image   string
}

// A transcript is a task's output, and can act when some words appear in it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
	cue  string
	act  func()
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.text.Write(data); s.act != nil && strings.Contains(s.text.String(), s.cue) {
		s.act()
	}
	return len(data), nil
}

func (t trial) task(command ...string) *task {
	state, err := openStateDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	id := wire.Attempt{Container: 7, Number: 1}
	job := &wire.Job{Index: 3, Image: t.image, Command: command, Env: map[string]string{"GREETING": "a b\n'$c'", "BERTH_INDEX": "forged"},
		Timeout: container.Duration(2 * time.Minute), Resources: container.Resources{CPUs: container.CPU / 2, Memory: 32 * container.MiB}}
	return &task{Job: job, name: fmt.Sprint("berth-test-", time.Now().UnixNano()), dir: state.attempt(id), id: id,
		network: "none", output: &transcript{}, phase: func(phase) {}}
}

func (t trial) shell(script string) *task { return t.task("sh", "-c", script) }

// expect runs a task, checks how it ends, and returns its output. A status of -1 stands for none.
func (t trial) expect(ctx context.Context, k *task, ending wire.Ending, status int) string {
	t.Helper()
	result, err := run(ctx, t.runtime, k, 200*time.Millisecond, func(time.Time) {})
	got, output := -1, k.output.(*transcript).text.String()
	if result.ExitCode != nil {
		got = *result.ExitCode
	}
	if err != nil || result.Ending != ending || got != status {
		t.Errorf("%q ended as %s with status %d (%s; %v), want %s and %d; it said %.300q", k.Command, result.Ending, got, result.Message, err, ending, status, output)
	}
	return output
}

func (t trial) says(k *task, status int, want string) {
	t.Helper()
	if got := t.expect(t.Context(), k, wire.Exited, status); got != want {
		t.Errorf("%q said %.300q, want %.300q", k.Command, got, want)
	}
}

// expectGone waits until no process has the argument.
func (t trial) expectGone(argument string) {
	realpart.Eventually(t, func() error {
		all, err := ps.Processes()
		for _, p := range all {
			if args, _ := p.CmdlineSlice(); slices.Contains(args, argument) {
				return fmt.Errorf("%q still runs", args)
			}
		}
		return err
	})
}

// uniqueSleep is a length of sleep that no other process has.
func uniqueSleep() string { return fmt.Sprintf("200.%d", time.Now().UnixNano()) }

// suite is what both runtimes do alike.
func suite(t *testing.T, r runtime, image string) {
	t.Setenv(wire.JoinVariable, "a secret")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "a secret")
	for name, test := range map[string]func(trial){
		"status and both streams come back": func(t trial) {
			if got := t.expect(t.Context(), t.shell("echo out; echo err >&2; exit 3"), wire.Exited, 3); got != "out\nerr\n" && got != "err\nout\n" {
				t.Errorf("it said %q", got)
			}
		},
		"arguments stay as they are": func(t trial) { t.says(t.task("printf", "[%s]", "a b", "", "$HOME;*"), 0, "[a b][][$HOME;*]") },
		"the environment is the job's and berth's, and holds no secret": func(t trial) {
			t.says(t.shell(`echo "$GREETING $BERTH_CONTAINER_ID $BERTH_INDEX"; env | grep -c secret`), 1, "a b\n'$c' c-7 3\n0\n")
		},
		"workdir": func(t trial) {
			k := t.shell("pwd")
			k.Workdir = "/dev"
			t.says(k, 0, "/dev\n")
		},
		"all of a large output arrives": func(t trial) {
			t.says(t.shell("head -c 3000000 /dev/zero; echo end"), 0, strings.Repeat("\x00", 3000000)+"end\n")
		},
		"a command that cannot run is its own fault": func(t trial) {
			if got := t.expect(t.Context(), t.task("no-such-command"), wire.Exited, statusNotFound); !strings.Contains(got, "no-such-command") {
				t.Errorf("it said %q", got)
			}
			t.expect(t.Context(), t.task("/dev"), wire.Exited, statusCannotRun)
		},
		"status 137 is not taken for a lack of memory": func(t trial) { t.says(t.shell("exit 137"), 137, "") },
		"children end with it": func(t trial) {
			length := uniqueSleep()
			t.says(t.shell("sleep "+length+" & sleep "+length+" >/dev/null 2>&1 &"), 0, "")
			t.expectGone(length)
		},
		"a stop gives SIGTERM first": func(t trial) {
			ctx, stop := context.WithCancelCause(t.Context())
			k := t.shell("trap 'exit 9' TERM; echo ready; sleep 200 & wait")
			k.output = &transcript{cue: "ready", act: func() { stop(errStopped) }}
			if result, _ := run(ctx, t.runtime, k, time.Minute, func(time.Time) {}); result.Ending != wire.Stopped || *result.ExitCode != 9 {
				t.Errorf("got %+v", result)
			}
		},
		"a timeout ends even what ignores SIGTERM": func(t trial) {
			length := uniqueSleep()
			k := t.shell("trap '' TERM; sleep " + length + " & wait")
			k.Timeout = container.Duration(time.Second)
			t.expect(t.Context(), k, wire.TimedOut, 137)
			t.expectGone(length)
		},
		"an attempt starts at most once": func(t trial) {
			k := t.shell("echo once")
			t.says(k, 0, "once\n")
			if got := t.expect(t.Context(), k, wire.NodeFailed, -1); got != "once\n" {
				t.Errorf("it said %q", got)
			}
		},
	} {
		t.Run(name, func(t *testing.T) { test(trial{t, r, image}) })
	}
}

func TestProcessRuntime(t *testing.T) {
	suite(t, processRuntime{}, "")
	tr := trial{T: t, runtime: processRuntime{}}

	k := tr.shell("echo $CUDA_VISIBLE_DEVICES")
	k.Resources.GPUs, k.gpus = 2, []int{1, 3}
	tr.says(k, 0, "1,3\n")
}

func TestAChildThatLeavesTheGroupEndsToo(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		realpart.Missing(t, "the setsid program")
	}
	tr, length := trial{T: t, runtime: processRuntime{}}, uniqueSleep()
	tr.says(tr.shell("setsid sh -c ': > left; exec sleep "+length+"' & until [ -e left ]; do :; done"), 0, "") // it holds the output open
	tr.expectGone(length)

	k := tr.shell("setsid sleep " + length + " >/dev/null 2>&1 & wait") // it does not, and the task is stopped
	k.Timeout = container.Duration(500 * time.Millisecond)
	tr.expect(t.Context(), k, wire.TimedOut, 143)
	tr.expectGone(length)
}

// lateStop is a runtime whose task is stopped after it has exited, while it is being cleaned up.
type lateStop struct {
	process
	stop func()
}

func (l lateStop) start(ctx context.Context, t *task) (p process, err error) {
	l.process, err = processRuntime{}.start(ctx, t)
	return l, err
}

func (l lateStop) cleanUp() error {
	l.stop()
	return l.process.cleanUp()
}

func TestAStopAfterTheExitDoesNotChangeTheResult(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	tr := trial{T: t, runtime: lateStop{stop: stop}}
	tr.expect(ctx, tr.shell("true"), wire.Exited, 0)
}

func TestGPUsAreNeverGivenTwice(t *testing.T) {
	a := &agent{gpuTaken: []bool{false, true, false, false}}
	if first, second := a.takeGPUs(2), a.takeGPUs(2); !slices.Equal(first, []int{0, 2}) || !slices.Equal(second, []int{3}) {
		t.Errorf("got %v, then %v", first, second)
	}
}

package agent

import (
	"bytes"
	"context"
	"fmt"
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

// noStatus is the expected status of a result that has no exit code.
const noStatus = -1

// A harness runs tasks on one runtime and checks how they end.
type harness struct {
	*testing.T
	runtime runtime
	image   string
}

func newHarness(t *testing.T, r runtime, image string) harness {
	return harness{T: t, runtime: r, image: image}
}

// An outputBuffer collects a task's output. If onTrigger is set, it is called once trigger appears.
type outputBuffer struct {
	trigger   string
	onTrigger func()

	mu   sync.Mutex
	text bytes.Buffer
}

func (b *outputBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	b.text.Write(data)
	if b.onTrigger != nil && strings.Contains(b.text.String(), b.trigger) {
		b.onTrigger()
	}
	return len(data), nil
}

func (h harness) command(args ...string) *task {
	state, err := openStateDir(h.TempDir())
	must(h.T, err)

	id := wire.Attempt{Container: 7, Number: 1}
	return &task{
		Job: &wire.Job{
			Index:     3,
			Image:     h.image,
			Command:   args,
			Env:       map[string]string{"GREETING": "a b\n'$c'", "BERTH_INDEX": "forged"},
			Timeout:   container.Duration(2 * time.Minute),
			Resources: container.Resources{CPUs: container.CPU / 2, Memory: 32 * container.MiB},
		},
		id:       id,
		name:     fmt.Sprint("berth-test-", time.Now().UnixNano()),
		dir:      state.attemptDir(id),
		network:  "none",
		output:   &outputBuffer{},
		setPhase: func(phase) {},
	}
}

func (h harness) shell(script string) *task {
	return h.command("sh", "-c", script)
}

// expectEnding runs a task, checks how it ends, and returns its output.
func (h harness) expectEnding(ctx context.Context, task *task, wantEnding wire.Ending, wantStatus int) string {
	h.Helper()
	result, err := run(ctx, h.runtime, task, 200*time.Millisecond, func(time.Time) {})
	output := task.output.(*outputBuffer).text.String()

	status := noStatus
	if result.ExitCode != nil {
		status = *result.ExitCode
	}
	if err != nil || result.Ending != wantEnding || status != wantStatus {
		h.Errorf("%q ended as %s with status %d (%s; %v), want %s and %d; its output is %.300q",
			task.Command, result.Ending, status, result.Message, err, wantEnding, wantStatus, output)
	}
	return output
}

// expectOutput runs a task, and checks that it exits with the given status and output.
func (h harness) expectOutput(task *task, wantStatus int, wantOutput string) {
	h.Helper()
	if got := h.expectEnding(h.Context(), task, wire.Exited, wantStatus); got != wantOutput {
		h.Errorf("%q printed %.300q, want %.300q", task.Command, got, wantOutput)
	}
}

// expectNoProcessWith waits until no process on the machine has the given argument.
func (h harness) expectNoProcessWith(argument string) {
	realpart.Eventually(h, func() error {
		processes, err := ps.Processes()
		for _, p := range processes {
			if args, _ := p.CmdlineSlice(); slices.Contains(args, argument) {
				return fmt.Errorf("%q is still running", args)
			}
		}
		return err
	})
}

// uniqueSeconds returns a long duration for sleep, by which a test can recognise its own process.
func uniqueSeconds() string {
	return fmt.Sprintf("200.%d", time.Now().UnixNano())
}

// testRuntime checks the behaviour that every runtime must have.
func testRuntime(t *testing.T, r runtime, image string) {
	t.Setenv(wire.JoinVariable, "a secret")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "a secret")

	tests := map[string]func(harness){
		"the status and both streams are returned":       testStatusAndStreams,
		"arguments are passed unchanged":                 testArguments,
		"the environment holds no credential":            testEnvironment,
		"secrets arrive whole, and are masked":           testSecretsArriveWhole,
		"the command starts in its workdir":              testWorkdir,
		"all of a large output arrives":                  testLargeOutput,
		"a bad command is the task's fault":              testBadCommand,
		"status 137 alone is not a lack of memory":       testStatus137,
		"child processes end with the task":              testChildrenEnd,
		"a stop sends SIGTERM first":                     testStopSendsSIGTERM,
		"a timeout kills a task that ignores SIGTERM":    testTimeoutKills,
		"a stop ends a command with no handler":          testStopEndsSleep,
		"every process gets one SIGTERM and its time":    testStopReachesEveryProcess,
		"a child that outlasts the grace is killed":      testGraceEndsForChildren,
		"a task may signal its own process group":        testOwnGroup,
		"the cache of files is not counted as memory":    testMeasuresNoCache,
		"children that are killed are measured together": testMeasuresKilledChildren,
		"an attempt cannot be started a second time":     testStartsOnce,
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(newHarness(t, r, image)) })
	}
}

func testStatusAndStreams(h harness) {
	got := h.expectEnding(h.Context(), h.shell("echo out; echo err >&2; exit 3"), wire.Exited, 3)
	if got != "out\nerr\n" && got != "err\nout\n" {
		h.Errorf("the output is %q, want both streams", got)
	}
}

func testArguments(h harness) {
	h.expectOutput(h.command("printf", "[%s]", "a b", "", "$HOME;*"), 0, "[a b][][$HOME;*]")
}

// The job's variables arrive, berth's own override them, and the agent's secrets are left out.
// The name of this subtest must not contain "secret", because it becomes part of BERTH_SCRATCH.
func testEnvironment(h harness) {
	task := h.shell(`echo "$GREETING $BERTH_CONTAINER_ID $BERTH_INDEX"; env | grep -c secret`)
	h.expectOutput(task, 1, "a b\n'$c' c-7 3\n0\n")
}

func testWorkdir(h harness) {
	task := h.shell("pwd")
	task.Workdir = "/dev"
	h.expectOutput(task, 0, "/dev\n")
}

func testLargeOutput(h harness) {
	h.expectOutput(h.shell("head -c 3000000 /dev/zero; echo end"), 0, strings.Repeat("\x00", 3000000)+"end\n")
}

func testBadCommand(h harness) {
	got := h.expectEnding(h.Context(), h.command("no-such-command"), wire.Exited, statusNotFound)
	if !strings.Contains(got, "no-such-command") || !strings.Contains(got, "not found") {
		h.Errorf("the output is %q, want it to name the command", got)
	}
	h.expectEnding(h.Context(), h.command("/dev"), wire.Exited, statusCannotExecute)
}

func testStatus137(h harness) {
	h.expectOutput(h.shell("exit 137"), 137, "")
	h.expectOutput(h.shell("kill -9 $$"), 137, "")
}

// One child holds the task's output open, and the other does not.
func testChildrenEnd(h harness) {
	seconds := uniqueSeconds()
	h.expectOutput(h.shell("sleep "+seconds+" & sleep "+seconds+" >/dev/null 2>&1 &"), 0, "")
	h.expectNoProcessWith(seconds)
}

func testStopSendsSIGTERM(h harness) {
	ctx, stop := context.WithCancelCause(h.Context())
	// The child says when it is ready. One that started after the signal would use up the whole grace period.
	task := h.shell("trap 'exit 9' TERM; sh -c 'echo ready; exec sleep 200' & wait")
	task.output = &outputBuffer{trigger: "ready", onTrigger: func() { stop(errStopped) }}

	result, _ := run(ctx, h.runtime, task, time.Minute, func(time.Time) {})
	if result.Ending != wire.Stopped || *result.ExitCode != 9 {
		h.Errorf("got %+v, want it stopped with the status from its SIGTERM handler", result)
	}
}

func testTimeoutKills(h harness) {
	seconds := uniqueSeconds()
	task := h.shell("trap '' TERM; sleep " + seconds + " & wait")
	task.Timeout = container.Duration(time.Second)

	h.expectEnding(h.Context(), task, wire.TimedOut, 137)
	h.expectNoProcessWith(seconds)
}

func testStartsOnce(h harness) {
	task := h.shell("echo once")
	h.expectOutput(task, 0, "once\n")

	if got := h.expectEnding(h.Context(), task, wire.NodeFailed, noStatus); got != "once\n" {
		h.Errorf("the output is %q, want that of one run", got)
	}
}

// lateStopRuntime runs a plain process, and stops its task during the clean-up, after it has exited.
type lateStopRuntime struct {
	process
	stop func()
}

func (r lateStopRuntime) start(ctx context.Context, t *task) (p process, err error) {
	r.process, err = processRuntime{}.start(ctx, t)
	return r, err
}

func (r lateStopRuntime) cleanUp() error {
	r.stop()
	return r.process.cleanUp()
}

func TestStopAfterExitDoesNotChangeTheResult(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	h := newHarness(t, lateStopRuntime{stop: stop}, "")
	h.expectEnding(ctx, h.shell("true"), wire.Exited, 0)
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// The exit statuses of a command that never ran, as shells and docker give them.
const (
	statusRefused    = 125
	statusCannotRun  = 126
	statusNotFound   = 127
	statusKilledBase = 128 // plus the signal
)

// A task is one attempt as a runtime sees it.
type task struct {
	*wire.Job
	name    string // unique among all that share an engine
	dir     attemptDir
	id      wire.Attempt
	gpus    []int
	network string
	output  io.Writer
	phase   func(phase) // tells what the start is waiting for

	// These are set only for an executor of a [sequence].
	area        *stage.Area
	streams     *streams
	mounts      []string // in its container
	uncollected error    // why its outputs could not be had from its container
}

// outputs returns where the task's standard output and standard error go.
func (t *task) outputs() (stdout, stderr io.Writer) {
	if t.streams == nil {
		return t.output, t.output
	}
	return &t.streams.stdout, &t.streams.stderr
}

// stdin returns nil if the task has none.
func (t *task) stdin() *os.File {
	if t.streams == nil {
		return nil
	}
	return t.streams.stdin
}

// A runtime starts tasks.
type runtime interface {
	// start returns once the process has started. After an error nothing of the
	// task runs, unless that error is errUnconfirmed.
	start(ctx context.Context, t *task) (process, error)
}

// A process is a task that has started.
type process interface {
	signal(sig syscall.Signal)
	// wait returns when its first process has ended.
	wait() wire.Result
	// cleanUp returns when all of the task has ended and its output is written,
	// or else fails with errUnconfirmed.
	cleanUp() error
}

// errUnconfirmed means that a runtime cannot tell whether something still runs.
var errUnconfirmed = errors.New("the container engine does not confirm its removal")

// A refusal is a failure to start that is the task's own, not the node's.
type refusal struct{ wire.Result }

func (r *refusal) Error() string { return r.Message }

func cannotRun(status int, err error) *refusal {
	return &refusal{wire.Result{Ending: wire.Exited, ExitCode: &status, Message: "it could not be started: " + err.Error()}}
}

func exited(status int) wire.Result {
	return wire.Result{Ending: wire.Exited, ExitCode: &status, Message: fmt.Sprintf("it exited with status %d", status)}
}

// run takes a task from its record on disk to its result. When ctx ends or its
// time is up, the task gets SIGTERM, and SIGKILL after the grace. It fails only
// with errUnconfirmed.
func run(ctx context.Context, r runtime, t *task, grace time.Duration, onStart func(time.Time)) (wire.Result, error) {
	p, err := begin(ctx, r, t)
	if errors.Is(err, errUnconfirmed) {
		return wire.Result{}, err
	}
	if err != nil {
		return notStarted(ctx, t, err), nil
	}
	started := time.Now()
	onStart(started)
	if t.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(t.Timeout), errTimedOut)
		defer cancel()
	}
	over, markOver := context.WithCancel(context.WithoutCancel(ctx))
	defer markOver()
	spare := context.AfterFunc(ctx, func() {
		if p.signal(syscall.SIGTERM); sleep(over, grace) == nil {
			p.signal(syscall.SIGKILL)
		}
	})
	result := p.wait()
	if !spare() {
		result.Ending, result.Message = stoppedBy(context.Cause(ctx), t)
	}
	result.Started, result.Ended = started, time.Now()
	return result, p.cleanUp()
}

func begin(ctx context.Context, r runtime, t *task) (process, error) {
	if len(t.gpus) < t.Resources.GPUs {
		return nil, fmt.Errorf("it needs %d GPUs, and %d are free", t.Resources.GPUs, len(t.gpus))
	}
	if t.area == nil { // else its sequence has
		if err := t.dir.record(); err != nil {
			return nil, fmt.Errorf("recording the attempt: %w", err)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return r.start(ctx, t)
}

func notStarted(ctx context.Context, t *task, err error) wire.Result {
	result := wire.Result{Ending: wire.NodeFailed, Message: err.Error()}
	if own, ok := errors.AsType[*refusal](err); ctx.Err() != nil {
		result.Ending, result.Message = stoppedBy(context.Cause(ctx), t)
	} else if ok {
		result = own.Result
	}
	if result.Ending == wire.Exited {
		// The words name the command, which only those who may read the output may see.
		_, stderr := t.outputs()
		_, _ = fmt.Fprintf(stderr, "berth: %s\n", result.Message) // a spool takes everything
		result.Message = fmt.Sprintf("its command could not be started (status %d); its output says why", *result.ExitCode)
	}
	result.Ended = time.Now()
	return result
}

func stoppedBy(cause error, t *task) (wire.Ending, string) {
	switch {
	case errors.Is(cause, errStopped):
		return wire.Stopped, cause.Error()
	case errors.Is(cause, errTimedOut):
		return wire.TimedOut, fmt.Sprintf("it ran for longer than its timeout (%s)", t.Timeout)
	default:
		return wire.ShutDown, "the node is shutting down"
	}
}

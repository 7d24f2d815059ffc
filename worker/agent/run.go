package agent

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
)

// These exit statuses follow the conventions of shells and of "docker run".
const (
	statusEngineRejected = 125
	statusCannotExecute  = 126
	statusNotFound       = 127

	// A process that was ended by a signal has this status plus the signal's number.
	statusSignalBase = 128
	statusKilled     = statusSignalBase + int(syscall.SIGKILL)
)

// These are the causes with which a task's context is cancelled. Any other cause,
// apart from a [lowDiskError], means that the agent is exiting.
var (
	errStopped  = errors.New("it was told to stop")
	errTimedOut = errors.New("its timeout expired")
)

// errRemovalUnconfirmed means that a task may still be running, so no result may be reported for it.
var errRemovalUnconfirmed = errors.New("the container engine did not confirm that the container was removed")

// A runtime starts tasks. It is implemented by [processRuntime] and [dockerRuntime].
type runtime interface {
	// start returns once the task's command has started. After an error, nothing of
	// the task is running, unless the error is errRemovalUnconfirmed. The error is a
	// [taskError] if the task is at fault. Any other error is blamed on the node.
	start(ctx context.Context, t *task) (process, error)
}

// A process is a task that has started. The attempt's goroutine calls wait and then
// cleanUp. Another goroutine may call signal at any time.
type process interface {
	// signal sends SIGTERM or SIGKILL to every process of the task.
	signal(sig syscall.Signal)

	// wait returns when the task's main process has ended, with that process's status.
	// After a SIGTERM, it also waits for all the others, until SIGKILL is sent.
	wait() wire.Result

	// cleanUp returns when all of the task's processes have ended and its output has
	// been written. Its only error is errRemovalUnconfirmed.
	cleanUp() error
}

// A taskError is a failure to start that is the task's own fault, such as a
// misspelled command. Where the node cannot be sure of that, the result's Pull or
// Refused says so, and the dispatcher decides.
type taskError struct {
	result wire.Result

	// isPublic is set if the message quotes nothing from the command or its environment.
	isPublic bool
}

func (e *taskError) Error() string { return e.result.Message }

func newTaskError(ending wire.Ending, message string) error {
	return &taskError{result: wire.Result{Ending: ending, Message: message}}
}

// newCommandError returns a [taskError] that looks as if the command had exited with the given status.
func newCommandError(status int, cause error) error {
	return &taskError{result: wire.Result{
		Ending:   wire.Exited,
		ExitCode: &status,
		Message:  "it could not be started: " + cause.Error(),
	}}
}

// newOptionError is like [newCommandError], for a user or a limit that the task cannot be given.
func newOptionError(status int, message string) error {
	return &taskError{isPublic: true, result: wire.Result{Ending: wire.Exited, ExitCode: &status, Message: message}}
}

func exitResult(status int) wire.Result {
	return wire.Result{
		Ending:   wire.Exited,
		ExitCode: &status,
		Message:  fmt.Sprintf("it exited with status %d", status),
	}
}

// run starts a task, waits for it to end, and cleans up after it. If ctx is
// cancelled or the task's timeout expires, all its processes get SIGTERM, and any that
// remain after stopGrace get SIGKILL. Every failure is returned as a result, except for
// errRemovalUnconfirmed.
func run(
	ctx context.Context, r runtime, t *task, stopGrace time.Duration, onStart func(time.Time),
) (wire.Result, error) {
	if len(t.Secrets) > 0 {
		flush := t.maskSecrets()
		defer flush()
	}

	p, err := startTask(ctx, r, t)
	if errors.Is(err, errRemovalUnconfirmed) {
		return wire.Result{}, err
	}
	if err != nil {
		return handleStartFailure(ctx, t, err), nil
	}

	started := time.Now()
	if t.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(t.Timeout), errTimedOut)
		defer cancel()
	}
	t.execs.set(ctx, p)
	onStart(started)

	// graceCtx ends when run returns, so no SIGKILL is sent to a task that is already gone.
	graceCtx, endGrace := context.WithCancel(context.WithoutCancel(ctx))
	defer endGrace()
	disarmStop := context.AfterFunc(ctx, func() { stopProcess(graceCtx, p, stopGrace, t.disk.evictedChannel()) })

	result := p.wait()
	t.execs.clear()

	// Disarm before cleaning up, so that a late stop cannot change the result of a task that ended by itself.
	endedByItself := disarmStop()
	if !endedByItself {
		result.Ending, result.Message = describeStop(context.Cause(ctx), t)
	}
	if t.hadMemoryKill {
		result = withMemoryKill(result, t)
	}
	result = withLimitNotes(result, t)
	result.Started = started
	result.Ended = time.Now()
	isLastCommand := t.isLastExecutor || !t.hasStagedFiles()
	result = t.disk.commandEnded(result, isLastCommand)
	return result, p.cleanUp()
}

// stopProcess sends SIGTERM, and SIGKILL after stopGrace unless ctx has ended. An attempt that is
// evicted gets no grace period, or no more of it, since it would use that time to fill the disk.
func stopProcess(ctx context.Context, p process, stopGrace time.Duration, evicted <-chan struct{}) {
	select {
	case <-evicted:
	default:
		p.signal(syscall.SIGTERM)
	}

	select {
	case <-ctx.Done():
		return
	case <-evicted:
	case <-time.After(stopGrace):
	}
	p.signal(syscall.SIGKILL)
}

// startTask records the attempt on disk, and then starts the task.
func startTask(ctx context.Context, r runtime, t *task) (process, error) {
	if len(t.gpus) < t.Resources.GPUs {
		return nil, fmt.Errorf("it needs %d GPUs, and %d are free", t.Resources.GPUs, len(t.gpus))
	}

	// With staged files, the attempt was already recorded before its inputs were fetched.
	if !t.hasStagedFiles() {
		if err := t.dir.create(); err != nil {
			return nil, fmt.Errorf("recording the attempt: %w", err)
		}
	}

	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return r.start(ctx, t)
}

// handleStartFailure returns the result of a task that did not start. If the command
// was at fault, it also writes the reason to the task's standard error.
func handleStartFailure(ctx context.Context, t *task, err error) wire.Result {
	result := wire.Result{Ending: wire.NodeFailed, Message: err.Error()}
	isPublic := false
	if ctx.Err() != nil {
		result.Ending, result.Message = describeStop(context.Cause(ctx), t)
	} else if taskErr, ok := errors.AsType[*taskError](err); ok {
		result = taskErr.result
		isPublic = taskErr.isPublic
	}

	// The error text can quote the command, which is private. More people can see a
	// result's message than can read the output, so the reason goes in the output.
	if result.Ending == wire.Exited {
		_, stderr := t.outputs()
		fmt.Fprintf(stderr, "berth: %s\n", result.Message)
		if !isPublic {
			result.Message = fmt.Sprintf("its command could not be started (status %d); its output says why", *result.ExitCode)
		}
	}

	result.Ended = time.Now()
	return result
}

// describeStop returns the ending and message for a task whose context was cancelled with the given cause.
func describeStop(cause error, t *task) (wire.Ending, string) {
	switch {
	case errors.Is(cause, errStopped):
		return wire.Stopped, cause.Error()
	case isLowDisk(cause):
		return wire.DiskFull, cause.Error()
	case errors.Is(cause, errTimedOut):
		return wire.TimedOut, fmt.Sprintf("it ran for longer than its timeout (%s)", t.Timeout)
	default:
		return wire.ShutDown, "the node is shutting down"
	}
}

// Package execrun runs the command of an exec session, and turns its streams into frames.
//
// For a plain process, the agent calls [Start] itself. For a container, it has the engine run
// berth's own program there, which calls Start and exchanges frames with the agent on its standard
// streams (inside_linux.go). The engine's exec would not do alone. It has no way to end a command, it
// stores the command's environment on disk, and it takes some keys for itself.
//
// Like package pid1, and for the same reason, this one must import as little as it can.
package execrun

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
)

const (
	statusCannotExecute = 126
	statusNotFound      = 127

	// A process that was ended by a signal has this status plus the signal's number.
	statusSignalBase = 128
)

// InsideArgument is the argument with which berth's program runs a session inside a container.
const InsideArgument = "exec-session"

// Options says how to start a command.
type Options struct {
	// Spec is the command. Its Env is added to BaseEnv, and takes precedence.
	Spec    frame.Spec
	BaseEnv []string

	// Dir is the working folder. If it is empty, it is the caller's.
	Dir string

	// FindProgram is like exec.LookPath.
	FindProgram func(name string) (path string, found bool)

	// OpenTerminal returns the two ends of a new pseudo-terminal. The first must be non-blocking.
	OpenTerminal func() (ours, theirs *os.File, err error)
}

// A StartError means that the command is at fault for not starting.
type StartError struct {
	// Status is the exit status that a shell would give.
	Status  int
	Message string
}

func (e *StartError) Error() string { return e.Message }

// Output returns the frame that tells the user, as a shell's standard error would.
func (e *StartError) Output(spec frame.Spec) frame.Frame {
	newline := "\n"
	if spec.Terminal != nil {
		newline = "\r\n"
	}
	return frame.Frame{Kind: frame.Stderr, Data: []byte("berth: " + e.Message + newline)}
}

// A Command is a command that has started, in a session of its own. The caller must call [Command.Wait].
type Command struct {
	pid     int
	streams *streams
	input   *Input

	// exited is set once the command's own process has ended.
	exited atomic.Bool
}

// Start starts a command. The error is a [*StartError] if the command is at fault.
func Start(options Options) (*Command, error) {
	name := options.Spec.Command[0]
	program, found := options.FindProgram(name)
	if !found {
		return nil, &StartError{Status: statusNotFound, Message: name + ": command not found in the container's PATH"}
	}

	streams, err := openStreams(options)
	if err != nil {
		return nil, err
	}
	defer streams.closeTheirs()

	pid, err := syscall.ForkExec(program, options.Spec.Command, &syscall.ProcAttr{
		Dir:   options.Dir,
		Env:   mergeEnv(options.BaseEnv, options.Spec.Env),
		Files: []uintptr{streams.theirs[0].Fd(), streams.theirs[1].Fd(), streams.theirs[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: streams.isTerminal},
	})
	if err != nil {
		streams.closeOurs()
		status := statusCannotExecute
		if errors.Is(err, syscall.ENOENT) {
			status = statusNotFound
		}
		return nil, &StartError{Status: status, Message: name + ": " + err.Error()}
	}

	return &Command{pid: pid, streams: streams, input: NewInput()}, nil
}

// mergeEnv joins two lists of NAME=value pairs, and keeps only the last value of each name.
func mergeEnv(base, added []string) []string {
	var merged []string
	positions := map[string]int{}
	for _, list := range [][]string{base, added} {
		for _, pair := range list {
			name := nameOf(pair)
			if position, ok := positions[name]; ok {
				merged[position] = pair
				continue
			}
			positions[name] = len(merged)
			merged = append(merged, pair)
		}
	}
	return merged
}

func nameOf(pair string) string {
	for i := range len(pair) {
		if pair[i] == '=' {
			return pair[:i]
		}
	}
	return pair
}

// Handle applies a frame from the client. It blocks only if the client ignores [frame.Window].
func (c *Command) Handle(f frame.Frame) {
	if f.Kind != frame.Resize {
		c.input.Add(f)
		return
	}
	if size, ok := frame.ParseSize(f.Data); ok && c.streams.isTerminal {
		resize(c.streams.stdin, size)
	}
}

// Wait passes the command's output to send, and returns its exit status once it has ended.
// send is called from several goroutines, and must not keep a frame's data.
func (c *Command) Wait(send func(frame.Frame) error) int {
	defer c.streams.closeOurs()
	defer c.input.Close()
	go c.input.CopyTo(c.streams.stdin, c.streams.endInput, send)

	var copiers sync.WaitGroup
	for _, out := range c.streams.outputs {
		copiers.Go(func() { out.copyTo(send) })
	}

	status := waitFor(c.pid)
	c.exited.Store(true)
	for _, out := range c.streams.outputs {
		out.finish()
	}
	copiers.Wait()
	return status
}

func waitFor(pid int) int {
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(pid, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case status.Signaled():
			return statusSignalBase + int(status.Signal())
		default:
			return status.ExitStatus()
		}
	}
}

// HangUp ends the command and the other processes of its session, and returns when they have gone or
// been killed. If the command has already exited, what it left in the background is left running.
func (c *Command) HangUp() {
	if !c.exited.Load() {
		endSession(c.pid)
	}
}

// Kill is like [Command.HangUp], but gives the processes no time to clean up.
func (c *Command) Kill() {
	if !c.exited.Load() {
		signalSession(c.pid, syscall.SIGKILL)
	}
}

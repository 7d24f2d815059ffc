package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/worker/agent/internal/execrun"
)

const (
	// execPollInterval is how often to ask the engine whether a command has started or exited.
	execPollInterval = 20 * time.Millisecond

	// execMarkerVariable is set to a different value for each session, so that its processes can be found.
	execMarkerVariable = "BERTH_EXEC"

	// endMarkedScript ends the processes whose environment has the text in $1. $2 is their grace period in seconds.
	endMarkedScript = `for signal in HUP KILL; do
	for process in /proc/[0-9]*; do grep -qs "$1" $process/environ && kill -$signal ${process#/proc/}; done
	[ $signal = KILL ] || sleep $2
done`
)

// An engineExec is the command of an exec session in a container that runs without
// berth's init, and so lacks berth's program. The engine runs the command itself.
type engineExec struct {
	container  *dockerContainer
	id         string
	attachment client.ExecAttachResult
	isTerminal bool
	input      *execrun.Input

	// marker is a NAME=value pair in the command's environment.
	marker string
}

func (c *dockerContainer) startEngineExec(ctx context.Context, spec frame.Spec) (execCommand, error) {
	e := &engineExec{
		container:  c,
		isTerminal: spec.Terminal != nil,
		input:      execrun.NewInput(),
		marker:     execMarkerVariable + "=" + rand.Text(),
	}
	options := client.ExecCreateOptions{Cmd: spec.Command, Env: slices.Concat(spec.Env, []string{e.marker}), TTY: e.isTerminal}
	if e.isTerminal {
		options.ConsoleSize = client.ConsoleSize{Height: uint(spec.Terminal.Rows), Width: uint(spec.Terminal.Columns)}
	}

	var err error
	e.id, e.attachment, err = c.attachExec(ctx, options)
	if err != nil {
		return nil, err
	}
	if e.isTerminal {
		e.resize(*spec.Terminal) // Older engines ignore ConsoleSize.
	}
	return e, nil
}

func (e *engineExec) handle(f frame.Frame) {
	if f.Kind != frame.Resize {
		e.input.Add(f)
		return
	}
	if size, ok := frame.ParseSize(f.Data); ok && e.isTerminal {
		e.resize(size)
	}
}

// resize tries a few times, because an engine refuses until the command has started.
func (e *engineExec) resize(size frame.Size) {
	const maxTries = 10
	ctx, cancel := context.WithTimeout(context.Background(), engineCallTimeout)
	defer cancel()

	options := client.ExecResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)}
	for range maxTries {
		if _, err := e.container.engine.client.ExecResize(ctx, e.id, options); err == nil {
			return
		}
		time.Sleep(execPollInterval)
	}
}

func (e *engineExec) endInput() {
	// An error means that the command has ended.
	if e.isTerminal {
		_, _ = io.WriteString(e.attachment.Conn, execrun.EndOfFileKey)
	} else {
		_ = e.attachment.CloseWrite()
	}
}

func (e *engineExec) wait(send func(frame.Frame) error) (int, error) {
	defer e.attachment.Close()
	defer e.input.Close()
	go e.input.CopyTo(e.attachment.Conn, e.endInput, send)

	// If the connection breaks, the engine's answer about the command says more than the error does.
	stdout := frameWriter{kind: frame.Stdout, send: send}
	if e.isTerminal {
		_, _ = io.Copy(stdout, e.attachment.Reader)
	} else {
		_, _ = stdcopy.StdCopy(stdout, frameWriter{kind: frame.Stderr, send: send}, e.attachment.Reader)
	}

	// A command can close its output and go on running.
	for pause := execPollInterval; ; pause = min(2*pause, time.Second) {
		state, err := e.inspect()
		if err != nil {
			return 0, fmt.Errorf("asking the container engine for its exit status: %w", err)
		}
		if !state.Running {
			return state.ExitCode, nil
		}
		time.Sleep(pause)
	}
}

func (e *engineExec) inspect() (client.ExecInspectResult, error) {
	ctx, cancel := context.WithTimeout(context.Background(), engineCallTimeout)
	defer cancel()
	return e.container.engine.client.ExecInspect(ctx, e.id, client.ExecInspectOptions{})
}

// hangUp runs a script in the container, because an engine has no call that signals a command.
// In an image without a shell, the command only loses its input, and ends with the container at the latest.
func (e *engineExec) hangUp() {
	defer e.attachment.Close()
	ctx, cancel := context.WithTimeout(context.Background(), engineCallTimeout)
	defer cancel()

	engine := e.container.engine.client
	script := []string{"sh", "-c", endMarkedScript, "sh", e.marker, fmt.Sprint(execrun.HangUpGrace.Seconds())}
	created, err := engine.ExecCreate(ctx, e.container.task.name, client.ExecCreateOptions{Cmd: script})
	if err == nil {
		_, _ = engine.ExecStart(ctx, created.ID, client.ExecStartOptions{Detach: true})
	}
}

// A frameWriter sends what is written to it as frames of one kind. It never fails, so that reading goes on.
type frameWriter struct {
	kind frame.Kind
	send func(frame.Frame) error
}

func (w frameWriter) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, frame.MaxData) {
		_ = w.send(frame.Frame{Kind: w.kind, Data: part})
	}
	return len(data), nil
}

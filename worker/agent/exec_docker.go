package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire/frame"
	"github.com/berth-dispatch/berth/worker/agent/internal/execrun"
)

const (
	// execHangUpTimeout is how long a container's side of a session may take to end, once it has been told to.
	execHangUpTimeout = execrun.HangUpGrace + 10*time.Second

	// maxComplaintBytes limits what is kept of the reason why berth's program did not run in a container.
	maxComplaintBytes = 500
)

// A dockerExec is the command of an exec session in a container. berth's own program
// runs it there (see package execrun), and the engine only carries their frames.
type dockerExec struct {
	container  *dockerContainer
	attachment client.ExecAttachResult
	stream     *frame.Stream

	// frames is what stream reads from.
	frames *io.PipeReader

	// complaint is the start of the program's standard error. It may be read once frames has ended.
	complaint truncatingBuffer

	hungUp atomic.Bool
}

func (c *dockerContainer) startExec(ctx context.Context, spec frame.Spec) (execCommand, error) {
	if c.init == nil {
		return c.startEngineExec(ctx, spec)
	}

	// The engine gives the program the container's user, folder and environment.
	_, attachment, err := c.attachExec(ctx, client.ExecCreateOptions{
		Cmd: slices.Concat(c.init.command, []string{execrun.InsideArgument}),
	})
	if err != nil {
		return nil, err
	}

	frames, frameWriter := io.Pipe()
	e := &dockerExec{container: c, attachment: attachment, frames: frames, stream: frame.NewStream(frames, attachment.Conn)}
	go func() {
		defer attachment.Close()
		_, err := stdcopy.StdCopy(frameWriter, &e.complaint, attachment.Reader)
		frameWriter.CloseWithError(err)
	}()

	// Secrets go in a frame, because the engine would write them to disk.
	var secrets []string
	for variable, value := range c.task.Secrets {
		secrets = append(secrets, variable+"="+value)
	}
	spec.Env = append(secrets, spec.Env...)
	_ = e.stream.Write(spec.Frame()) // If this fails, so does wait, which knows more about why.
	return e, nil
}

// attachExec has the engine start a command in the container, with all its standard streams attached.
func (c *dockerContainer) attachExec(
	ctx context.Context, options client.ExecCreateOptions,
) (id string, attachment client.ExecAttachResult, err error) {
	ctx, cancel := context.WithTimeout(ctx, engineCallTimeout)
	defer cancel()

	options.AttachStdin = true
	options.AttachStdout = true
	options.AttachStderr = true
	created, err := c.engine.client.ExecCreate(ctx, c.task.name, options)
	if err != nil {
		return "", attachment, err
	}
	attachOptions := client.ExecAttachOptions{TTY: options.TTY, ConsoleSize: options.ConsoleSize}
	attachment, err = c.engine.client.ExecAttach(ctx, created.ID, attachOptions)
	return created.ID, attachment, err
}

func (e *dockerExec) handle(f frame.Frame) {
	_ = e.stream.Write(f) // If this fails, so does wait.
}

// hangUp closes the program's standard input, which tells it to end the command and exit.
func (e *dockerExec) hangUp() {
	alreadyHungUp := e.hungUp.Swap(true)
	if !alreadyHungUp {
		_ = e.attachment.CloseWrite()
		_ = e.attachment.Conn.SetDeadline(time.Now().Add(execHangUpTimeout))
	}
}

func (e *dockerExec) wait(send func(frame.Frame) error) (int, error) {
	defer func() {
		e.hangUp()
		go func() { _, _ = io.Copy(io.Discard, e.frames) }()
	}()

	for {
		f, err := e.stream.Read()
		if err != nil {
			return 0, e.explainLoss(err)
		}
		if status, ok := f.ExitStatus(); ok {
			return status, nil
		}

		switch {
		case f.Kind == frame.Failure:
			return 0, errors.New(string(f.Data))
		case f.Kind == frame.MemoryKill:
			e.container.execMemoryKills.Add(1)
		case f.IsOutput():
			// Reading must go on after the client has gone, or the engine might not pass the hang-up on.
			_ = send(f)
		}
	}
}

// explainLoss returns the error for a program whose frames stopped before it gave an exit status.
func (e *dockerExec) explainLoss(readErr error) error {
	if !errors.Is(readErr, io.EOF) && !errors.Is(readErr, io.ErrUnexpectedEOF) {
		return fmt.Errorf("reading from the container engine: %w", readErr)
	}
	if complaint := strings.TrimSpace(e.complaint.text.String()); complaint != "" {
		return errors.New(complaint)
	}
	return errors.New("it was killed, perhaps for lack of memory, or the container engine was restarted")
}

// A truncatingBuffer keeps the first maxComplaintBytes of what is written to it.
type truncatingBuffer struct {
	text bytes.Buffer
}

func (b *truncatingBuffer) Write(data []byte) (int, error) {
	b.text.Write(data[:min(len(data), maxComplaintBytes-b.text.Len())])
	return len(data), nil
}

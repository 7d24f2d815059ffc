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

	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/worker/agent/internal/execrun"
)

const (
	// execHangUpTimeout is how long a container's side of a session may take to end, once it has been told to.
	execHangUpTimeout = execrun.HangUpGrace + 10*time.Second

	// maxQueuedFrames has room for a window of output, the answers to a window of input, and the last frame.
	maxQueuedFrames = 2*frame.Window + 1

	// maxStderrBytes limits what is kept of the reason why berth's program did not run in a container.
	maxStderrBytes = 500
)

// A dockerExec is the command of an exec session in a container. berth's own program
// runs it there (see package execrun), and the engine only carries their frames.
type dockerExec struct {
	container  *dockerContainer
	attachment client.ExecAttachResult
	stream     *frame.Stream

	// queue holds the frames from the program that have not been passed on.
	queue chan frame.Frame

	// These may be read once queue is closed. readErr is why it was, and
	// stderr is the start of the program's standard error.
	readErr error
	stderr  truncatingBuffer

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
	e := &dockerExec{
		container:  c,
		attachment: attachment,
		stream:     frame.NewStream(frames, attachment.Conn),
		queue:      make(chan frame.Frame, maxQueuedFrames),
	}
	go func() {
		defer frames.Close()
		e.receive()
	}()
	go func() {
		defer attachment.Close()
		_, err := stdcopy.StdCopy(frameWriter, &e.stderr, attachment.Reader)
		frameWriter.CloseWithError(err)
	}()

	// Secrets go in a frame, because the engine would write them to disk.
	spec.Env = append(c.task.secretEnv(), spec.Env...)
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

// receive reads the program's frames into the queue until they end. The program paces
// itself so that there is always room, and a slow client therefore never blocks the engine.
func (e *dockerExec) receive() {
	defer close(e.queue)
	for {
		f, err := e.stream.Read()
		if err != nil {
			e.readErr = err
			return
		}

		switch {
		case f.Kind == frame.MemoryKill:
			e.container.execMemoryKills.Add(1)
		case len(f.Data) <= frame.MaxData: // Any process of the container can forge a frame.
			e.queue <- frame.Frame{Kind: f.Kind, Data: slices.Clone(f.Data)}
		}
	}
}

func (e *dockerExec) wait(send func(frame.Frame) error) (int, error) {
	defer func() {
		e.hangUp()
		go func() {
			for range e.queue { // The program's last frames are of no use, but the engine must be rid of them.
			}
		}()
	}()

	for f := range e.queue {
		if status, ok := f.ExitStatus(); ok {
			return status, nil
		}
		if f.Kind == frame.Failure {
			return 0, errors.New(string(f.Data))
		}

		if f.IsOutput() {
			_ = send(f) // If this fails, hangUp is called.
		}
		if f.Kind == frame.Stdout || f.Kind == frame.Stderr {
			e.handle(frame.Frame{Kind: frame.Consumed})
		}
	}
	return 0, e.explainLoss(e.readErr)
}

// explainLoss returns the error for a program whose frames stopped before it gave an exit status.
func (e *dockerExec) explainLoss(readErr error) error {
	if !errors.Is(readErr, io.EOF) && !errors.Is(readErr, io.ErrUnexpectedEOF) {
		return fmt.Errorf("reading from the container engine: %w", readErr)
	}
	if message := strings.TrimSpace(e.stderr.text.String()); message != "" {
		return errors.New(message)
	}
	return errors.New("it was killed, perhaps for lack of memory, or the container engine was restarted")
}

// A truncatingBuffer keeps the first maxStderrBytes of what is written to it.
type truncatingBuffer struct {
	text bytes.Buffer
}

func (b *truncatingBuffer) Write(data []byte) (int, error) {
	b.text.Write(data[:min(len(data), maxStderrBytes-b.text.Len())])
	return len(data), nil
}

package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/berth-dispatch/berth/internal/protocol/execconn"
	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/lib/container"
)

// execDialTimeout is longer than a dispatcher waits for a failover and then for the node.
const execDialTimeout = 40 * time.Second

// ExecOptions says what [Client.Exec] runs. The zero value runs sh with no input, and discards its output.
type ExecOptions struct {
	// Command is the program and its arguments. The default is sh.
	Command []string

	// Stdin is the command's input. If it is nil, the command has none. A call to its
	// Read may still be blocked after Exec has returned, and what that reads is discarded.
	Stdin io.Reader

	// Stdout and Stderr get the command's output, from the goroutine that called Exec.
	// A slow writer slows the command down. If one is nil, that output is discarded.
	Stdout io.Writer
	Stderr io.Writer

	// Terminal, if set, gives the command a terminal in place of pipes. All its output then goes to Stdout.
	Terminal *Terminal
}

// A Terminal describes the terminal of a command that [Client.Exec] runs.
type Terminal struct {
	// Type is the value of TERM. The default is xterm.
	Type string

	// Size is its first size. The default is 24 rows and 80 columns.
	Size TerminalSize

	// Resizes gives its later sizes. It may be nil.
	Resizes <-chan TerminalSize
}

// A TerminalSize is the number of rows and columns of a terminal.
type TerminalSize struct {
	Rows    uint16
	Columns uint16
}

// Exec runs a command in a container that is running, as the container's user and with its
// folder and environment. It returns the command's exit status. As in a shell, that is 127 if
// the program is not found, and 128 plus the signal's number if a signal ended it.
//
// An error means that there is no exit status. If it is an [*api.Problem], the command did not
// start. Exec never retries. If ctx ends or the connection is lost, the command is ended.
func (c *Client) Exec(ctx context.Context, id container.ID, options ExecOptions) (status int, err error) {
	conn, err := c.dialExec(ctx, id, options)
	if err != nil {
		return 0, err
	}
	defer conn.Close()

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	context.AfterFunc(ctx, conn.Close)

	unanswered := make(chan struct{}, frame.Window)
	go func() {
		if err := sendInput(ctx, conn, options.Stdin, unanswered); err != nil {
			abort(err)
		}
	}()
	if options.Terminal != nil {
		go sendResizes(ctx, conn, options.Terminal.Resizes)
	}

	status, err = receiveOutput(conn, options, unanswered)
	if err != nil && ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return status, err
}

func (c *Client) dialExec(ctx context.Context, id container.ID, options ExecOptions) (*execconn.Conn, error) {
	query := url.Values{"command": options.Command}
	if terminal := options.Terminal; terminal != nil {
		query.Set("terminal", "true")
		query.Set("term", terminal.Type)
		query.Set("rows", strconv.Itoa(int(terminal.Size.Rows)))
		query.Set("columns", strconv.Itoa(int(terminal.Size.Columns)))
	}

	address := c.baseURL + "/api/v1/containers/" + id.String() + "/exec?" + query.Encode()
	header := http.Header{}
	if c.token != "" {
		header.Set("Authorization", "Bearer "+c.token)
	}
	dialCtx, cancel := context.WithTimeout(ctx, execDialTimeout)
	defer cancel()
	conn, refusal, err := execconn.Dial(dialCtx, c.HTTP, address, header) //nolint:bodyclose // readProblem closes it.
	if refusal != nil && refusal.StatusCode != http.StatusSwitchingProtocols {
		problem := c.readProblem(refusal)
		if problem.Status == http.StatusRequestHeaderFieldsTooLarge {
			problem.Detail = "the command is too long for exec; give a long script to sh on its standard input"
		}
		return nil, problem
	}
	if err != nil {
		return nil, err
	}
	c.hasSucceeded.Store(true)
	return conn, nil
}

// sendInput sends all of the input, and fails only if it cannot be read. unanswered has an
// element for each frame that the command has not consumed, so a full one stops the reading.
func sendInput(ctx context.Context, conn *execconn.Conn, input io.Reader, unanswered chan<- struct{}) error {
	buffer := make([]byte, frame.MaxData)
	for input != nil {
		length, err := input.Read(buffer)
		if length > 0 {
			select {
			case unanswered <- struct{}{}:
			case <-ctx.Done():
				return nil
			}
			_ = conn.Write(frame.Frame{Kind: frame.Stdin, Data: buffer[:length]}) // If this fails, so does receiveOutput.
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("reading the command's input: %w", err)
		}
	}
	_ = conn.Write(frame.Frame{Kind: frame.EndOfInput})
	return nil
}

func sendResizes(ctx context.Context, conn *execconn.Conn, sizes <-chan TerminalSize) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, ok := <-sizes:
			if !ok {
				return
			}
			_ = conn.Write(frame.Size(size).Frame()) // If this fails, so does receiveOutput.
		}
	}
}

// receiveOutput writes the command's output, and returns its exit status.
func receiveOutput(conn *execconn.Conn, options ExecOptions, unanswered <-chan struct{}) (int, error) {
	outputs := map[frame.Kind]io.Writer{frame.Stdout: options.Stdout, frame.Stderr: options.Stderr}
	for {
		f, err := conn.Read()
		if err != nil {
			return 0, fmt.Errorf("the connection to the dispatcher was lost (%w), so the command is ended "+
				"and has no exit status; the container is not affected", err)
		}
		if status, ok := f.ExitStatus(); ok {
			return status, nil
		}

		switch {
		case f.Kind == frame.Failure:
			return 0, errors.New(string(f.Data))
		case f.Kind == frame.Consumed:
			select {
			case <-unanswered:
			default:
			}
		case outputs[f.Kind] != nil:
			if _, err := outputs[f.Kind].Write(f.Data); err != nil {
				return 0, fmt.Errorf("writing the command's output: %w", err)
			}
		}
	}
}

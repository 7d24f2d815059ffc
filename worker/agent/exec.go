package agent

// An exec session runs one more command beside a task that is running, for "berth exec".
// Package frame defines its messages.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/internal/protocol/execconn"
	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/execrun"
)

// taskEndTimeout is how long an engine may take to report that a container has ended, after its processes have gone.
const taskEndTimeout = 5 * time.Second

var errTaskEnded = errors.New("the container's command has ended")

// An execHost is a [process] beside which other commands can be run.
type execHost interface {
	// startExec returns an [execrun.StartError] if it finds that the command is at fault.
	startExec(ctx context.Context, spec frame.Spec) (execCommand, error)
}

// An execCommand is the command of a session. It never outlives its task.
type execCommand interface {
	// handle applies a frame from the client.
	handle(f frame.Frame)

	// wait passes the command's output to send, and returns its exit status.
	wait(send func(frame.Frame) error) (status int, err error)

	// hangUp ends the command, unless it has exited. Another goroutine may call it at any time.
	hangUp()
}

// An execSlot tells sessions which process an attempt is running. A nil one ignores what it is told.
type execSlot struct {
	mu     sync.Mutex
	target execTarget
}

// An execTarget is a task that is running.
type execTarget struct {
	host execHost

	// ctx is cancelled when the task is told to stop.
	ctx context.Context

	// ended is closed when the task's command has ended. It is made only when a session needs it.
	ended chan struct{}
}

// set records that a task has started.
func (s *execSlot) set(ctx context.Context, p process) {
	host, ok := p.(execHost)
	if s == nil || !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.target = execTarget{host: host, ctx: ctx}
}

// clear records that the task's command has ended.
func (s *execSlot) clear() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.target.ended != nil {
		close(s.target.ended)
	}
	s.target = execTarget{}
}

// current returns the task that is running, or false if there is none.
func (s *execSlot) current() (execTarget, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.target.host == nil {
		return execTarget{}, false
	}
	if s.target.ended == nil {
		s.target.ended = make(chan struct{})
	}
	return s.target, true
}

// isEnding reports whether the task is being stopped or has ended, or does so within the given time.
func (t execTarget) isEnding(within time.Duration) bool {
	select {
	case <-t.ended:
	case <-t.ctx.Done():
	case <-time.After(within):
	}
	select {
	case <-t.ended:
		return true
	default:
		return t.ctx.Err() != nil
	}
}

// serveExec connects to the dispatcher, and serves one session for an attempt.
func (a *agent) serveExec(id wire.Attempt, ticket string) {
	conn, err := a.dialExec(ticket)
	if err != nil {
		a.log.Warn("the connection for an exec session could not be opened", "attempt", id.String(), "error", err)
		return
	}
	defer conn.Close()

	first, _ := conn.Read() // After an error there is no spec.
	spec, ok := frame.ParseSpec(first)
	if !ok {
		return
	}

	_ = conn.Write(a.runExec(conn, id, spec)) // If the dispatcher has gone, there is nobody to tell.

	// Closing first could discard output that the dispatcher has not read yet.
	select {
	case <-conn.Gone().Done():
	case <-a.ctx.Done():
	}
}

func (a *agent) dialExec(ticket string) (*execconn.Conn, error) {
	client, baseURL, err := a.peers.client()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(a.ctx, handshakeTimeout)
	defer cancel()

	url := strings.TrimSuffix(baseURL, "/") + wire.ExecPath
	header := http.Header{wire.TicketHeader: {ticket}}
	conn, _, err := execconn.Dial(ctx, client, url, header) //nolint:bodyclose // The body is already closed.
	return conn, err
}

// runExec runs a session's command, and returns the session's last frame.
func (a *agent) runExec(conn *execconn.Conn, id wire.Attempt, spec frame.Spec) frame.Frame {
	target, ok := a.findExecTarget(id)
	if !ok {
		go readExecInput(conn, func(frame.Frame) {})
		return frame.NewFailure(fmt.Sprintf("%s has no command running just now: it is between two executors, "+
			"or its command has ended; berth why %s shows its state", id.Container, id.Container))
	}

	command, err := target.host.startExec(conn.Gone(), spec)
	if err != nil {
		go readExecInput(conn, func(frame.Frame) {})
		if startErr, ok := errors.AsType[*execrun.StartError](err); ok {
			_ = conn.Write(startErr.Output(spec))
			return frame.NewExit(startErr.Status)
		}
		return lastFrame(id, target, 0, err)
	}

	go readExecInput(conn, command.handle)
	stopWatching := context.AfterFunc(conn.Gone(), command.hangUp)
	defer stopWatching()

	status, err := command.wait(conn.Write)
	return lastFrame(id, target, status, err)
}

func (a *agent) findExecTarget(id wire.Attempt) (execTarget, bool) {
	a.mu.Lock()
	at, known := a.attempts[id]
	a.mu.Unlock()

	if !known {
		return execTarget{}, false
	}
	return at.execs.current()
}

// readExecInput passes on the client's frames until the connection ends, and then closes it.
func readExecInput(conn *execconn.Conn, handle func(frame.Frame)) {
	defer conn.Close()
	for {
		f, err := conn.Read()
		if err != nil {
			return
		}
		if f.IsFromClient() {
			handle(f)
		}
	}
}

// lastFrame says how a session's command ended. One that was killed along with
// its container has a status too, but that would not tell the user what happened.
func lastFrame(id wire.Attempt, target execTarget, status int, err error) frame.Frame {
	wasSignalled := status > statusSignalBase
	endedWithTask := (err != nil && target.isEnding(taskEndTimeout)) || (wasSignalled && target.isEnding(0))
	switch {
	case endedWithTask:
		return frame.NewFailure(fmt.Sprintf("the command of %s has ended or is being stopped, which ended this one too; "+
			"berth why %s shows its state", id.Container, id.Container))
	case err != nil:
		return frame.NewFailure(fmt.Sprintf("the command could not be run to its end in %s: %v", id.Container, err))
	default:
		return frame.NewExit(status)
	}
}

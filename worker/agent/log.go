package agent

// The agent sends the end of its own log to the dispatcher, which keeps it after the node is gone.

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// logReportInterval is the minimum time between reports of the log, so that a burst of lines is one message.
const logReportInterval = time.Second

// A logTail is an [io.Writer] that keeps the last lines written to it, up to [wire.MaxLog] bytes.
type logTail struct {
	// changed holds a signal whenever there may be lines that have not been sent.
	changed chan struct{}

	mu   sync.Mutex
	text []byte
}

func newLogTail() *logTail { return &logTail{changed: make(chan struct{}, 1)} }

// Write takes one line. It shortens a very long one, which would otherwise push out all the others.
func (l *logTail) Write(line []byte) (int, error) {
	const maxLineBytes = 2 << 10
	l.mu.Lock()
	defer l.mu.Unlock()

	l.text = append(l.text, line[:min(len(line), maxLineBytes)]...)
	if len(line) > maxLineBytes {
		l.text = append(l.text, "...\n"...)
	}
	for len(l.text) > wire.MaxLog {
		_, l.text, _ = bytes.Cut(l.text, []byte("\n"))
	}

	select {
	case l.changed <- struct{}{}:
	default:
	}
	return len(line), nil
}

// take returns the lines, and clears the signal that they have changed.
func (l *logTail) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.changed:
	default:
	}
	return string(l.text)
}

// sendLog sends the log now and whenever it changes, until the connection fails.
func (a *agent) sendLog(ctx context.Context, conn *socket.Conn) error {
	a.mu.Lock()
	wanted := a.settings.KeepsLog
	a.mu.Unlock()
	if !wanted {
		return nil
	}

	for {
		if err := socket.Write(ctx, conn, wire.Report{Log: a.logTail.take()}); err != nil {
			return err
		}
		// An agent that is stopping does not pause, because its last lines are the most useful.
		select {
		case <-ctx.Done():
		case <-a.ctx.Done():
		case <-time.After(logReportInterval):
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-a.logTail.changed:
		}
	}
}

package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	maxLogBufferBytes = 64 << 20
	logFlushTimeout   = 2 * time.Second

	// droppedLinesWarning is formatted with the time and the number of lines. It
	// is written by hand, because the logger would write it to the full buffer.
	droppedLinesWarning = `{"time":%q,"level":"WARN",` +
		`"msg":"log lines were dropped because the log was read too slowly; berth decisions still has every decision",` +
		`"dropped":%d}` + "\n"
)

// A logBuffer is a writer that never blocks, so that a slow reader of the log
// cannot hold up the dispatcher. A goroutine passes the lines on. When the
// buffer is full, new lines are dropped and a warning says how many.
type logBuffer struct {
	// wake holds a signal whenever there are lines for the goroutine to write.
	wake chan struct{}
	// flushed is closed when the goroutine has written everything and exited.
	flushed chan struct{}

	mu      sync.Mutex
	lines   []byte
	dropped int
	closed  bool
}

func newLogBuffer(destination io.Writer) *logBuffer {
	b := &logBuffer{
		wake:    make(chan struct{}, 1),
		flushed: make(chan struct{}),
	}
	go func() {
		defer close(b.flushed)
		for range b.wake {
			_, _ = destination.Write(b.takeLines()) // If the log is broken, there is nowhere to say so.
		}
	}()
	return b
}

// Write buffers or drops one line. It always reports success.
func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.closed || len(b.lines) >= maxLogBufferBytes {
		b.dropped++
		return len(line), nil
	}

	b.lines = append(b.lines, line...)
	select {
	case b.wake <- struct{}{}:
	default: // A signal is already waiting.
	}
	return len(line), nil
}

// takeLines empties the buffer and returns what it held, followed by a warning
// if any lines were dropped.
func (b *logBuffer) takeLines() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()

	lines := b.lines
	if b.dropped > 0 {
		lines = fmt.Appendf(lines, droppedLinesWarning, time.Now().Format(time.RFC3339Nano), b.dropped)
	}
	b.lines = nil
	b.dropped = 0
	return lines
}

// close waits for the remaining lines to be written, but only for
// [logFlushTimeout], so that a stuck reader cannot keep the program from exiting.
func (b *logBuffer) close() {
	b.mu.Lock()
	b.closed = true
	close(b.wake)
	b.mu.Unlock()

	select {
	case <-b.flushed:
	case <-time.After(logFlushTimeout):
	}
}

package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	logBufferBytes = 64 << 20
	logFlushTime   = 2 * time.Second
)

// A logBuffer writes lines in the background, so that a slow reader of the log
// cannot hold up the dispatcher. When it is full it drops lines, and says so.
type logBuffer struct {
	pending chan struct{} // holds a signal while lines may not be empty
	done    chan struct{}

	mu      sync.Mutex
	lines   []byte
	dropped int
	closed  bool
}

func newLogBuffer(to io.Writer) *logBuffer {
	b := &logBuffer{pending: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(b.done)
		for range b.pending {
			_, _ = to.Write(b.take()) // there is nowhere to report it
		}
	}()
	return b
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || len(b.lines) >= logBufferBytes {
		b.dropped++
		return len(line), nil
	}
	b.lines = append(b.lines, line...)
	select {
	case b.pending <- struct{}{}:
	default:
	}
	return len(line), nil
}

func (b *logBuffer) take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines := b.lines
	if b.dropped > 0 {
		lines = fmt.Appendf(lines, `{"time":%q,"level":"WARN","msg":"the log was read too slowly; berth decisions has them all","dropped":%d}`+"\n",
			time.Now().Format(time.RFC3339Nano), b.dropped)
	}
	b.lines, b.dropped = nil, 0
	return lines
}

// close gives what is left a moment to be written.
func (b *logBuffer) close() {
	b.mu.Lock()
	b.closed = true
	close(b.pending)
	b.mu.Unlock()
	select {
	case <-b.done:
	case <-time.After(logFlushTime):
	}
}

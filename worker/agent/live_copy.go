package agent

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// directBytes is how much of a redirected stream is copied to the log as soon as it is written.
	directBytes = 1 << 20

	// sampleInterval is how often the log is brought up to date after that.
	sampleInterval = 2 * time.Second

	// sampleBytes is how much is shown, at each interval, of a stream that is too fast to show in full.
	sampleBytes = 1 << 10
)

// A liveCopy shows a stream in the attempt's log while the stream goes to a file.
//
// Such a stream may be messages, or gigabytes of data, and the log is kept in the database.
// So it is copied directly only until it proves to be large or binary. From then on it is
// sampled: a slow stream still appears in full, and a fast one shows its latest lines.
// No byte is shown twice, and the log says where some are left out.
type liveCopy struct {
	log io.Writer

	// name is "stdout" or "stderr", and path is its file in the container.
	name string
	path string

	// mu guards the fields below, because samples are taken on a timer's goroutine.
	mu sync.Mutex

	// directLeft is how many more bytes may be copied directly. It is 0 once sampling has begun.
	directLeft int

	// pendingBytes counts what has been written since the last sample, and pending holds the end of that.
	pendingBytes int64
	pending      tailBuffer

	// leftOutBytes counts what has been left out and not yet reported.
	leftOutBytes int64

	// timer is nil unless a sample is due.
	timer *time.Timer

	// inMidLine is set if what was last shown does not end in a newline.
	inMidLine bool

	// reportedBinary is set once the log has said that the stream has binary data.
	reportedBinary bool
}

func newLiveCopy(log io.Writer, name, path string) *liveCopy {
	return &liveCopy{log: log, name: name, path: path, directLeft: directBytes}
}

func (c *liveCopy) write(data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if len(data) <= c.directLeft && !isBinary(data) {
		c.directLeft -= len(data)
		c.show(data)
		return
	}

	c.directLeft = 0
	c.pendingBytes += int64(len(data))
	c.pending.write(data)
	if c.timer == nil {
		c.timer = time.AfterFunc(sampleInterval, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.sample(sampleBytes)
		})
	}
}

// close shows the end of the stream. Nothing is written to the log after it returns.
func (c *liveCopy) close() {
	c.mu.Lock()
	defer c.mu.Unlock()

	if c.timer != nil {
		c.timer.Stop()
	}
	c.sample(tailBytes)
	c.reportLeftOut()
}

// sample shows what is pending. If not all of that was kept, it shows the last lines, up to maxBytes.
func (c *liveCopy) sample(maxBytes int) {
	text := c.pending.tail()
	binary := isBinary(text)
	if binary {
		text = textAfterBinary(text)
	} else if c.pendingBytes > int64(len(text)) {
		text = lastLines(text, maxBytes)
	}
	c.leftOutBytes += c.pendingBytes - int64(len(text))

	if binary && !c.reportedBinary {
		c.reportedBinary = true
		c.notef("%s has binary data, which is left out of this log; it goes to %s", c.name, c.path)
	}
	if len(text) > 0 {
		c.reportLeftOut()
		c.show(text)
	}

	c.pending.reset()
	c.pendingBytes = 0
	c.timer = nil
}

func (c *liveCopy) reportLeftOut() {
	if c.leftOutBytes > 0 {
		c.notef("%d bytes of %s are left out here; they are in %s", c.leftOutBytes, c.name, c.path)
		c.leftOutBytes = 0
	}
}

// notef writes a line of berth's own.
func (c *liveCopy) notef(format string, args ...any) {
	note := "[berth: " + fmt.Sprintf(format, args...) + "]\n"
	if c.inMidLine {
		note = "\n" + note
	}
	c.show([]byte(note))
}

func (c *liveCopy) show(text []byte) {
	if len(text) > 0 {
		_, _ = c.log.Write(text) // Writing to an attempt's output never fails.
		c.inMidLine = text[len(text)-1] != '\n'
	}
}

// isBinary reports whether data is not text in any encoding that a terminal shows. A NUL
// byte is not enough, since logs have stray ones: over a tenth of the data must be unprintable too.
func isBinary(data []byte) bool {
	if bytes.IndexByte(data, 0) < 0 {
		return false
	}
	unprintable := 0
	for _, char := range string(data) {
		isControl := unicode.IsControl(char) && !unicode.IsSpace(char)
		if char == utf8.RuneError || isControl {
			unprintable++
		}
	}
	return unprintable*10 > len(data)
}

// textAfterBinary returns the lines of text that follow binary data, such as a last error message.
func textAfterBinary(data []byte) []byte {
	afterLastNUL := data[bytes.LastIndexByte(data, 0)+1:]
	_, text, _ := bytes.Cut(afterLastNUL, []byte("\n"))
	if !utf8.Valid(text) || !bytes.HasSuffix(text, []byte("\n")) {
		return nil
	}
	return text
}

// lastLines returns at most maxBytes from the end of some text. It begins at the start of a line if it can.
func lastLines(text []byte, maxBytes int) []byte {
	text = lastBytes(text, maxBytes)
	if _, whole, _ := bytes.Cut(text, []byte("\n")); len(whole) > 0 {
		return whole
	}
	return text
}

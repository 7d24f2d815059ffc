package agent

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// logged returns what a liveCopy has shown. Its lock also guards the log.
func logged(c *liveCopy) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprint(c.log)
}

func TestRedirectedTextIsShownAtOnceAndOnlyOnce(t *testing.T) {
	c := newLiveCopy(&bytes.Buffer{}, "stdout", "/out/o")
	const text = "caf\xe9 in Latin-1, a stray \x00, and no newline yet"
	c.write([]byte(text))
	if got := logged(c); got != text {
		t.Errorf("the log has %q before the end", got)
	}
	c.close()
	if got := logged(c); got != text {
		t.Errorf("the log has %q at the end", got)
	}
}

func TestBulkTextIsSampled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newLiveCopy(&bytes.Buffer{}, "stdout", "/out/o")
		const lines = 600_000
		for i := range lines {
			c.write(fmt.Appendf(nil, "line %06d\n", i))
			if i%10_000 == 0 {
				time.Sleep(time.Second)
			}
		}
		time.Sleep(2 * sampleInterval)
		if !strings.HasSuffix(logged(c), "line 599999\n") {
			t.Error("the latest line is not shown while the stream is open")
		}

		// A stream that has slowed down is shown in full again.
		c.write([]byte("line 600000\n"))
		time.Sleep(2 * sampleInterval)
		c.write([]byte("line 600001\n"))
		c.close()

		// Each line is either shown, in its place, or counted by a note.
		next := 0
		for line := range strings.Lines(logged(c)) {
			var leftOut int
			if _, err := fmt.Sscanf(line, "[berth: %d bytes of stdout are left out here; they are in /out/o]", &leftOut); err == nil {
				next += leftOut / len("line 000000\n")
				continue
			}
			if want := fmt.Sprintf("line %06d\n", next); line != want {
				t.Fatalf("got %q, want %q", line, want)
			}
			next++
		}
		if size := len(logged(c)); next != lines+2 || size > directBytes+64<<10 {
			t.Errorf("the log accounts for %d lines in %d bytes", next, size)
		}
	})
}

func TestBinaryDataIsLeftOutOfTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newLiveCopy(&bytes.Buffer{}, "stdout", "/out/o.bam")
		random := rand.NewChaCha8([32]byte{})
		block := make([]byte, 32<<10)
		c.write([]byte("start"))
		for range 100 {
			_, _ = random.Read(block)
			c.write(block)
			time.Sleep(time.Second)
		}
		c.write([]byte("\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\nerror: truncated\n"))
		c.close()

		want := "start\n[berth: stdout has binary data, which is left out of this log; it goes to /out/o.bam]\n" +
			"[berth: 3276810 bytes of stdout are left out here; they are in /out/o.bam]\nerror: truncated\n"
		if got := logged(c); got != want {
			t.Errorf("got %.500q, want %q", got, want)
		}
	})
}

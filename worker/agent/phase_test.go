package agent

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/moby/api/types/jsonstream"
)

func TestAPullTellsItsBytesNowAndThenAndOnlyWhileTheyMove(t *testing.T) {
	var told []phase
	m, now := meter{image: "tools", tell: func(p phase) { told = append(told, p) }}, time.Now()
	for _, step := range []struct {
		after         time.Duration
		layer, status string
		current       int64
	}{{0, "a", "Downloading", 1024}, {0, "b", "Downloading", 1024}, {time.Second, "a", "Downloading", 3072},
		{time.Hour, "a", "Downloading", 3072}, {time.Second, "a", "Extracting", 100}} {
		now = now.Add(step.after)
		m.read(now, jsonstream.Message{ID: step.layer, Status: step.status, Progress: &jsonstream.Progress{Current: step.current}})
	}
	if want := "[{pulling tools: 1KiB downloaded 1024} {pulling tools: 4KiB downloaded 4096} {pulling tools: 4KiB downloaded 4196}]"; fmt.Sprint(told) != want {
		t.Errorf("it told %v", told)
	}
}

// A trickle writes slowly for as long as it is told to.
type trickle struct {
	http.ResponseWriter
	slow *atomic.Bool
}

func (w trickle) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, 8<<10) {
		if w.slow.Load() {
			time.Sleep(50 * time.Millisecond)
		}
		if _, err := w.ResponseWriter.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func testSlowPull(t *testing.T, d *dockerRuntime, files []byte) {
	var layer bytes.Buffer // it begins with a file that the engine cannot have already
	noise := make([]byte, 4<<20)
	_, _ = rand.Read(noise)
	if err := tar.NewWriter(&layer).WriteHeader(&tar.Header{Name: "noise", Size: int64(len(noise)), Mode: 0o600}); err != nil {
		t.Fatal(err)
	}
	r := serveImage(t, slices.Concat(layer.Bytes(), noise, files))
	r.slow.Store(true)
	tr, reports := trial{t, d, r.address + "/tools:1"}, 0
	k := tr.shell("echo pulled")
	k.phase = func(p phase) {
		if p.moved > 0 && strings.HasSuffix(p.words, "B downloaded") {
			reports++
			r.slow.Store(reports < 2)
		}
	}
	if tr.says(k, 0, "pulled\n"); reports < 2 {
		t.Errorf("its bytes were told %d times", reports)
	}
}

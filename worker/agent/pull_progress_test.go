package agent

import (
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/jsonstream"

	"github.com/berth-dispatch/berth/lib/wire"
)

func TestPullProgressIsReportedAtIntervalsWhileBytesMove(t *testing.T) {
	messages := []struct {
		after  time.Duration
		layer  string
		status string
		bytes  int64
	}{
		{0, "a", "Downloading", 1024},
		{0, "b", "Downloading", 1024}, // It is too soon for another report.
		{time.Second, "a", "Downloading", 3072},
		{time.Hour, "a", "Downloading", 3072}, // Nothing has moved, so nothing is reported.
		{time.Second, "a", "Extracting", 100},
	}
	want := []phase{
		{message: "pulling tools: 1KiB downloaded", movedBytes: 1024},
		{message: "pulling tools: 4KiB downloaded", movedBytes: 4096},
		{message: "pulling tools: 4KiB downloaded", movedBytes: 4196},
	}
	for i := range want {
		want[i].activity = wire.PullingImage
		want[i].pull = wire.Pull{Image: "tools", State: wire.PullDownloading}
	}

	var got []phase
	progress := newPullProgress("tools", func(p phase) { got = append(got, p) })
	now := time.Now()
	for _, m := range messages {
		now = now.Add(m.after)
		progress.add(now, jsonstream.Message{ID: m.layer, Status: m.status, Progress: &jsonstream.Progress{Current: m.bytes}})
	}

	if !slices.Equal(got, want) {
		t.Errorf("got phases %v, want %v", got, want)
	}
}

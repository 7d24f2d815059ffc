package agent

import (
	"fmt"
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

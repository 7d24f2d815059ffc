package main

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// BenchmarkSubmitToRunning measures from just before a client sends its request
// to the moment that the process, on an idle node, reads the clock.
func BenchmarkSubmitToRunning(b *testing.B) {
	s := startProgram(b, realpart.Program(b), plainProcesses+"pool: {min_idle: 1, max_nodes: 1}")
	s.awaitNodes(1, "idle")

	var latencies []time.Duration
	for b.Loop() {
		sentAt := time.Now()
		submitted, err := s.Submit(b.Context(), container.Request{Command: []string{"date", "+%s%N"}})
		must(b, err)

		var printed strings.Builder
		must(b, s.Follow(b.Context(), submitted.IDs[0], &api.OutputWriter{Text: &printed, Notes: &printed}))
		runningAtNanos, err := strconv.ParseInt(strings.TrimSpace(printed.String()), 10, 64)
		must(b, err)
		latencies = append(latencies, time.Unix(0, runningAtNanos).Sub(sentAt))
	}

	reportDuration(b, "p50", percentile(latencies, 50))
	reportDuration(b, "p99", percentile(latencies, 99))
	reportDuration(b, "max", percentile(latencies, 100))
}

package main

import (
	"slices"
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
	s := startProgram(b, realpart.Program(b), twoSlots+"runtime: process\npool: {min_idle: 1, max_nodes: 1}")
	s.awaitStatus(func(status api.Status) bool { return status.Nodes["idle"] == 1 })
	var latencies []time.Duration
	for b.Loop() {
		sent := time.Now()
		submitted, err := s.Submit(b.Context(), container.Request{Command: []string{"date", "+%s%N"}})
		must(b, err)
		var said strings.Builder
		must(b, s.Follow(b.Context(), submitted.IDs[0], &api.OutputWriter{Text: &said, Notes: &said}))
		running, err := strconv.ParseInt(strings.TrimSpace(said.String()), 10, 64)
		must(b, err)
		latencies = append(latencies, time.Unix(0, running).Sub(sent))
	}
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op") // it would include waiting for the end
	for unit, percent := range map[string]int{"p50-ms": 50, "p99-ms": 99, "max-ms": 100} {
		b.ReportMetric(latencies[(len(latencies)-1)*percent/100].Seconds()*1000, unit)
	}
}

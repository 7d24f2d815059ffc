package main

import (
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// BenchmarkBulkRetry retries every tenth of a million containers. Each has a dependant of its own,
// and one more container waits for all of those.
func BenchmarkBulkRetry(b *testing.B) {
	const count = container.MaxCount
	s := startServer(b, "pool: {max_nodes: 0}")
	command := []string{"true"}
	s.mustSubmit(container.Request{Command: command, Count: count})
	s.mustSubmit(container.Request{Command: command, Count: count, AfterEach: "g-1"})
	s.mustSubmit(container.Request{Command: command, After: []string{"g-2"}})

	var ids []container.ID
	for id := container.ID(1); id <= count; id += 10 {
		ids = append(ids, id)
	}
	for b.Loop() {
		b.StopTimer()
		_, err := s.Cancel(b.Context(), api.Change{IDs: ids})
		must(b, err)
		b.StartTimer()

		retried, err := s.Retry(b.Context(), api.Retry{Group: 1})
		must(b, err)
		assertEqual(b, retried.Count, 2*len(ids)+1)
		ids = retried.IDs[:len(ids)]
	}
}

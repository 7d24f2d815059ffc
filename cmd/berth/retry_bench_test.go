package main

import (
	"fmt"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// BenchmarkRetry retries every tenth of a million containers. Each has a dependant of its own, and one more waits for all.
func BenchmarkRetry(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { benchmarkRetry(b, "") })
	b.Run("postgres", func(b *testing.B) { benchmarkRetry(b, realpart.StartPostgres(b).NewDatabase(b)) })
}

func benchmarkRetry(b *testing.B, database string) {
	const count = container.MaxCount
	s := startServer(b, fmt.Sprintf("database: %q\npool: {max_nodes: 0}\n", database))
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
		_, err := s.client.Cancel(b.Context(), api.Change{IDs: ids})
		must(b, err)
		b.StartTimer()

		retried, err := s.client.Retry(b.Context(), api.Retry{Group: 1})
		must(b, err)
		assertEqual(b, retried.Count, 2*len(ids)+1)
		ids = retried.IDs[:len(ids)]
	}
}

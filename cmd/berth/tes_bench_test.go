package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// BenchmarkTES stores 10,000 tasks, of which 1% carry a tag, lists them, and then creates 30,000 more.
func BenchmarkTES(b *testing.B) {
	const clients = 16
	s := startProgram(b, realpart.Program(b), noNodes)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	ask := func(method, query, body string) []byte {
		return exchange(b, client, method, s.url+"/ga4gh/tes/v1/tasks"+query, "Bearer "+testToken, body)
	}
	create := func(count int) {
		var all sync.WaitGroup
		for first := range clients {
			all.Go(func() {
				for i := first; i < count; i += clients {
					ask(http.MethodPost, "", fmt.Sprintf(`{"name": "task %d", "tags": {"run": "%d"}, "resources": {"cpu_cores": 1, "ram_gb": 1},
						"executors": [{"image": "ubuntu:24.04", "command": ["echo", "hello"]}]}`, i, i%100))
				}
			})
		}
		all.Wait()
	}
	create(10_000)
	for name, list := range map[string]struct {
		query string
		tasks int
	}{"page": {"?page_token=5000", 256}, "by-tag": {"?tag_key=run&tag_value=7", 100}, "basic-page": {"?page_token=5000&view=BASIC", 256}} {
		times := make([]time.Duration, 500)
		for i := range times {
			var page []byte
			times[i] = timed(func() { page = ask(http.MethodGet, list.query, "") })
			same(b, strings.Count(string(page), `"state"`), list.tasks)
		}
		report(b, name, percentile(times, 50))
	}
	b.ReportMetric(30_000/timed(func() { create(30_000) }).Seconds(), "creates/s")
}

// BenchmarkLargeFile relays 6 GiB to a node and back.
func BenchmarkLargeFile(b *testing.B) {
	const size = 6 * container.GiB
	s := startProgram(b, realpart.Program(b), inPlainProcesses+"storage: {allow: [FOLDER/data]}")
	putFiles(b, s.dir, map[string]string{"data/in": ""})
	must(b, os.Truncate(s.path("data/in"), int64(size)))
	id := s.submitAll(container.Request{Command: []string{"sh", "-c", "echo end >> d/file"},
		Inputs: []container.Input{{URL: s.path("data/in"), Path: "/d/file"}}, Outputs: []container.Output{{URL: s.path("data/out"), Path: "/d/file"}}}).IDs[0]
	report(b, "there-and-back", timed(func() { _, err := s.Wait(b.Context(), id, nil); must(b, err) }))
	info, err := os.Stat(s.path("data/out"))
	must(b, err)
	same(b, info.Size(), int64(size)+4)
	for name, pid := range map[string]int{"dispatcher": s.process.Process.Pid, "agent": s.agentPID()} {
		var peak float64
		_, status, _ := strings.Cut(read(filepath.Join("/proc", fmt.Sprint(pid), "status")), "VmHWM:")
		_, _ = fmt.Sscan(status, &peak)
		b.ReportMetric(peak/1024, name+"-peak-MiB")
	}
}

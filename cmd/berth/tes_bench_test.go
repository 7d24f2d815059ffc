package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// BenchmarkTES stores 10,000 tasks, of which 1% have the tag run=7. It times
// listing them, and then times creating 30,000 more.
func BenchmarkTES(b *testing.B) {
	const clients = 16
	const taskFormat = `{"name": "task %d", "tags": {"run": "%d"}, "resources": {"cpu_cores": 1, "ram_gb": 1},
		"executors": [{"image": "ubuntu:24.04", "command": ["echo", "hello"]}]}`

	s := startProgram(b, realpart.Program(b), noNodes)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	request := func(method, query, body string) []byte {
		return mustRequest(b, client, method, s.url+"/ga4gh/tes/v1/tasks"+query, "Bearer "+testToken, body)
	}
	create := func(count int) {
		var running sync.WaitGroup
		for first := range clients {
			running.Go(func() {
				for i := first; i < count; i += clients {
					request(http.MethodPost, "", fmt.Sprintf(taskFormat, i, i%100))
				}
			})
		}
		running.Wait()
	}
	create(10_000)

	lists := map[string]struct {
		query     string
		wantTasks int
	}{
		"page":       {query: "?page_token=5000", wantTasks: 256},
		"by-tag":     {query: "?tag_key=run&tag_value=7", wantTasks: 100},
		"basic-page": {query: "?page_token=5000&view=BASIC", wantTasks: 256},
	}
	for name, list := range lists {
		times := make([]time.Duration, 500)
		for i := range times {
			var page []byte
			times[i] = timed(func() { page = request(http.MethodGet, list.query, "") })
			assertEqual(b, strings.Count(string(page), `"state"`), list.wantTasks)
		}
		reportDuration(b, name, percentile(times, 50))
	}

	const creates = 30_000
	took := timed(func() { create(creates) })
	b.ReportMetric(creates/took.Seconds(), "creates/s")
}

// BenchmarkLargeFile sends 6 GiB through the dispatcher to a node and back.
func BenchmarkLargeFile(b *testing.B) {
	const size = 6 * container.GiB
	s := startProgram(b, realpart.Program(b), plainProcesses+"storage: {allow: [FOLDER/data]}")
	writeFiles(b, s.dir, map[string]string{"data/in": ""})
	must(b, os.Truncate(s.path("data/in"), int64(size)))

	submitted := s.mustSubmit(container.Request{
		Command: []string{"sh", "-c", "echo end >> d/file"},
		Inputs:  []container.Input{{URL: s.path("data/in"), Path: "/d/file"}},
		Outputs: []container.Output{{URL: s.path("data/out"), Path: "/d/file"}},
	})
	reportDuration(b, "there-and-back", timed(func() {
		_, err := s.Wait(b.Context(), submitted.IDs[0], nil)
		must(b, err)
	}))

	info, err := os.Stat(s.path("data/out"))
	must(b, err)
	assertEqual(b, info.Size(), int64(size)+int64(len("end\n")))
	b.ReportMetric(peakMemoryMiB(s.process.Process.Pid), "dispatcher-peak-MiB")
	b.ReportMetric(peakMemoryMiB(s.agentPID()), "agent-peak-MiB")
}

package main

// These benchmarks measure the CPU time and the memory that reading from a
// dispatcher takes. Each is one whole run, whatever -benchtime says. They need /proc.

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

var otherProgram = flag.String("program", "", "measure this build of berth in the benchmarks of reading")

func programToMeasure(b *testing.B) string {
	if *otherProgram != "" {
		return *otherProgram
	}
	return realpart.Program(b)
}

// cpuSeconds returns the CPU time that the dispatcher has used.
func (s *server) cpuSeconds() float64 {
	const ticksPerSecond = 100
	_, afterName, _ := strings.Cut(readFile(fmt.Sprintf("/proc/%d/stat", s.process.Process.Pid)), ") ")
	var user, system float64
	_, err := fmt.Sscan(strings.Join(strings.Fields(afterName)[11:], " "), &user, &system)
	must(s.t, err)
	return (user + system) / ticksPerSecond
}

// measureDispatcher reports what some work costs the dispatcher. It restarts the
// dispatcher first, so that memory which was freed earlier hides no growth.
func (s *server) measureDispatcher(b *testing.B, work func()) {
	must(b, s.stop(syscall.SIGTERM))
	s.start()
	pid := s.process.Process.Pid
	const resetPeak = "5"
	must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0))
	memory := peakMemoryMiB(pid)
	cpu := s.cpuSeconds()

	work()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(s.cpuSeconds()-cpu, "dispatcher-cpu-s")
	b.ReportMetric(peakMemoryMiB(pid)-memory, "dispatcher-growth-MiB")
}

// measureCommand runs a berth command, which must exit with the given status, and reports what it costs.
func (s *server) measureCommand(b *testing.B, args string, status int) {
	command := s.command(strings.Fields(args)...)
	stdout, err := command.StdoutPipe()
	must(b, err)
	began := time.Now()
	must(b, command.Start())

	// The peak that wait4 reports would include this process, from which the command was forked.
	var peak float64
	stopSampling := runInBackground(b.Context(), func(ctx context.Context) {
		for sleep(ctx, 5*time.Millisecond) == nil {
			peak = max(peak, peakMemoryMiB(command.Process.Pid))
		}
	})
	reader := bufio.NewReader(stdout)
	if _, err := reader.ReadByte(); err == nil {
		reportDuration(b, "first-output", time.Since(began))
	}
	_, err = io.Copy(io.Discard, reader)
	must(b, err)
	_ = command.Wait() // The status is checked below.
	stopSampling()

	assertEqual(b, command.ProcessState.ExitCode(), status)
	b.ReportMetric(time.Since(began).Seconds(), "wall-s")
	b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), "command-cpu-s")
	b.ReportMetric(peak, "command-MiB")
}

// readAllPages follows the cursors of a native or a TES listing. The path must end where the cursor goes.
func (s *server) readAllPages(path string) {
	var page struct {
		Cursor string `json:"next_cursor"`
		Token  string `json:"next_page_token"`
	}
	for {
		url := s.url + path + page.Cursor + page.Token
		page.Token = ""
		must(s.t, json.Unmarshal(mustRequest(s.t, http.DefaultClient, http.MethodGet, url, "Bearer "+testToken, ""), &page))
		if page.Cursor == "" && page.Token == "" {
			return
		}
	}
}

func (s *server) readEvents(count int) {
	must(s.t, s.Events(s.t.Context(), api.Filter{}, "0", func(api.Event) bool {
		count--
		return count > 0
	}))
}

// requestWithInputs returns a request of about 130 kB. Its inputs are files in the server's directory that do not exist.
func (s *server) requestWithInputs(name string, count int) container.Request {
	request := container.Request{Name: name, Image: "ubuntu", Command: trueCommand, Count: count}
	for i := range 1000 {
		request.Inputs = append(request.Inputs, container.Input{
			URL:  s.path(fmt.Sprintf("%s/reads-%d.fq", name, i)),
			Path: fmt.Sprintf("/in/reads-%d.fq", i),
		})
	}
	return request
}

// BenchmarkLargeRequests reads containers that have 1,000 inputs each.
func BenchmarkLargeRequests(b *testing.B) {
	program := programToMeasure(b)
	for _, shape := range []struct{ requests, count int }{{1, 2000}, {1, 20_000}, {500, 1}} {
		b.Run(fmt.Sprintf("requests=%d,count=%d", shape.requests, shape.count), func(b *testing.B) {
			s := startProgram(b, program, noNodes+"storage: {allow: ['FOLDER']}")
			for i := range shape.requests {
				s.mustSubmit(s.requestWithInputs(fmt.Sprint("align-", i), shape.count))
			}
			s.cancelAll()

			for _, reader := range []struct {
				name string
				read func(*testing.B)
			}{
				{"ps", func(b *testing.B) { s.measureCommand(b, "ps", 0) }},
				{"json", func(b *testing.B) { s.measureCommand(b, "ps --json", 0) }},
				{"wait", func(b *testing.B) { s.measureCommand(b, "wait --all", statusFailed) }},
				{"http", func(*testing.B) { s.readAllPages("/api/v1/containers?limit=10000&cursor=") }},
				{"tes", func(*testing.B) { s.readAllPages("/v1/tasks?view=FULL&page_size=2047&page_token=") }},
				{"events", func(*testing.B) { s.readEvents(2 * shape.requests * shape.count) }},
			} {
				b.Run(reader.name, func(b *testing.B) { s.measureDispatcher(b, func() { reader.read(b) }) })
			}
		})
	}
}

// BenchmarkLongList runs the commands that go through every container of a long queue.
func BenchmarkLongList(b *testing.B) {
	program := programToMeasure(b)
	for _, count := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("count=", count), func(b *testing.B) {
			s := startProgram(b, program, noNodes)
			writeFiles(b, s.dir, map[string]string{"work.json": fmt.Sprintf(`{"command": ["true"], "count": %d}`, count)})
			measure := func(name, args string, status int) {
				b.Run(name, func(b *testing.B) { s.measureDispatcher(b, func() { s.measureCommand(b, args, status) }) })
			}
			measure("submit", "submit work.json", 0)
			s.await(count, container.Queued)
			measure("status", "status g-1", 0)
			measure("node", "ps --node n-1", 0)
			measure("ps", "ps", 0)
			measure("json", "ps --json", 0)
			measure("cancel", "cancel --all", 0)
			s.cancelAll() // in case -bench has left out that step
			measure("wait", "wait --all", statusFailed)
		})
	}
}

// BenchmarkWAL measures SQLite's log just after a burst, and after three quiet seconds.
func BenchmarkWAL(b *testing.B) {
	s := startProgram(b, programToMeasure(b), noNodes+"database: ''")
	report := func(name string) {
		file, err := os.Stat(s.path("state/berth.db-wal"))
		must(b, err)
		b.ReportMetric(float64(file.Size())/(1<<20), name+"-MiB")
	}
	s.mustSubmit(container.Request{Command: trueCommand, Count: 1_000_000})
	s.cancelAll()
	report("burst")
	time.Sleep(3 * time.Second)
	report("idle")
	b.ReportMetric(0, "ns/op")
}

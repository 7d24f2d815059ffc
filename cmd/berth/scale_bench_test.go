package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// Each benchmark here is one whole run against a real berth serve, whatever -benchtime says.

const noNodes = twoSlots + "runtime: process\npool: {max_nodes: 0}\n"

var trivial = []string{"true"}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

func percentile(times []time.Duration, percent int) time.Duration {
	slices.Sort(times)
	return times[(len(times)-1)*percent/100]
}

func report(b *testing.B, name string, d time.Duration) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(d.Seconds()*1000, name+"-ms")
}

func (s *server) submitAll(requests ...container.Request) api.Submitted {
	s.t.Helper()
	submitted, err := s.Submit(s.t.Context(), requests...)
	must(s.t, err)
	return submitted
}

func (s *server) cancelAll() {
	s.t.Helper()
	_, err := s.Cancel(s.t.Context(), api.Change{All: true})
	must(s.t, err)
}

// BenchmarkBulk compares a request over HTTP with one statement on a database of the same schema, five times in turn.
func BenchmarkBulk(b *testing.B) {
	const count = 100_000
	program := realpart.Program(b)
	s, bare := startProgram(b, program, noNodes), startProgram(b, program, noNodes)
	must(b, bare.stop(syscall.SIGTERM))
	db := bare.openDatabase()
	times := map[string][]time.Duration{}
	measure := func(name string, do func()) { times[name] = append(times[name], timed(do)) }
	statement := func(query string, round int) func() {
		return func() { _, err := db.ExecContext(b.Context(), query, round*count+1, (round+1)*count); must(b, err) }
	}
	for round := range 5 {
		measure("insert", statement(`WITH RECURSIVE ids (id) AS (SELECT CAST($1 AS BIGINT) UNION ALL SELECT id + 1 FROM ids WHERE id < $2)
			INSERT INTO containers (id, group_id, class_id, state, reason, message) SELECT id, 1, 1, 'queued', '', '' FROM ids`, round))
		measure("submit", func() { s.submitAll(container.Request{Command: trivial, Count: count}) })
		measure("update", statement(`UPDATE containers SET state = 'cancelled', ended_at = 1800000000000000000,
			outcome = 'cancelled', outcome_message = 'it was cancelled' WHERE id BETWEEN $1 AND $2`, round))
		measure("cancel", s.cancelAll)
	}
	apart := slices.Repeat([]container.Request{{Command: trivial}}, count)
	measure("submit-apart", func() { s.submitAll(apart...) })
	measure("cancel-apart", s.cancelAll)
	for name, all := range times {
		report(b, name, percentile(all, 50))
	}
}

func BenchmarkSingleSubmits(b *testing.B) {
	const clients, each = 16, 2500
	s := startProgram(b, realpart.Program(b), noNodes)
	s.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	var all sync.WaitGroup
	took := timed(func() {
		for range clients {
			all.Go(func() {
				for range each {
					s.submitAll(container.Request{Command: trivial})
				}
			})
		}
		all.Wait()
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(clients*each/took.Seconds(), "submits/s")
}

// BenchmarkRelease measures from the last thing that a parent or a gate does,
// which is to read the clock, until the status shows that no dependant waits on it.
func BenchmarkRelease(b *testing.B) {
	const last = "sleep 0.05; date +%s%N > answered"
	s := startProgram(b, realpart.Program(b), twoSlots+"runtime: process\npool: {min_idle: 1, max_nodes: 1}\n"+
		"dependencies: {gates: {all: [sh, -c, 'cat; "+last+"']}}")
	s.awaitStatus(func(status api.Status) bool { return status.Nodes["idle"] == 1 })
	dependants := container.Request{Command: []string{"sleep", "60"}, Count: 198, Resources: container.Resources{CPUs: 2 * container.CPU}}
	after, gated := dependants, dependants
	after.After, gated.Gate = []string{"parent"}, "all"
	for name, requests := range map[string][]container.Request{
		"exit":   {{Name: "parent", Command: []string{"sh", "-c", last}, Workdir: s.dir}, after},
		"script": {gated},
	} {
		var times []time.Duration
		for range 50 {
			s.submitAll(requests...)
			for status := (api.Status{Reasons: map[container.ReasonCode]int{container.Dependency: 1}}); status.Reasons[container.Dependency] > 0; {
				time.Sleep(200 * time.Microsecond)
				status, _ = s.Status(b.Context())
			}
			released := time.Now()
			answered, err := strconv.ParseInt(s.awaitFile("answered", 1)[0], 10, 64)
			must(b, err)
			times = append(times, released.Sub(time.Unix(0, answered)))
			s.cancelAll()
			s.awaitStatus(func(status api.Status) bool { return status.Nodes["idle"] == 1 })
		}
		report(b, name+"-p50", percentile(times, 50))
		report(b, name+"-max", percentile(times, 100))
	}
}

// beNode speaks the agent protocol as the agent does, and runs nothing.
func beNode(ctx context.Context, m fake.Machine) error {
	join, err := wire.ParseJoin(m.Request.Join)
	if err != nil {
		return err
	}
	conn, err := socket.Dial(ctx, join.Peer())
	if err != nil {
		return err
	}
	defer conn.Close()
	err = socket.Write(ctx, conn, wire.Hello{Version: wire.Version, Instance: m.ID, Secret: join.Secret, Key: m.ID, Size: m.Request.Offering.Size})
	for err == nil {
		var order wire.Order
		if order, err = socket.Read[wire.Order](ctx, conn); order.Start != nil {
			now := time.Now()
			if err = socket.Write(ctx, conn, wire.Report{Attempt: order.Attempt, Started: now}); err == nil {
				err = socket.Write(ctx, conn, wire.Report{Attempt: order.Attempt, Result: &wire.Result{Ending: wire.Exited, ExitCode: new(0), Started: now, Ended: now}})
			}
		}
	}
	return err
}

func BenchmarkNoOps(b *testing.B) {
	const nodes, count = 100, 50_000
	face := ec2face.Start(b, fake.Options{Now: time.Now})
	s := startProgram(b, realpart.Program(b), onEC2+fmt.Sprintf("pool: {min_idle: %d}", nodes), realpart.AWSEnv(face.URL)...)
	s.awaitStatus(func(status api.Status) bool { return status.Nodes["booting"] == nodes })
	for _, m := range face.Cloud.Machines() {
		go func() { _ = beNode(b.Context(), m) }() // one that fails leaves its containers unfinished
	}
	s.awaitStatus(func(status api.Status) bool { return status.Nodes["idle"] == nodes })
	took := timed(func() {
		s.submitAll(container.Request{Command: trivial, Count: count})
		s.await(count, container.Complete)
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(count/took.Seconds(), "containers/s")
}

func (s *server) peakMiB() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))
	kiB, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)|$`).FindSubmatch(status)[1]), 64)
	return kiB / 1024
}

// BenchmarkMillion reads while other requests are submitted and cancelled, a thousand containers at a time.
func BenchmarkMillion(b *testing.B) {
	program := realpart.Program(b)
	for _, size := range []int{10_000, 1} {
		b.Run(fmt.Sprint("group=", size), func(b *testing.B) {
			s := startProgram(b, program, noNodes)
			for i := range 100 {
				s.submitAll(slices.Repeat([]container.Request{{Command: trivial, Count: size, Owner: fmt.Sprint("owner", i/10),
					Labels: map[string]string{"run": fmt.Sprint(i)}}}, 10_000/size)...)
			}
			var done atomic.Bool
			var churn sync.WaitGroup
			churn.Go(func() {
				for ; !done.Load(); time.Sleep(50 * time.Millisecond) {
					_, err := s.Cancel(b.Context(), api.Change{Group: s.submitAll(container.Request{Command: trivial, Count: 1000}).Groups[0]})
					must(b, err)
				}
			})
			s.measureReads(b)
			done.Store(true)
			churn.Wait()
			b.ReportMetric(s.peakMiB(), "peak-MiB")
			_ = s.stop(syscall.SIGKILL)
			report(b, "restart", timed(s.start))
			s.await(1_000_000, container.Queued)
			b.ReportMetric(s.peakMiB(), "restarted-MiB")
		})
	}
}

// measureReads times each request until the last byte of its reply.
func (s *server) measureReads(b *testing.B) {
	for name, path := range map[string]string{
		"status":     "status",
		"one":        "containers/c-N",
		"page":       "containers?cursor=N",
		"page-state": "containers?state=queued,locked&cursor=N",
		"page-mixed": "containers?state=queued,locked&owner=owner9&label=run=99",
	} {
		var times []time.Duration
		for i := range 1000 {
			request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, s.url+"/api/v1/"+strings.Replace(path, "N", strconv.Itoa(1+i*997), 1), nil)
			must(b, err)
			request.SetBasicAuth("", testToken)
			began := time.Now()
			response, err := http.DefaultClient.Do(request)
			must(b, err)
			body, err := io.ReadAll(response.Body)
			times = append(times, time.Since(began))
			if must(b, errors.Join(err, response.Body.Close())); response.StatusCode != http.StatusOK || strings.HasPrefix(name, "page") && bytes.Count(body, []byte(`"id"`)) != 256 {
				b.Fatalf("%s gave %.200s", path, body)
			}
		}
		report(b, name+"-p99", percentile(times, 99))
	}
}

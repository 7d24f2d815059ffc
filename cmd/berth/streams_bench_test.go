package main

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// BenchmarkIdleStreams measures the CPU time of a busy dispatcher while streams
// are open that have nothing to deliver. Each is one whole run, whatever -benchtime says.
func BenchmarkIdleStreams(b *testing.B) {
	program := programToMeasure(b)
	for _, test := range []struct {
		name       string
		count      int
		open       func(s *server, n int, held container.ID)
		onFollower bool
	}{
		{name: "none"},
		{name: "events", count: 500, open: (*server).openIdleEvents},
		{name: "events", count: 5000, open: (*server).openIdleEvents},
		{name: "logs", count: 500, open: (*server).openIdleLogs},
		{name: "follower-none", onFollower: true},
		{name: "follower-events", count: 500, open: (*server).openIdleEvents, onFollower: true},
	} {
		b.Run(fmt.Sprint(test.name, "=", test.count), func(b *testing.B) {
			settings := noNodes
			if test.onFollower {
				settings += "database: " + realpart.StartPostgres(b).NewDatabase(b)
			}
			s := startProgram(b, program, settings)
			held := s.mustSubmit(container.Request{Command: trueCommand, Count: 5000, Hold: true}).IDs
			if test.onFollower {
				s = startProgram(b, program, settings)
				s.awaitStatus(isFollower)
			}
			for n := range test.count {
				test.open(s, n, held[n])
			}

			before := s.cpuSeconds()
			s.submitAndCancelSteadily()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(s.cpuSeconds()-before, "dispatcher-cpu-s")
		})
	}
}

// submitAndCancelSteadily makes 1,600 commits, 100 a second. That lasts long enough to include the streams' heartbeats.
func (s *server) submitAndCancelSteadily() {
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for i := range 800 {
		<-tick.C
		labels := map[string]string{"run": "busy", "sample": fmt.Sprint(i)}
		submitted := s.mustSubmit(container.Request{Command: trueCommand, Labels: labels})
		<-tick.C
		_, err := s.Cancel(s.t.Context(), api.Change{IDs: submitted.IDs})
		must(s.t, err)
	}
}

// openIdleEvents opens the nth stream of events. Each has its own filter, of one of six kinds.
func (s *server) openIdleEvents(n int, held container.ID) {
	queries := []string{
		fmt.Sprintf("label=run=%d", n),
		fmt.Sprintf("owner=owner-%d", n),
		fmt.Sprintf("group=g-%d", 1_000_000+n),
		fmt.Sprintf("first=%s&last=%s", held, held),
		fmt.Sprintf("owner=admin&label=run=busy&label=sample=none-%d", n),
		"", // limited only by its token
	}
	query := queries[n%len(queries)]
	token := testToken
	if query == "" {
		created, err := s.CreateToken(s.t.Context(), api.Grant{Owner: fmt.Sprint("user-", n), Role: api.User})
		must(s.t, err)
		token = created.Token
	}
	s.openStream("/api/v1/events?"+query, token)
}

func (s *server) openIdleLogs(_ int, held container.ID) {
	s.openStream("/api/v1/containers/"+held.String()+"/logs?follow=true", testToken)
}

// openStream makes a request, and discards the reply until the benchmark ends.
func (s *server) openStream(path, token string) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+path, nil)
	must(s.t, err)
	request.SetBasicAuth("", token)
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The goroutine closes it.
	must(s.t, err)
	assertEqual(s.t, response.StatusCode, http.StatusOK)
	go func() {
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body) // It ends with the benchmark's context.
	}()
}

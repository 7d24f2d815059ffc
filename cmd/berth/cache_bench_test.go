package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const referenceBytes = 2 * container.GiB

// A referenceServer has a file of referenceBytes at every path, as a web server and as S3. moto
// would keep such an object in memory, and be slower than berth.
type referenceServer struct {
	url       string
	sentBytes atomic.Int64
}

func startReferenceServer(b *testing.B) *referenceServer {
	s := &referenceServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("Content-Type", "application/octet-stream")
		if strings.Contains(r.URL.Path, "no-store") {
			w.Header().Set("Cache-Control", "no-store")
		}
		http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(s, 0, int64(referenceBytes)))
	}))
	b.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *referenceServer) ReadAt(buffer []byte, _ int64) (int, error) {
	clear(buffer)
	s.sentBytes.Add(int64(len(buffer)))
	return len(buffer), nil
}

func (s *referenceServer) downloads() float64 {
	return float64(s.sentBytes.Load()) / float64(referenceBytes)
}

// runToCompletion submits a request, and returns its containers once they are all complete.
func (s *server) runToCompletion(request container.Request) []api.Container {
	var ended []api.Container
	for _, id := range s.mustSubmit(request).IDs {
		c, err := s.Wait(s.t.Context(), id, nil)
		must(s.t, err)
		if c.State != container.Complete {
			s.t.Fatalf("%s is %s: %s", id, c.State, c.Outcome.Message)
		}
		ended = append(ended, c)
	}
	return ended
}

// BenchmarkSharedInput runs 50 containers on one node, all with the same read-only input from S3.
func BenchmarkSharedInput(b *testing.B) {
	const tasks = 50
	const settings = "instance_types: [{name: large, cpus: 50, memory: 8GiB, price: 1}]\npool: {max_nodes: 1}\n" +
		"containers: {network: none}\ndefaults: {memory: 64MiB}\nstorage: {allow: [s3://bucket]}"
	request := container.Request{
		Image:   realpart.Image,
		Command: []string{"sh", "-c", fmt.Sprintf("test $(stat -c %%s /ref/genome) = %d", int64(referenceBytes))},
		Inputs:  []container.Input{{URL: "s3://bucket/genome", Path: "/ref/genome", ReadOnly: new(true)}},
	}
	program := realpart.Program(b)
	engine := realpart.StartEngine(b)
	start := func(b *testing.B) (*server, *referenceServer) {
		source := startReferenceServer(b)
		return startProgram(b, program, settings, append(realpart.AWSEnv(source.url), "DOCKER_HOST="+engine.Host)...), source
	}

	b.Run("together", func(b *testing.B) {
		s, source := start(b)
		together := request
		together.Count = tasks
		reportDuration(b, "all", timed(func() { s.runToCompletion(together) }))
		b.ReportMetric(source.downloads(), "downloads")
	})
	b.Run("in-turn", func(b *testing.B) {
		s, source := start(b)
		var starts []time.Duration
		for range tasks {
			c := s.runToCompletion(request)[0]
			starts = append(starts, c.StartedAt.Sub(c.SubmittedAt))
		}
		reportDuration(b, "first-start", starts[0])
		reportDuration(b, "later-start-p50", percentile(starts[1:], 50))
		reportDuration(b, "later-start-max", slices.Max(starts[1:]))
		b.ReportMetric(source.downloads(), "downloads")
	})
}

// BenchmarkInputUsedOnce compares the first use of an input that is copied, with and without the cache.
func BenchmarkInputUsedOnce(b *testing.B) {
	source := startReferenceServer(b)
	s := startProgram(b, realpart.Program(b), plainProcesses+"storage: {allow: ['"+source.url+"']}")
	s.runToCompletion(container.Request{Command: trueCommand}) // This boots the node.

	// The last of these finds the file that the one before it cached.
	for _, use := range []struct{ name, path string }{{"uncached", "/no-store"}, {"first", "/file"}, {"second", "/file"}} {
		c := s.runToCompletion(container.Request{
			Command: trueCommand,
			Inputs:  []container.Input{{URL: source.url + use.path, Path: "/in"}},
		})[0]
		reportDuration(b, use.name+"-start", c.StartedAt.Sub(c.SubmittedAt))
	}
}

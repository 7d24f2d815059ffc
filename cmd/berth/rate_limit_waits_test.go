package main

// These tests check that the figures about cloud calls are true while a pool is stuck, and not only afterwards.

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// fetchJSON returns what the server answers to an administrator's GET request.
func fetchJSON[Reply any](s *server, path string) Reply {
	s.t.Helper()
	body, err := fetchAs(s.t.Context(), testToken, s.url+path)
	must(s.t, err)
	var reply Reply
	must(s.t, json.Unmarshal([]byte(body), &reply))
	return reply
}

// metric returns the value of one series, which is written as it is in a scrape.
func (s *server) metric(series string) float64 {
	s.t.Helper()
	scrape, err := fetchAs(s.t.Context(), testToken, s.url+"/metrics")
	must(s.t, err)
	_, after, _ := strings.Cut(scrape, "\n"+series+" ")
	text, _, _ := strings.Cut(after, "\n")
	value, err := strconv.ParseFloat(text, 64)
	must(s.t, err)
	return value
}

func (s *server) bucket(name string) api.Bucket {
	buckets := fetchJSON[api.Cloud](s, "/api/v1/cloud").Buckets
	return buckets[slices.IndexFunc(buckets, func(b api.Bucket) bool { return b.Name == name })]
}

func (s *server) waitInHistory(bucket string) float64 {
	seconds := 0.0
	for _, sample := range fetchJSON[api.History](s, "/api/v1/history").Samples {
		seconds += sample.Buckets[bucket].Waited
	}
	return seconds
}

func awaitAtLeast(t *testing.T, want float64, what string, get func() float64) {
	t.Helper()
	realpart.Eventually(t, func() error {
		if got := get(); got < want {
			return fmt.Errorf("%s is %g, want at least %g", what, got, want)
		}
		return nil
	})
}

func TestAWaitForARateLimitShowsWhileItGoesOn(t *testing.T) {
	const (
		byBucket     = `berth_cloud_rate_limit_wait_seconds_total{bucket="launch_instances"}`
		histogramSum = `berth_cloud_token_wait_seconds_sum{op="launch"}`
		waitsEnded   = `berth_cloud_token_wait_seconds_count{op="launch"}`
	)
	s := startServer(t, twoSlots+"cloud: {rate_limits: {launch_instances: {rate: 0.0001, burst: 1}}}")
	s.submitShell(5, "sleep 300")
	s.await(2, container.Running)

	awaitAtLeast(t, 2, "the wait in the API", func() float64 { return s.bucket("launch_instances").Waited })
	awaitAtLeast(t, 2, "the counter", func() float64 { return s.metric(byBucket) })
	awaitAtLeast(t, 2, "the histogram's sum", func() float64 { return s.metric(histogramSum) })
	awaitAtLeast(t, 2, "the wait in history", func() float64 { return s.waitInHistory("launch_instances") })
	assertEqual(t, s.bucket("launch").Waited, 0)
	assertEqual(t, s.waitInHistory("launch"), 0)
	assertEqual(t, s.metric(waitsEnded), 1)
	assertContains(t, s.mustRun("status"), "Rate limit:  launch_instances has held back a cloud call for")
	assertContains(t, s.mustRun("why c-4"), "(rate_limited)", "It is number 2 of 3 in the queue")

	// The second launch is never made, and its wait counts even so.
	before := s.metric(byBucket)
	s.cancelAll()
	awaitAtLeast(t, 2, "the waits that have ended", func() float64 { return s.metric(waitsEnded) })
	if after := s.metric(byBucket); after < before {
		t.Errorf("the counter fell from %g to %g", before, after)
	}
	s.awaitStatus(func(status api.Status) bool { return len(status.RateLimitWaits) == 0 })
}

func TestRefusedLaunchesAreNeitherBootingNodesNorCost(t *testing.T) {
	soldOut := func(call fake.Call) error {
		if call.Op != cloud.OpLaunch {
			return nil
		}
		return &cloud.Error{Class: cloud.NoCapacity, Code: "InsufficientInstanceCapacity", Message: "none left"}
	}
	s := startRegion(t, fake.Options{Fault: soldOut}).startServer(onEC2 + "advertise_url: https://ADDRESS")
	s.submitShell(20, "true")

	// A sample keeps the peaks of its interval, so it has seen every launch that was in flight.
	var samples []api.Sample
	realpart.Eventually(t, func() error {
		samples = fetchJSON[api.History](s, "/api/v1/history").Samples
		sawRefusal := func(sample api.Sample) bool {
			return sample.Nodes["launching"] > 0 && sample.Reasons[container.CloudCapacity] > 0
		}
		if !slices.ContainsFunc(samples, sawRefusal) {
			return fmt.Errorf("no sample has a refused launch: %+v", samples)
		}
		return nil
	})
	for _, sample := range samples {
		assertEqual(t, sample.Nodes["booting"], 0)
		assertEqual(t, sample.CostPerHour, 0)
	}
	assertEqual(t, s.metric("berth_cost_per_hour"), 0)
	assertEqual(t, s.metric(`berth_node_boots_total{outcome="failed"}`), 0)
	assertEqual(t, fetchJSON[api.Usage](s, "/api/v1/usage").Total.Cost, 0)
}

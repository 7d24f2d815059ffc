// Package metrics serves Prometheus. A scrape reads what the loop last
// published, and never waits for it. No label grows with containers or nodes.
package metrics

import (
	"net/http"
	"runtime"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
)

// Metrics is those of one process, whichever loop it runs, if any.
type Metrics struct {
	http.Handler
	latest atomic.Pointer[loop.Turn] // nil until it first leads

	start, boot, pass, commit prometheus.Histogram
	tokenWait                 *prometheus.HistogramVec
	decisions, calls, boots   *prometheus.CounterVec
}

// results returns the name of each class of error.
func results() map[cloud.Class]string {
	return map[cloud.Class]string{cloud.OutcomeUnknown: "unknown", cloud.Throttled: "throttled", cloud.Quota: "quota",
		cloud.NoCapacity: "no_capacity", cloud.Misconfigured: "misconfigured"}
}

// New returns metrics of which each is there from the first scrape.
func New(version string, leading func() bool) *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	seconds := func(name, help string, least, most float64) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBucketsRange(least, most, 16)}
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		start:     with.NewHistogram(seconds("berth_start_latency_seconds", "From a container's being queued to its running.", 0.005, 6*3600)),
		boot:      with.NewHistogram(seconds("berth_node_boot_seconds", "From a launch to its node's being ready.", 0.1, 900)),
		pass:      with.NewHistogram(seconds("berth_pass_seconds", "One step of the loop, without its commit.", 0.0001, 10)),
		commit:    with.NewHistogram(seconds("berth_commit_seconds", "One commit of the loop.", 0.0001, 10)),
		tokenWait: with.NewHistogramVec(seconds("berth_cloud_token_wait_seconds", "How long a call was due before it had its token.", 0.01, 3600), []string{"op"}),
		decisions: counter("berth_boot_decisions_total", "Entries of the decision log.", "action", "reason"),
		calls:     counter("berth_cloud_calls_total", "Requests to the cloud.", "op", "result"),
		boots:     counter("berth_node_boots_total", "Boots that have ended.", "outcome")}
	for _, op := range []cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList} {
		m.tokenWait.WithLabelValues(string(op))
		m.calls.WithLabelValues(string(op), "ok")
		for _, result := range results() {
			m.calls.WithLabelValues(string(op), result)
		}
	}
	m.decisions.WithLabelValues("launch", "demand")
	m.boots.WithLabelValues("ready")
	m.boots.WithLabelValues("failed")
	with.NewGauge(prometheus.GaugeOpts{Name: "berth_build_info", Help: "Always 1.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()}}).Set(1)
	registry.MustRegister(newGauges(&m.latest, leading), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Observe takes a turn of the loop, and does not block.
func (m *Metrics) Observe(turn loop.Turn) {
	m.latest.Store(&loop.Turn{Summary: turn.Summary, Inspection: turn.Inspection})
	if turn.Pass > 0 {
		m.pass.Observe(turn.Pass.Seconds())
	}
	if turn.Commit > 0 {
		m.commit.Observe(turn.Commit.Seconds())
	}
	for _, d := range turn.Decisions {
		m.decisions.WithLabelValues(d.Action, d.Reason).Inc()
	}
	for _, call := range turn.Tally.Calls {
		result := "ok"
		if call.Err != nil {
			result = results()[call.Err.Class]
		}
		m.calls.WithLabelValues(string(call.Op), result).Inc()
	}
	for _, wait := range turn.Tally.TokenWaits {
		m.tokenWait.WithLabelValues(string(wait.Op)).Observe(wait.Length.Seconds())
	}
	for _, latency := range turn.Tally.Starts {
		m.start.Observe(latency.Seconds())
	}
	for _, boot := range turn.Tally.Boots {
		m.boot.Observe(boot.Seconds())
		m.boots.WithLabelValues("ready").Inc()
	}
	if n := turn.Tally.FailedBoots; n > 0 {
		m.boots.WithLabelValues("failed").Add(float64(n))
	}
}

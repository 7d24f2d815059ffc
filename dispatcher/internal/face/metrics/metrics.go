// Package metrics serves /metrics for Prometheus.
//
// Counters and histograms are updated as the loop publishes each step. Gauges are
// computed at each scrape, from what the loop last published, so a scrape never
// waits for the loop. No label has a value for each container or node, so the
// number of series does not grow with the cluster.
package metrics

import (
	"net/http"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

const bucketsPerHistogram = 16

// Values of labels.
const (
	callSucceeded = "ok"
	bootReady     = "ready"
	bootFailed    = "failed"
)

// Metrics holds the metrics of one process. It outlives each loop, so that a
// reload or a failover does not reset the counters.
type Metrics struct {
	http.Handler
	gauges *gauges

	startLatency prometheus.Histogram
	bootTime     prometheus.Histogram
	stepTime     prometheus.Histogram
	commitTime   prometheus.Histogram
	tokenWaits   *tokenWaits

	decisions  *prometheus.CounterVec
	cloudCalls *prometheus.CounterVec
	boots      *prometheus.CounterVec
	bucketWait *prometheus.CounterVec

	// failureLabels is the "result" label of a failed cloud call, by the class of its error.
	failureLabels map[cloud.Class]string
}

// New returns the metrics of a process. leading reports whether it is the leader at that moment.
func New(version string, leading func() bool) *Metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}

	m := &Metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		gauges:  newGauges(leading),

		startLatency: factory.NewHistogram(histogram("berth_start_latency_seconds",
			"Time from when a container is queued until it runs.", 0.005, 6*3600)),
		bootTime: factory.NewHistogram(histogram("berth_node_boot_seconds",
			"Time from a node's launch until it is ready.", 0.1, 900)),
		stepTime: factory.NewHistogram(histogram("berth_pass_seconds",
			"Time taken by one step of the loop, not counting its commit.", 0.0001, 10)),
		commitTime: factory.NewHistogram(histogram("berth_commit_seconds",
			"Time taken by one commit of the loop.", 0.0001, 10)),
		tokenWaits: newTokenWaits(histogram("berth_cloud_token_wait_seconds",
			"Time that a cloud call waited for berth's own rate limiter.", 0.01, 3600)),

		decisions:  counter("berth_boot_decisions_total", "Entries in the decision log.", "action", "reason"),
		cloudCalls: counter("berth_cloud_calls_total", "Requests to the cloud.", "op", "result"),
		boots:      counter("berth_node_boots_total", "Boots that have succeeded or failed.", "outcome"),
		bucketWait: counter("berth_cloud_rate_limit_wait_seconds_total",
			"Time for which one of berth's own rate limits has held back cloud calls.", "bucket"),

		failureLabels: map[cloud.Class]string{
			cloud.OutcomeUnknown: "unknown",
			cloud.Throttled:      "throttled",
			cloud.Quota:          "quota",
			cloud.NoCapacity:     "no_capacity",
			cloud.Misconfigured:  "misconfigured",
		},
	}
	m.createSeries()

	factory.NewGauge(prometheus.GaugeOpts{
		Name:        "berth_build_info",
		Help:        "Always 1. The labels give the versions of berth and Go.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	}).Set(1)
	registry.MustRegister(
		m.gauges,
		m.tokenWaits,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return m
}

func histogram(name, help string, minSeconds, maxSeconds float64) prometheus.HistogramOpts {
	buckets := prometheus.ExponentialBucketsRange(minSeconds, maxSeconds, bucketsPerHistogram)
	return prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
}

// createSeries makes the labelled metrics appear, at zero, from the first scrape.
// Prometheus does not see an increase in a series that first appears with the
// value 1, so an alert would miss the first failure.
func (m *Metrics) createSeries() {
	for _, op := range []cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList} {
		m.tokenWaits.of(op)
		m.cloudCalls.WithLabelValues(string(op), callSucceeded)
		for _, failure := range m.failureLabels {
			m.cloudCalls.WithLabelValues(string(op), failure)
		}
	}
	for _, bucket := range append(usualBuckets(), cloud.Overall) {
		m.bucketWait.WithLabelValues(bucket)
	}
	m.decisions.WithLabelValues(model.ActionLaunch, "demand")
	m.boots.WithLabelValues(bootReady)
	m.boots.WithLabelValues(bootFailed)
}

// Observe records an update from the loop. It does not block.
func (m *Metrics) Observe(update loop.Update) {
	m.gauges.latest.Store(&snapshot{summary: update.Summary, inspection: update.Inspection})
	if update.StepTime > 0 {
		m.stepTime.Observe(update.StepTime.Seconds())
	}
	if update.CommitTime > 0 {
		m.commitTime.Observe(update.CommitTime.Seconds())
	}
	for _, decision := range update.Decisions {
		m.decisions.WithLabelValues(decision.Action, decision.Reason).Inc()
	}

	measured := &update.Measurements
	for _, call := range measured.Calls {
		result := callSucceeded
		if call.Err != nil {
			result = m.failureLabels[call.Err.Class]
		}
		m.cloudCalls.WithLabelValues(string(call.Op), result).Inc()
	}
	m.tokenWaits.observe(measured)
	for _, part := range measured.AccruedWaits {
		m.bucketWait.WithLabelValues(part.Bucket).Add(part.Length.Seconds())
	}
	for _, latency := range measured.Starts {
		m.startLatency.Observe(latency.Seconds())
	}
	for _, bootTime := range measured.Boots {
		m.bootTime.Observe(bootTime.Seconds())
		m.boots.WithLabelValues(bootReady).Inc()
	}
	if measured.FailedBoots > 0 {
		m.boots.WithLabelValues(bootFailed).Add(float64(measured.FailedBoots))
	}
}

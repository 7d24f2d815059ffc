package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// tokenWaits is the histogram of waits for the rate limits. An ordinary histogram
// would show nothing of a wait until it ended. This one adds to its sum while the
// wait goes on, and to its count and its buckets at the end.
type tokenWaits struct {
	description *prometheus.Desc
	bounds      []float64

	mu   sync.Mutex
	byOp map[cloud.Op]*waitHistogram
}

type waitHistogram struct {
	count   uint64
	seconds float64
	atMost  []uint64 // for each bound, the waits that were no longer than it
}

func newTokenWaits(options prometheus.HistogramOpts) *tokenWaits {
	return &tokenWaits{
		description: prometheus.NewDesc(options.Name, options.Help, []string{"op"}, nil),
		bounds:      options.Buckets,
		byOp:        map[cloud.Op]*waitHistogram{},
	}
}

// of returns the histogram of one operation, which it adds if need be. The caller
// holds w.mu, unless the collector has not been registered yet.
func (w *tokenWaits) of(op cloud.Op) *waitHistogram {
	if w.byOp[op] == nil {
		w.byOp[op] = &waitHistogram{atMost: make([]uint64, len(w.bounds))}
	}
	return w.byOp[op]
}

func (w *tokenWaits) observe(measured *model.Measurements) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, part := range measured.AccruedWaits {
		w.of(part.Op).seconds += part.Length.Seconds()
	}
	for _, wait := range measured.TokenWaits {
		h := w.of(wait.Op)
		h.count++
		for i, bound := range w.bounds {
			if wait.Length.Seconds() <= bound {
				h.atMost[i]++
			}
		}
	}
}

// Describe sends the description of the histogram.
func (w *tokenWaits) Describe(out chan<- *prometheus.Desc) { out <- w.description }

// Collect sends the histogram of each operation.
func (w *tokenWaits) Collect(out chan<- prometheus.Metric) {
	for _, metric := range w.snapshot() {
		out <- metric
	}
}

// snapshot copies the histograms, so that a slow scrape does not hold the lock against the loop.
func (w *tokenWaits) snapshot() []prometheus.Metric {
	w.mu.Lock()
	defer w.mu.Unlock()
	var metrics []prometheus.Metric
	for op, h := range w.byOp {
		buckets := map[float64]uint64{}
		for i, bound := range w.bounds {
			buckets[bound] = h.atMost[i]
		}
		metrics = append(metrics, prometheus.MustNewConstHistogram(w.description, h.count, h.seconds, buckets, string(op)))
	}
	return metrics
}

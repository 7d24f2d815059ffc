package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// gauges is a collector of the state that the loop last published. A dispatcher
// that does not lead gives zeros, so that sums over all of them are right.
type gauges struct {
	latest  *atomic.Pointer[loop.Turn]
	leading func() bool

	containers, waiting, nodes, tokens           *prometheus.Desc
	leader, stalled, oldestWait, oldestEnd, cost *prometheus.Desc
}

func newGauges(latest *atomic.Pointer[loop.Turn], leading func() bool) *gauges {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return &gauges{latest: latest, leading: leading,
		containers: gauge("berth_containers", "Containers that are stored.", "state"),
		waiting:    gauge("berth_containers_waiting", "Containers that wait.", "reason"),
		nodes:      gauge("berth_nodes", "Nodes that are not gone.", "state", "type"),
		tokens:     gauge("berth_cloud_tokens", "What is in a bucket of cloud.rate_limits.", "op"),
		leader:     gauge("berth_leader", "1 if this dispatcher leads, and has its database."),
		stalled:    gauge("berth_stalled", "1 during a stall."),
		oldestWait: gauge("berth_oldest_wait_seconds", "The longest that a container has now been queued or locked."),
		oldestEnd:  gauge("berth_oldest_termination_seconds", "The longest that a node has now been terminating."),
		cost:       gauge("berth_cost_per_hour", "What all nodes cost, with their volumes.")}
}

// Describe says nothing, since the labels that there will be are not known yet.
func (*gauges) Describe(chan<- *prometheus.Desc) {}

func (g *gauges) Collect(to chan<- prometheus.Metric) {
	give := func(gauge *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...)
	}
	summary, in, leading := &model.Summary{}, idle(), 0.0
	if turn := g.latest.Load(); turn != nil && g.leading() {
		summary, in, leading = turn.Summary, turn.Inspection, 1
	}
	for _, state := range container.States() {
		give(g.containers, float64(summary.Containers[state]), string(state))
	}
	for _, code := range container.ReasonCodes() {
		give(g.waiting, float64(summary.Reasons[code]), string(code))
	}
	types := map[string]bool{}
	for kind := range in.Nodes {
		types[kind.Type] = true
	}
	for name := range types {
		for _, state := range worker.States() {
			if state != worker.Terminated {
				give(g.nodes, float64(in.Nodes[model.TypeState{Type: name, State: state}]), string(state), name)
			}
		}
	}
	for _, level := range in.Buckets {
		if level.Name != cloud.Overall {
			give(g.tokens, level.Tokens, level.Name)
		}
	}
	give(g.leader, leading)
	give(g.stalled, float64(min(1, len(summary.Stalls))))
	give(g.oldestWait, age(in.OldestWait))
	give(g.oldestEnd, age(in.OldestTermination))
	give(g.cost, summary.CostPerHour)
}

// idle is what a dispatcher shows that does not lead.
func idle() *model.Inspection {
	in := &model.Inspection{Nodes: map[model.TypeState]int{{State: worker.Idle}: 0}}
	for _, name := range []string{"launch", "launch_instances", "terminate", "terminate_instances", "list"} {
		in.Buckets = append(in.Buckets, cloud.Level{Name: name})
	}
	return in
}

func age(since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(0, time.Since(since).Seconds())
}

package replay

import (
	"math"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Report is what came of one run. Times are in seconds from its start.
type Report struct {
	Containers int `json:"containers"`
	Completed  int `json:"completed"`
	Failed     int `json:"failed"`
	Cancelled  int `json:"cancelled"`
	Unfinished int `json:"unfinished"` // when the run was given up; those never submitted included

	Makespan      float64 `json:"makespan_seconds"` // until the last container ended
	MakespanBound float64 `json:"makespan_lower_bound_seconds"`
	Cost          float64 `json:"cost"` // until the pool had shrunk
	CostBound     float64 `json:"cost_lower_bound"`
	Duration      float64 `json:"duration_seconds"` // the same

	NodesLaunched  int              `json:"nodes_launched"`
	PeakNodes      int              `json:"peak_nodes"`
	NodesLeft      int              `json:"nodes_left"` // beyond pool.min_idle, when the run was given up
	CloudCalls     map[cloud.Op]int `json:"cloud_calls"`
	ThrottledCalls int              `json:"throttled_calls"`
	Commits        int              `json:"commits"`
	Demand         Demand           `json:"demand"`

	Waits    Waits            `json:"wait_seconds"`
	Stuck    []Cause          `json:"stuck,omitempty"` // why the unfinished wait
	Named    map[string]Named `json:"named,omitempty"` // the entries of a scenario that have names
	Timeline []Sample         `json:"timeline"`

	messages map[container.ReasonCode]string // the last that each reason had
}

// Waits is the time that containers spent submitted, and neither running nor ended.
type Waits struct {
	P50      float64                          `json:"p50"`
	P99      float64                          `json:"p99"`
	Max      float64                          `json:"max"`
	Mean     float64                          `json:"mean"`
	Total    float64                          `json:"total"`
	ByReason map[container.ReasonCode]float64 `json:"by_reason"` // adds up to Total
}

// A Cause is why some containers wait.
type Cause struct {
	container.Reason
	Containers int `json:"containers"`
}

// Named is what came of one entry of a workload.
type Named struct {
	Completed int     `json:"completed"`
	LastStart float64 `json:"last_start_seconds"`
	MaxWait   float64 `json:"max_wait_seconds"`
}

func (r *run) report() (*Report, error) {
	waits, err := r.waits.close(r.now())
	if err != nil {
		return nil, err
	}
	makespan, cost := r.lowerBounds()
	in := r.world.Summary().Containers
	report := &Report{Containers: r.containers(), Completed: in[container.Complete], Failed: in[container.Failed], Cancelled: in[container.Cancelled],
		Makespan: rounded(r.work.lastEnd.Seconds()), MakespanBound: rounded(makespan.Seconds()), CostBound: rounded(cost),
		Duration: rounded(r.now().Seconds()), Commits: r.commits, Waits: waits, Stuck: r.waits.causes(), Named: r.named(),
		Timeline: timeline(r.points, r.now()), messages: r.waits.messages}
	report.Unfinished = report.Containers - report.Completed - report.Failed - report.Cancelled
	for _, s := range report.Timeline {
		report.PeakNodes = max(report.PeakNodes, s.Nodes)
	}
	report.NodesLeft = max(0, r.points[len(r.points)-1].nodes-r.settings.Pool.MinIdle)
	r.bill(report)
	return report, nil
}

func (s *Scenario) containers() (n int) {
	for i := range s.jobs {
		n += s.jobs[i].request.Count
	}
	return n
}

func (r *run) named() map[string]Named {
	all := map[string]Named{}
	for i := range r.jobs {
		name, p := r.jobs[i].name, &r.work.progress[i]
		if name == "" || p.Count == 0 {
			continue
		}
		n := all[name]
		n.Completed, n.LastStart = n.Completed+p.completed, max(n.LastStart, rounded(p.lastStart.Seconds()))
		for _, c := range r.waits.containers[p.First-1:][:p.Count] {
			n.MaxWait = max(n.MaxWait, c.total.seconds())
		}
		all[name] = n
	}
	return all
}

// bill adds what the cloud saw.
func (r *run) bill(report *Report) {
	now, machines := r.world.Now(), r.world.Cloud.Machines()
	for _, m := range machines {
		if m.Ends.IsZero() || m.Ends.After(now) {
			m.Ends = now
		}
		report.Cost += m.Request.Offering.Cost(m.Ends.Sub(m.Launched))
	}
	report.Cost, report.NodesLaunched = rounded(report.Cost), len(machines)
	for _, s := range r.pool {
		report.NodesLaunched -= max(s.Count, 1)
	}
	report.CloudCalls, report.Demand = map[cloud.Op]int{}, Demand{Quotas: peakCPUs(machines)}
	for _, op := range operations() {
		calls := r.world.Cloud.Calls(op)
		report.CloudCalls[op], report.Demand.Rates = len(calls), append(report.Demand.Rates, peakRates(op, calls)...)
		for _, call := range calls {
			if call.Err != nil && cloud.Classify(call.Err).Class == cloud.Throttled {
				report.ThrottledCalls++
			}
		}
	}
}

// rounded keeps six decimals.
func rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }

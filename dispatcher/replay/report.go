package replay

import (
	"math"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Report is the outcome of one run. Times are in seconds from its start.
type Report struct {
	// Containers is the size of the workload, and the next four fields add up to it.
	Containers int `json:"containers"`
	Completed  int `json:"completed"`
	Failed     int `json:"failed"`
	Cancelled  int `json:"cancelled"`
	// Unfinished is zero unless the run was given up. It includes containers that were never submitted.
	Unfinished int `json:"unfinished"`

	// Makespan is when the last container ended. No dispatcher could have beaten MakespanBound.
	Makespan      float64 `json:"makespan_seconds"`
	MakespanBound float64 `json:"makespan_lower_bound_seconds"`

	// Cost is what all the nodes cost over the whole run. No dispatcher could have beaten CostBound.
	Cost      float64 `json:"cost"`
	CostBound float64 `json:"cost_lower_bound"`

	// Duration is the length of the run, which goes on until the pool has shrunk to pool.min_idle.
	Duration float64 `json:"duration_seconds"`

	// NodesLaunched leaves out the nodes that the scenario started with.
	NodesLaunched int `json:"nodes_launched"`
	PeakNodes     int `json:"peak_nodes"`
	// NodesLeft counts the nodes beyond pool.min_idle that were still up when the run was given up.
	NodesLeft int `json:"nodes_left"`

	CloudCalls     map[cloud.Op]int `json:"cloud_calls"`
	ThrottledCalls int              `json:"throttled_calls"`
	// Commits counts the steps that had something to store.
	Commits int    `json:"commits"`
	Demand  Demand `json:"demand"`

	Waits Waits `json:"wait_seconds"`
	// Stalls and Warnings list what the dispatcher reported, in order.
	Stalls   []Alert `json:"stalls"`
	Warnings []Alert `json:"warnings"`
	// Stuck says why the unfinished containers were waiting when the run was given up.
	Stuck []Cause `json:"stuck,omitempty"`
	// Named has a result for each entry of a scenario file that has a name.
	Named    map[string]Named `json:"named,omitempty"`
	Timeline []Sample         `json:"timeline"`

	// Actual is the real run, if this one is a replay of history.
	Actual *Actual `json:"actual,omitempty"`

	// lastMessage is the latest message that each reason had, for [Advice].
	lastMessage map[container.ReasonCode]string
}

// Waits describes the time that containers spent submitted, but neither running
// nor ended. All figures are in seconds.
type Waits struct {
	P50   float64 `json:"p50"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
	Mean  float64 `json:"mean"`
	Total float64 `json:"total"`
	// ByReason divides Total among the reasons for waiting.
	ByReason map[container.ReasonCode]float64 `json:"by_reason"`
}

// A Cause is a reason for waiting, with the number of containers that have it.
type Cause struct {
	container.Reason
	Containers int `json:"containers"`
}

// Named is the outcome of one named entry of a workload.
type Named struct {
	Completed int     `json:"completed"`
	LastStart float64 `json:"last_start_seconds"` // when the last of its containers started
	MaxWait   float64 `json:"max_wait_seconds"`   // the longest that any of them waited
}

// report builds the report of a run that is over.
func (r *run) report() (*Report, error) {
	waits, err := r.waits.finish(r.now())
	if err != nil {
		return nil, err
	}

	byState := r.world.Summary().Containers
	report := &Report{
		Containers:    r.containerCount(),
		Completed:     byState[container.Complete],
		Failed:        byState[container.Failed],
		Cancelled:     byState[container.Cancelled],
		Makespan:      rounded(r.work.lastEnd.Seconds()),
		MakespanBound: rounded(r.makespanLowerBound().Seconds()),
		CostBound:     rounded(r.costLowerBound()),
		Duration:      rounded(r.now().Seconds()),
		NodesLeft:     r.surplusNodes(),
		Commits:       r.commits,
		Waits:         waits,
		Stalls:        r.stalls.finish(r.now()),
		Warnings:      r.warnings.finish(r.now()),
		Stuck:         r.waits.currentCauses(),
		Named:         r.namedResults(),
		Timeline:      timeline(r.points, r.now()),
		lastMessage:   r.waits.lastMessage,
	}
	report.Unfinished = report.Containers - report.Completed - report.Failed - report.Cancelled
	for _, s := range report.Timeline {
		report.PeakNodes = max(report.PeakNodes, s.Nodes)
	}
	if r.history != nil {
		report.Actual = r.history.actual
	}
	r.reportMachines(report)
	r.reportCalls(report)
	return report, nil
}

func (r *run) namedResults() map[string]Named {
	results := map[string]Named{}
	for i := range r.jobs {
		name := r.jobs[i].name
		p := &r.work.progress[i]
		submitted := p.Count > 0
		if name == "" || !submitted {
			continue
		}

		// An entry that is submitted one container at a time is many jobs with one name.
		result := results[name]
		result.Completed += p.completed
		result.LastStart = max(result.LastStart, rounded(p.lastStart.Seconds()))
		result.MaxWait = max(result.MaxWait, r.waits.longestIn(p.Span).seconds())
		results[name] = result
	}
	return results
}

// reportMachines adds the figures that come from the cloud's own record of its machines.
func (r *run) reportMachines(report *Report) {
	machines := r.world.Cloud.Machines()
	report.Cost = rounded(totalCost(machines, r.world.Now()))
	report.Demand.Quotas = peakCPUs(machines)

	report.NodesLaunched = len(machines)
	for _, initial := range r.pool {
		report.NodesLaunched -= max(initial.Count, 1)
	}
}

// totalCost returns what the machines have cost up to now.
func totalCost(machines []fake.Machine, now time.Time) float64 {
	cost := 0.0
	for _, m := range machines {
		end := m.Ends
		if end.IsZero() || end.After(now) {
			end = now
		}
		cost += m.Request.Offering.Cost(end.Sub(m.Launched))
	}
	return cost
}

// reportCalls adds the figures that come from the cloud's own record of its calls.
func (r *run) reportCalls(report *Report) {
	report.CloudCalls = map[cloud.Op]int{}
	for _, op := range operations() {
		calls := r.world.Cloud.Calls(op)
		report.CloudCalls[op] = len(calls)
		report.Demand.Rates = append(report.Demand.Rates, peakRates(op, calls)...)
		for _, call := range calls {
			if call.Err != nil && cloud.Classify(call.Err).Class == cloud.Throttled {
				report.ThrottledCalls++
			}
		}
	}
}

// rounded keeps six decimals, so that a report does not show floating-point noise.
func rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }

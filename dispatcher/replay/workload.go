package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// A job is one request of a workload, whatever its source. Times count from the
// start of the run, and other jobs are named by their place in the workload.
type job struct {
	origin  string // for errors
	name    string // under which it is reported; empty in a trace
	request container.Request

	at, runtime         time.Duration
	releaseAt, cancelAt time.Duration // 0: never

	follows []int // it is submitted once these have ended
	after   []int // berth keeps it pending until these have completed
	each    []int // the same, index by index; one at most
}

// An entry is an item of a scenario's workload.
type entry struct {
	Name      string              `json:"name"`
	At        container.Duration  `json:"at"`
	Every     container.Duration  `json:"every"` // if set, its containers come one by one
	Count     int                 `json:"count" check:"positive"`
	Runtime   *container.Duration `json:"runtime"`
	Resources container.Resources `json:"resources"`
	Arch      container.Arch      `json:"arch" form:"keyword"`
	Owner     string              `json:"owner"`
	Priority  int                 `json:"priority"`
	Spot      *bool               `json:"spot"`
	After     []string            `json:"after"`
	AfterEach string              `json:"after_each"`
	EventLog  string              `json:"event_log"`
	ReleaseAt container.Duration  `json:"release_at"` // it is held until then
	CancelAt  container.Duration  `json:"cancel_at"`
}

func (e *entry) request() container.Request {
	return container.Request{Count: cmp.Or(e.Count, 1), Resources: e.Resources, Arch: e.Arch, Owner: e.Owner,
		Priority: e.Priority, Spot: e.Spot, EventLog: e.EventLog, Hold: e.ReleaseAt > 0}
}

func checkWorkload(entries []entry) *document.Error {
	earlier, total := map[string]*entry{}, 0
	return cmp.Or(
		require(len(entries) > 0, "workload", "required; give a list such as [{count: 100, runtime: 10m}]"),
		each("workload", entries, func(_ int, e *entry) *document.Error {
			total += cmp.Or(e.Count, 1)
			problem := cmp.Or(e.check(), e.checkParents(earlier),
				require(earlier[e.Name] == nil, "name", fmt.Sprintf("%q is given twice; give each entry a name of its own", e.Name)),
				require(total <= mostContainers, "count", fmt.Sprintf("a workload has %d containers at most", mostContainers)))
			if e.Name != "" {
				earlier[e.Name] = e
			}
			return problem
		}),
	)
}

func (e *entry) check() *document.Error {
	if e.Runtime == nil {
		return document.Errorf("runtime", "required; say how long each container runs, such as 10m")
	}
	r := e.request()
	r.Name, r.Command = e.Name, sleep(0)
	return cmp.Or(
		r.Check(),
		notTooLong("at", e.At), notTooLong("runtime", *e.Runtime), notTooLong("release_at", e.ReleaseAt), notTooLong("cancel_at", e.CancelAt),
		require(e.Every <= longest/container.Duration(r.Count), "every", "the last container would come after more than a year"),
		require(e.ReleaseAt == 0 || e.ReleaseAt >= e.At, "release_at", "is before at; both count from the start of the run"),
		require(e.CancelAt == 0 || e.CancelAt >= e.At, "cancel_at", "is before at; both count from the start of the run"),
	)
}

func (e *entry) checkParents(earlier map[string]*entry) *document.Error {
	check := func(name string) *document.Error {
		switch parent := earlier[name]; {
		case parent == nil:
			return document.Errorf("", "%q is not the name of an entry above this one", name)
		case parent.At > e.At:
			return document.Errorf("", "%q comes later than this entry; a parent is submitted first", name)
		case parent.Every > 0:
			return document.Errorf("", "%q comes one by one, and so is no group to wait for; remove its every", name)
		default:
			return require(parent.Owner == e.Owner, "", fmt.Sprintf("%q has another owner; a container waits only for its owner's", name))
		}
	}
	problem := each("after", e.After, func(_ int, name *string) *document.Error { return check(*name) })
	if e.AfterEach == "" {
		return problem
	}
	return cmp.Or(problem, under("after_each", check(e.AfterEach)))
}

// jobsOf returns the jobs of entries that have been checked.
func jobsOf(entries []entry, file *document.Value) (jobs []job) {
	places := map[string]int{}
	for i, e := range entries {
		field := fmt.Sprintf("workload[%d]", i)
		j := job{origin: fmt.Sprintf("line %d: %s", file.LineOf(field), field), name: e.Name, request: e.request(),
			at: time.Duration(e.At), runtime: time.Duration(*e.Runtime), releaseAt: time.Duration(e.ReleaseAt), cancelAt: time.Duration(e.CancelAt)}
		for _, name := range e.After {
			j.after = append(j.after, places[name])
		}
		if e.AfterEach != "" {
			j.each = []int{places[e.AfterEach]}
		}
		if places[e.Name] = len(jobs); e.Every == 0 {
			jobs = append(jobs, j)
			continue
		}
		for index := range j.request.Count {
			j.request.Count, j.request.FirstIndex = 1, index
			jobs = append(jobs, j)
			j.at += time.Duration(e.Every)
		}
	}
	return jobs
}

func (j *job) parents() []int { return slices.Concat(j.follows, j.after, j.each) }

// sleep returns the command that a simulated agent runs for so long.
func sleep(d time.Duration) []string {
	return []string{"sleep", fmt.Sprintf("%d.%09d", d/time.Second, d%time.Second)}
}

func checkAcyclic(jobs []job) error {
	parents := make([][]int, len(jobs))
	for i := range jobs {
		parents[i] = jobs[i].follows
	}
	if path := workload.FindCycle(parents); path != nil {
		return fmt.Errorf("%s is its own ancestor, so it could never start", jobs[path[0]].origin)
	}
	return nil
}

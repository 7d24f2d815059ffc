package replay

import (
	"cmp"
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// An entry is one item of a scenario file's workload. The fields without a
// comment mean the same as in a [container.Request].
type entry struct {
	// At is when the entry is submitted. If Every is set, its containers are
	// submitted one by one at that interval, starting from At.
	At    container.Duration `json:"at"`
	Every container.Duration `json:"every"`

	// Runtime is how long each container runs. It is required, and may be zero.
	Runtime *container.Duration `json:"runtime"`

	// If ReleaseAt is set, the entry is held until then. If CancelAt is set, it is cancelled then.
	ReleaseAt container.Duration `json:"release_at"`
	CancelAt  container.Duration `json:"cancel_at"`

	Name          string              `json:"name"`
	Kind          string              `json:"kind"`
	Image         string              `json:"image"`
	Count         int                 `json:"count" check:"positive"`
	Resources     container.Resources `json:"resources"`
	Arch          container.Arch      `json:"arch" form:"keyword"`
	Owner         string              `json:"owner"`
	Priority      int                 `json:"priority"`
	Spot          *bool               `json:"spot"`
	SpotOnly      *bool               `json:"spot_only"`
	InstanceTypes []string            `json:"instance_types"`
	Zones         []string            `json:"zones"`
	After         []string            `json:"after"`
	AfterEnded    []string            `json:"after_ended"`
	AfterEach     string              `json:"after_each"`
	EventLog      string              `json:"event_log"`
}

func (e *entry) count() int { return cmp.Or(e.Count, 1) }

// request returns the entry's request, without its name, command and dependencies.
func (e *entry) request() container.Request {
	return container.Request{
		Kind:          e.Kind,
		Image:         e.Image,
		Count:         e.count(),
		Resources:     e.Resources,
		Arch:          e.Arch,
		Owner:         e.Owner,
		Priority:      e.Priority,
		Spot:          e.Spot,
		SpotOnly:      e.SpotOnly,
		InstanceTypes: e.InstanceTypes,
		Zones:         e.Zones,
		EventLog:      e.EventLog,
		Hold:          e.ReleaseAt > 0,
	}
}

func checkWorkload(entries []entry) *document.Error {
	if len(entries) == 0 {
		return document.Errorf("workload", "required; give a list such as [{count: 100, runtime: 10m}]")
	}

	earlier := map[string]*entry{}
	total := 0
	return checkEach("workload", entries, func(e *entry) *document.Error {
		if problem := e.check(); problem != nil {
			return problem
		}
		if problem := e.checkParents(earlier); problem != nil {
			return problem
		}

		if earlier[e.Name] != nil {
			return document.Errorf("name", "%q is given twice; give each entry a name of its own", e.Name)
		}
		if e.Name != "" {
			earlier[e.Name] = e
		}

		total += e.count()
		if total > maxContainers {
			return document.Errorf("count", "a workload has %d containers at most", maxContainers)
		}
		return nil
	})
}

func (e *entry) check() *document.Error {
	if e.Runtime == nil {
		return document.Errorf("runtime", "required; say how long each container runs, such as 10m")
	}

	request := e.request()
	request.Name = e.Name
	request.Command = sleepCommand(0)

	maxInterval := maxDuration / container.Duration(request.Count)
	const beforeArrival = "is before at; both count from the start of the run"
	return cmp.Or(
		request.Check(),
		checkDuration("at", e.At),
		checkDuration("runtime", *e.Runtime),
		checkDuration("release_at", e.ReleaseAt),
		checkDuration("cancel_at", e.CancelAt),
		require(e.Every <= maxInterval, "every", "the last container would come after more than a year"),
		require(e.ReleaseAt == 0 || e.ReleaseAt >= e.At, "release_at", beforeArrival),
		require(e.CancelAt == 0 || e.CancelAt >= e.At, "cancel_at", beforeArrival),
	)
}

// checkParents checks the entry's dependencies, given the named entries above it.
func (e *entry) checkParents(earlier map[string]*entry) *document.Error {
	checkName := func(name *string) *document.Error { return e.checkParent(*name, earlier[*name]) }
	problem := cmp.Or(checkEach("after", e.After, checkName), checkEach("after_ended", e.AfterEnded, checkName))
	if problem != nil || e.AfterEach == "" {
		return problem
	}
	return under("after_each", e.checkParent(e.AfterEach, earlier[e.AfterEach]))
}

func (e *entry) checkParent(name string, parent *entry) *document.Error {
	switch {
	case parent == nil:
		return document.Errorf("", "%q is not the name of an entry above this one", name)
	case parent.At > e.At:
		return document.Errorf("", "%q is submitted later than this entry; a parent must be submitted first", name)
	case parent.Every > 0:
		return document.Errorf("", "%q is submitted one container at a time, so it cannot be waited for; "+
			"remove its every field", name)
	case parent.Owner != e.Owner:
		return document.Errorf("", "%q has another owner; a container can wait only for its own owner's work", name)
	default:
		return nil
	}
}

// jobsOf turns checked entries into jobs. file is the document that they came from.
func jobsOf(entries []entry, file *document.Value) []job {
	var jobs []job
	indexByName := map[string]int{}
	for i, e := range entries {
		field := fmt.Sprintf("workload[%d]", i)
		j := job{
			origin:    fmt.Sprintf("line %d: %s", file.LineOf(field), field),
			name:      e.Name,
			request:   e.request(),
			at:        time.Duration(e.At),
			runtime:   time.Duration(*e.Runtime),
			releaseAt: time.Duration(e.ReleaseAt),
			cancelAt:  time.Duration(e.CancelAt),
		}
		for _, name := range e.After {
			j.after = append(j.after, indexByName[name])
		}
		for _, name := range e.AfterEnded {
			j.afterEnded = append(j.afterEnded, indexByName[name])
		}
		if e.AfterEach != "" {
			j.afterEach = []int{indexByName[e.AfterEach]}
		}
		indexByName[e.Name] = len(jobs)

		if e.Every == 0 {
			jobs = append(jobs, j)
			continue
		}
		// Each container is submitted by itself, so each is a job.
		j.request.Count = 1
		for index := range e.count() {
			j.request.FirstIndex = index
			jobs = append(jobs, j)
			j.at += time.Duration(e.Every)
		}
	}
	return jobs
}

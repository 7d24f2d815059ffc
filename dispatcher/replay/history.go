package replay

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// FromHistory makes a scenario of the containers that were submitted from since
// and before until, which may be zero. It is yet to be given its settings.
//
// One that has not run to an end is given the median runtime of those that have.
func FromHistory(all []api.Container, since, until time.Time) (*Scenario, error) {
	window := slices.DeleteFunc(slices.Clone(all), func(c api.Container) bool {
		return c.SubmittedAt.Before(since) || !until.IsZero() && !c.SubmittedAt.Before(until)
	})
	if len(window) == 0 {
		return nil, errors.New("no container was submitted in that window; widen it")
	}
	var runtimes []time.Duration
	for i := range window {
		if runtime, ran := runtimeOf(&window[i]); ran {
			runtimes = append(runtimes, runtime)
		}
	}
	if len(runtimes) == 0 {
		return nil, errors.New("no container of that window has run to an end, so no runtime is known; widen it, or write a scenario")
	}
	slices.Sort(runtimes)
	start := slices.MinFunc(window, func(a, b api.Container) int { return a.SubmittedAt.Compare(b.SubmittedAt) }).SubmittedAt
	names, jobs := namesIn(window), make([]job, len(window))
	for i := range window {
		jobs[i] = pastJob(&window[i], start, runtimes[len(runtimes)/2])
		jobs[i].follows = names.parentsOf(&window[i])
	}
	return &Scenario{cloud: usualCloud(), jobs: jobs}, checkAcyclic(jobs)
}

func runtimeOf(c *api.Container) (runtime time.Duration, ran bool) {
	return max(0, c.EndedAt.Sub(c.StartedAt)), !c.StartedAt.IsZero() && !c.EndedAt.IsZero()
}

func pastJob(c *api.Container, start time.Time, median time.Duration) job {
	j := job{origin: c.ID.String(), at: c.SubmittedAt.Sub(start), runtime: median,
		request: container.Request{Count: 1, Owner: c.Owner, Priority: c.Priority, Resources: c.Resources, Arch: c.Arch, Spot: new(c.Spot)}}
	if runtime, ran := runtimeOf(c); ran {
		j.runtime = runtime
	} else if c.State.Ended() { // it never started, and left the queue then
		j.cancelAt = max(time.Nanosecond, c.EndedAt.Sub(start))
	}
	if len(c.WaitFor) > 0 || c.Gate != "" { // the listing does not say when these let it go
		j.at = max(j.at, cmp.Or(c.StartedAt, c.EndedAt).Sub(start))
	}
	return j
}

// A pastName is a way to name containers as parents: an id, or a name within one submission.
type pastName struct {
	text      string
	owner     string
	submitted int64 // 0 for an id
	index     int   // or anyIndex
}

const anyIndex = -1

// pastNames gives the places of the containers that each name stands for.
type pastNames map[pastName][]int

func namesIn(window []api.Container) pastNames {
	names := pastNames{}
	for i := range window {
		c := &window[i]
		for _, index := range []int{anyIndex, c.Index} {
			for _, name := range []pastName{{c.ID.String(), c.Owner, 0, index}, {c.Group.String(), c.Owner, 0, index}, {c.Name, c.Owner, c.SubmittedAt.UnixNano(), index}} {
				names[name] = append(names[name], i)
			}
		}
	}
	return names
}

// parentsOf leaves out parents that are outside the window.
func (n pastNames) parentsOf(c *api.Container) (parents []int) {
	find := func(text string, index int) []int {
		if named := n[pastName{text, c.Owner, c.SubmittedAt.UnixNano(), index}]; named != nil {
			return named
		}
		return n[pastName{text, c.Owner, 0, index}]
	}
	for _, text := range c.After {
		parents = append(parents, find(text, anyIndex)...)
	}
	if c.AfterEach != "" {
		parents = append(parents, find(c.AfterEach, c.Index)...)
	}
	return parents
}

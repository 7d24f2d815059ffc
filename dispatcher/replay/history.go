package replay

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// FromHistory makes a scenario from the containers that were submitted at or
// after since, and before until. A zero until means no end. Call
// [Scenario.SetSettings] before running the scenario.
//
// The scenario keeps each container's arrival, runtime and dependencies, but
// not its wait, which is what the simulation works out. A container that has not
// both started and ended is given the median runtime of those that have.
func FromHistory(all []api.Container, since, until time.Time) (*Scenario, error) {
	window := slices.DeleteFunc(slices.Clone(all), func(c api.Container) bool {
		tooLate := !until.IsZero() && !c.SubmittedAt.Before(until)
		return c.SubmittedAt.Before(since) || tooLate
	})
	if len(window) == 0 {
		return nil, errors.New("no container was submitted in that window; widen it")
	}
	median, ok := medianRuntime(window)
	if !ok {
		return nil, errors.New("no container of that window has run to an end, so no runtime is known; " +
			"widen it, or write a scenario")
	}

	first := slices.MinFunc(window, func(a, b api.Container) int { return a.SubmittedAt.Compare(b.SubmittedAt) })
	index := newParentIndex(window)
	jobs := make([]job, len(window))
	for i := range window {
		jobs[i] = jobFromHistory(&window[i], first.SubmittedAt, median)
		jobs[i].submitAfter = index.parentsOf(&window[i])
	}
	return &Scenario{cloud: defaultCloud(), jobs: jobs}, checkAcyclic(jobs)
}

// runtimeOf returns how long a container ran, or false if it has not both started and ended.
func runtimeOf(c *api.Container) (time.Duration, bool) {
	if c.StartedAt.IsZero() || c.EndedAt.IsZero() {
		return 0, false
	}
	return max(0, c.EndedAt.Sub(c.StartedAt)), true
}

// medianRuntime returns the median of the runtimes that are known, or false if none is.
func medianRuntime(containers []api.Container) (time.Duration, bool) {
	var runtimes []time.Duration
	for i := range containers {
		if runtime, ok := runtimeOf(&containers[i]); ok {
			runtimes = append(runtimes, runtime)
		}
	}
	if len(runtimes) == 0 {
		return 0, false
	}
	slices.Sort(runtimes)
	return runtimes[len(runtimes)/2], true
}

// jobFromHistory returns the job for a container, in a run that begins at start.
func jobFromHistory(c *api.Container, start time.Time, defaultRuntime time.Duration) job {
	j := job{
		origin:  c.ID.String(),
		at:      c.SubmittedAt.Sub(start),
		runtime: defaultRuntime,
		request: container.Request{
			Count:     1,
			Owner:     c.Owner,
			Priority:  c.Priority,
			Resources: c.Resources,
			Arch:      c.Arch,
			Spot:      new(c.Spot),
		},
	}

	if runtime, ok := runtimeOf(c); ok {
		j.runtime = runtime
	} else if c.State.Ended() {
		// It left the queue without starting. A cancelAt of zero would mean never.
		j.cancelAt = max(time.Nanosecond, c.EndedAt.Sub(start))
	}

	// History does not say when a file appeared or a gate opened. The best guess
	// is that the container became ready when it stopped waiting.
	if len(c.WaitFor) > 0 || c.Gate != "" {
		stoppedWaiting := cmp.Or(c.StartedAt, c.EndedAt)
		j.at = max(j.at, stoppedWaiting.Sub(start))
	}
	return j
}

// A parentIndex finds the containers that a dependency refers to. Its values
// are positions in the window of history.
type parentIndex map[parentKey][]int

// A parentKey is one way in which a dependency can refer to containers.
type parentKey struct {
	owner string

	// text is a container id, a group id or a name.
	text string

	// submission is set only for a name, which means something only within one
	// submission. It is that submission's time, in Unix nanoseconds.
	submission int64

	// index is a container's index in its group for after_each, and anyIndex for after.
	index int
}

const anyIndex = -1

func newParentIndex(window []api.Container) parentIndex {
	parents := parentIndex{}
	for i := range window {
		c := &window[i]
		for _, index := range []int{anyIndex, c.Index} {
			keys := []parentKey{
				{owner: c.Owner, text: c.ID.String(), index: index},
				{owner: c.Owner, text: c.Group.String(), index: index},
				{owner: c.Owner, text: c.Name, index: index, submission: c.SubmittedAt.UnixNano()},
			}
			for _, key := range keys {
				parents[key] = append(parents[key], i)
			}
		}
	}
	return parents
}

// parentsOf returns the positions of a container's parents. It leaves out those that are outside the window.
func (p parentIndex) parentsOf(c *api.Container) []int {
	var parents []int
	for _, text := range c.After {
		parents = append(parents, p.find(c, text, anyIndex)...)
	}
	if c.AfterEach != "" {
		parents = append(parents, p.find(c, c.AfterEach, c.Index)...)
	}
	return parents
}

// find looks up one of a child's dependencies, first as a name and then as an id.
func (p parentIndex) find(child *api.Container, text string, index int) []int {
	asName := parentKey{owner: child.Owner, text: text, index: index, submission: child.SubmittedAt.UnixNano()}
	if found, ok := p[asName]; ok {
		return found
	}
	return p[parentKey{owner: child.Owner, text: text, index: index}]
}

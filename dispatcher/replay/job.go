package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	"github.com/berth-dispatch/berth/lib/container"
)

// A job is one request in a workload, whatever the workload's source. Jobs
// refer to each other by their index in the scenario's list.
type job struct {
	origin  string // where it is in the source, for error messages
	name    string // its key in Report.Named; empty for a job from a trace or from history
	request container.Request

	// program is what the real container ran, if the job is from history. It can decide the job's kind.
	program string

	at      time.Duration // the earliest time at which it is submitted
	runtime time.Duration // how long each of its containers runs

	// releaseAt and cancelAt are when a client releases or cancels it. Zero means never.
	releaseAt time.Duration
	cancelAt  time.Duration

	// submitAfter lists the jobs that must end before this one is submitted, as
	// a workflow engine would arrange. berth never sees these dependencies.
	submitAfter []int

	// These are the dependencies that berth itself handles, as in a request.
	// afterEach has at most one element.
	after      []int
	afterEnded []int
	afterEach  []int
}

// parents returns every job that j depends on, in any way.
func (j *job) parents() []int {
	return slices.Concat(j.submitAfter, j.after, j.afterEnded, j.afterEach)
}

// fullRequest returns the job's request with its name, owner and command, but without its dependencies.
func (j *job) fullRequest() container.Request {
	request := j.request
	request.Name = cmp.Or(j.name, request.Name)
	request.Owner = cmp.Or(request.Owner, defaultOwner)

	// A simulated agent reads only the last word, so any program can stand before it.
	request.Command = sleepCommand(j.runtime)
	request.Command[0] = cmp.Or(j.program, request.Command[0])
	return request
}

// sleepCommand returns the command that a simulated agent takes d to run.
func sleepCommand(d time.Duration) []string {
	return []string{"sleep", fmt.Sprintf("%d.%09d", d/time.Second, d%time.Second)}
}

// checkAcyclic returns an error if some job would have to be submitted after itself.
func checkAcyclic(jobs []job) error {
	parents := make([][]int, len(jobs))
	for i := range jobs {
		parents[i] = jobs[i].submitAfter
	}
	if cycle := workload.FindCycle(parents); cycle != nil {
		return fmt.Errorf("%s is its own ancestor, so it could never start", jobs[cycle[0]].origin)
	}
	return nil
}

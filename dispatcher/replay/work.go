package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// defaultOwner owns the jobs that name no other.
const defaultOwner = "user"

// work is how far the jobs of a run have come.
type work struct {
	progress   []progress // of each job
	jobOf      []int      // of each container, by id less one
	arrived    []int      // the jobs of the next submission
	unfinished int        // jobs
	lastEnd    time.Duration
}

type progress struct {
	model.Span // zero until it is submitted
	needs      container.Needs
	awaited    int   // of the jobs that it follows, how many have not ended
	followers  []int // the jobs that follow it
	ended      int   // containers
	completed  int
	failures   []model.Transition
	lastStart  time.Duration
	soonest    time.Duration // that any dispatcher could have completed one of it; 0 until this one has
}

// plan schedules the jobs that follow no other.
func (r *run) plan() {
	w := &r.work
	w.progress, w.unfinished = make([]progress, len(r.jobs)), len(r.jobs)
	var free []int
	for i := range r.jobs {
		follows := r.jobs[i].follows
		for _, parent := range follows {
			w.progress[parent].followers = append(w.progress[parent].followers, i)
		}
		if w.progress[i].awaited = len(follows); len(follows) == 0 {
			free = append(free, i)
		}
	}
	slices.SortStableFunc(free, func(a, b int) int { return cmp.Compare(r.jobs[a].at, r.jobs[b].at) })
	r.arriveInTurn(free)
}

// arriveInTurn keeps one of the jobs on the agenda at a time, so that a long trace does not slow it.
func (r *run) arriveInTurn(jobs []int) {
	if len(jobs) > 0 {
		r.at(r.jobs[jobs[0]].at, func() {
			for ; len(jobs) > 0 && r.jobs[jobs[0]].at <= r.now(); jobs = jobs[1:] {
				r.arrive(jobs[0])
			}
			r.arriveInTurn(jobs)
		})
	}
}

// arrive submits a job together with all others of the same moment.
func (r *run) arrive(i int) {
	if r.work.arrived = append(r.work.arrived, i); len(r.work.arrived) == 1 {
		r.ask(r.now(), r.submit)
	}
}

func (r *run) submit() {
	w, batch := &r.work, r.work.arrived
	w.arrived = nil
	event := model.Submit{Requests: make([]container.Request, len(batch))}
	id := container.ID(len(w.jobOf) + 1)
	for n, i := range batch {
		request := r.request(i, &event)
		event.Requests[n], w.progress[i].needs = request, request.Needs()
		w.progress[i].Span = model.Span{First: id, Count: request.Count} // the step that admits it may also end it
		w.jobOf = append(w.jobOf, slices.Repeat([]int{i}, request.Count)...)
		id += container.ID(request.Count)
	}
	slices.SortFunc(event.ParentGroups, func(a, b model.ParentGroup) int { return cmp.Compare(a.Group, b.Group) })
	answer := r.world.Do(event)
	if answer.Err != nil {
		r.err = r.blame(batch, answer.Err)
		return
	}
	for n, i := range batch {
		w.progress[i].Span = answer.Groups[n]
		r.changeAt(r.jobs[i].releaseAt, model.Release, answer.Groups[n].Group)
		r.changeAt(r.jobs[i].cancelAt, model.Cancel, answer.Groups[n].Group)
	}
}

func (r *run) changeAt(t time.Duration, verb model.Verb, group container.GroupID) {
	if t > 0 {
		r.ask(t, func() {
			r.world.Do(model.Change{Verb: verb, Match: model.Selector{Groups: []container.GroupID{group}}})
		})
	}
}

// request returns what a job submits, and adds its earlier parents to the submission's ancestors.
func (r *run) request(i int, submission *model.Submit) container.Request {
	j := &r.jobs[i]
	request := j.request
	request.Name, request.Command, request.Owner = j.name, sleep(j.runtime), cmp.Or(request.Owner, defaultOwner)
	r.settings.Fill(&request)
	name := func(parent int) string {
		p := &r.work.progress[parent]
		if p.Group == 0 { // it is in this submission
			return r.jobs[parent].name
		}
		submission.ParentGroups = append(submission.ParentGroups, model.ParentGroup{Span: p.Span, Owner: request.Owner, Ended: p.ended == p.Count, Failures: p.failures})
		return p.Group.String()
	}
	for _, parent := range j.after {
		request.After = append(request.After, name(parent))
	}
	for _, parent := range j.each {
		request.AfterEach = name(parent)
	}
	return request
}

// blame names the job for whose sake a submission was refused.
func (r *run) blame(batch []int, err error) error {
	if refusal, ok := errors.AsType[*document.Error](err); ok {
		var n int
		request, field, _ := strings.Cut(refusal.Field, ".")
		if _, err := fmt.Sscanf(request, "containers[%d]", &n); err == nil {
			return fmt.Errorf("%s: %w", r.jobs[batch[n]].origin, &document.Error{Field: field, Problem: refusal.Problem})
		}
	}
	return err
}

// follow notes what a transition means for the jobs of its containers.
func (r *run) follow(now time.Duration, t *model.Transition) {
	for id := t.First; id <= t.Last; id++ {
		i := r.work.jobOf[id-1]
		switch {
		case t.State == container.Running && t.Was != container.Running:
			r.work.progress[i].lastStart, r.horizon = now, max(r.horizon, now+r.jobs[i].runtime)
		case t.State.Ended():
			r.end(now, i, id, t.State)
		}
	}
}

func (r *run) end(now time.Duration, i int, id container.ID, state container.State) {
	w, p := &r.work, &r.work.progress[i]
	w.lastEnd, r.horizon = now, max(r.horizon, now)
	if state != container.Complete {
		p.failures = model.AppendTransition(p.failures, &model.Transition{First: id, Last: id, Status: model.Status{State: state}})
	} else if p.completed++; p.completed == 1 {
		p.soonest = r.soonestEnd(&r.jobs[i])
	}
	if p.ended++; p.ended < p.Count {
		return
	}
	w.unfinished--
	for _, follower := range p.followers {
		if w.progress[follower].awaited--; w.progress[follower].awaited == 0 {
			r.at(r.jobs[follower].at, func() { r.arrive(follower) })
		}
	}
}

package replay

// This file plays the part of the clients: it submits each job when its time
// comes, and follows its containers until they end.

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

// defaultOwner owns the jobs that name no owner.
const defaultOwner = "user"

// workState records how far the jobs of a run have come.
type workState struct {
	progress []jobProgress // one for each job, in the same order

	// jobOfContainer gives the index of each container's job. Container 1 is at index 0.
	jobOfContainer []int

	// nextBatch lists the jobs that have arrived and are about to be submitted.
	nextBatch []int

	unfinishedJobs int
	lastEnd        time.Duration // when the last container ended
}

// jobProgress records how far one job has come.
type jobProgress struct {
	// Span is the job's containers, and needs is what each of them needs after
	// the defaults were applied. Both are zero until the job is submitted.
	model.Span
	needs container.Needs

	// unfinishedParents counts the jobs in submitAfter that have not ended.
	// children lists the jobs that have this one in their submitAfter.
	unfinishedParents int
	children          []int

	// These are about the job's containers.
	ended     int
	completed int
	failures  []model.Transition // those that ended without completing
	lastStart time.Duration

	// earliestEnd is set when the first container completes. See [run.earliestPossibleEnd].
	earliestEnd time.Duration
}

// scheduleJobs schedules the arrival of the jobs that wait for no other. The rest arrive when their parents end.
func (r *run) scheduleJobs() {
	w := &r.work
	w.progress = make([]jobProgress, len(r.jobs))
	w.unfinishedJobs = len(r.jobs)

	var roots []int
	for i := range r.jobs {
		parents := r.jobs[i].submitAfter
		w.progress[i].unfinishedParents = len(parents)
		for _, parent := range parents {
			w.progress[parent].children = append(w.progress[parent].children, i)
		}
		if len(parents) == 0 {
			roots = append(roots, i)
		}
	}
	slices.SortStableFunc(roots, func(a, b int) int { return cmp.Compare(r.jobs[a].at, r.jobs[b].at) })
	r.scheduleArrivals(roots)
}

// scheduleArrivals schedules jobs that are sorted by time. Only the next arrival
// is in the simulator's event queue, so that a long trace does not slow it down.
func (r *run) scheduleArrivals(jobs []int) {
	if len(jobs) == 0 {
		return
	}
	r.schedule(r.jobs[jobs[0]].at, func() {
		for len(jobs) > 0 && r.jobs[jobs[0]].at <= r.now() {
			r.arrive(jobs[0])
			jobs = jobs[1:]
		}
		r.scheduleArrivals(jobs)
	})
}

// arrive adds a job to the next submission. All the jobs that arrive at one moment are submitted together.
func (r *run) arrive(jobIndex int) {
	r.work.nextBatch = append(r.work.nextBatch, jobIndex)
	if len(r.work.nextBatch) == 1 {
		r.scheduleClientCall(r.now(), r.submitBatch)
	}
}

func (r *run) submitBatch() {
	w := &r.work
	batch := w.nextBatch
	w.nextBatch = nil

	// The step that accepts a container can also end it, for example if its
	// parent has failed. observeTransition then needs to know its job before the
	// answer comes, so the ids are predicted here. They are given out in order.
	submit := model.Submit{Requests: make([]container.Request, len(batch))}
	for i, jobIndex := range batch {
		request := r.buildRequest(jobIndex, &submit)
		submit.Requests[i] = request

		p := &w.progress[jobIndex]
		p.needs = request.Needs()
		p.Span = model.Span{First: container.ID(len(w.jobOfContainer) + 1), Count: request.Count}
		w.jobOfContainer = append(w.jobOfContainer, slices.Repeat([]int{jobIndex}, request.Count)...)
	}
	slices.SortFunc(submit.ParentGroups, func(a, b model.ParentGroup) int { return cmp.Compare(a.Group, b.Group) })

	answer := r.world.Do(submit)
	if answer.Err != nil {
		r.err = r.locateRefusal(batch, answer.Err)
		return
	}
	for i, jobIndex := range batch {
		span := answer.Groups[i]
		w.progress[jobIndex].Span = span
		r.scheduleChange(r.jobs[jobIndex].releaseAt, model.Release, span.Group)
		r.scheduleChange(r.jobs[jobIndex].cancelAt, model.Cancel, span.Group)
	}
}

// scheduleChange has a client release or cancel a group at time t. Zero means never.
func (r *run) scheduleChange(t time.Duration, verb model.Verb, group container.GroupID) {
	if t <= 0 {
		return
	}
	r.scheduleClientCall(t, func() {
		r.world.Do(model.Change{Verb: verb, Match: model.Selector{Groups: []container.GroupID{group}}})
	})
}

// buildRequest returns the request for a job, which is to be part of submit.
func (r *run) buildRequest(jobIndex int, submit *model.Submit) container.Request {
	j := &r.jobs[jobIndex]
	request := j.fullRequest()
	if r.history != nil && !r.hasZones {
		request.Zones = nil
	}
	r.settings.Fill(&request)

	for _, parent := range j.after {
		request.After = append(request.After, r.referToParent(parent, request.Owner, submit))
	}
	for _, parent := range j.afterEnded {
		request.AfterEnded = append(request.AfterEnded, r.referToParent(parent, request.Owner, submit))
	}
	for _, parent := range j.afterEach {
		request.AfterEach = r.referToParent(parent, request.Owner, submit)
	}
	return request
}

// referToParent returns how a request in submit names a parent job: by its name
// if it is in the same submission, and by its group id if it came earlier.
//
// The core may have forgotten an earlier group, so what is known of it is added
// to the submission. A real server reads that from the database.
func (r *run) referToParent(parent int, owner string, submit *model.Submit) string {
	p := &r.work.progress[parent]
	if p.Group == 0 {
		return r.jobs[parent].name
	}
	submit.ParentGroups = append(submit.ParentGroups, model.ParentGroup{
		Span:     p.Span,
		Owner:    owner,
		Ended:    p.ended == p.Count,
		Failures: p.failures,
	})
	return p.Group.String()
}

// locateRefusal makes the refusal of a batch point to the job's place in its
// source. The core names a field such as "containers[2].resources.cpus", but
// the user has never seen the batch that this index refers to.
func (r *run) locateRefusal(batch []int, err error) error {
	refusal, ok := errors.AsType[*document.Error](err)
	if !ok {
		return err
	}
	request, field, _ := strings.Cut(refusal.Field, ".")
	var index int
	if _, scanErr := fmt.Sscanf(request, "containers[%d]", &index); scanErr != nil {
		return err
	}
	return fmt.Errorf("%s: %w", r.jobs[batch[index]].origin, &document.Error{Field: field, Problem: refusal.Problem})
}

// observeTransition updates the jobs whose containers have started or ended.
func (r *run) observeTransition(now time.Duration, t *model.Transition) {
	started := t.State == container.Running && t.Was != container.Running
	for id := t.First; id <= t.Last; id++ {
		jobIndex := r.work.jobOfContainer[id-1]
		if started {
			r.work.progress[jobIndex].lastStart = now
			r.expectEventAt(now + r.jobs[jobIndex].runtime)
		} else if t.State.Ended() {
			r.containerEnded(now, jobIndex, id, t.State)
		}
	}
}

func (r *run) containerEnded(now time.Duration, jobIndex int, id container.ID, state container.State) {
	r.work.lastEnd = now
	r.expectEventAt(now)

	p := &r.work.progress[jobIndex]
	if state == container.Complete {
		p.completed++
		if p.completed == 1 {
			p.earliestEnd = r.earliestPossibleEnd(&r.jobs[jobIndex])
		}
	} else {
		failure := model.Transition{First: id, Last: id, Status: model.Status{State: state}}
		p.failures = model.AppendTransition(p.failures, &failure)
	}

	p.ended++
	if p.ended >= p.Count {
		r.jobEnded(p)
	}
}

// jobEnded schedules the jobs that were waiting only for this one.
func (r *run) jobEnded(p *jobProgress) {
	r.work.unfinishedJobs--
	for _, child := range p.children {
		childProgress := &r.work.progress[child]
		childProgress.unfinishedParents--
		if childProgress.unfinishedParents == 0 {
			r.schedule(r.jobs[child].at, func() { r.arrive(child) })
		}
	}
}

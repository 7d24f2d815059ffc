package workload

import (
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// unsatisfiableTimeout is how long a container that no instance type can hold
// waits for the settings to change, before it fails.
const unsatisfiableTimeout = time.Hour

// Queues shows the scheduler what is waiting, and records why it has to wait.
//
// Reasons are kept for ranges of a queue, not for each container. A pass that
// changes no container's reason stores nothing, and one that changes the reason
// of a million containers stores a few rows.
type Queues struct {
	table *table

	snapshot      []scheduler.Class // reused by every pass, to avoid allocating
	unsatisfiable []*class          // the classes that nothing could hold in the last pass

	// These describe this step's pass, for the summary.
	examples []container.Reason // one for each code
	counts   []int              // the containers that have each example's code
}

// Snapshot returns the classes that have containers waiting. It is valid until the next call.
func (q *Queues) Snapshot() []scheduler.Class {
	queues := &q.table.queues
	queues.mergeAll()
	q.snapshot = slices.Grow(q.snapshot[:0], len(queues.active))
	for _, k := range queues.active {
		q.snapshot = append(q.snapshot, scheduler.Class{
			Owner:        k.Owner,
			Priority:     k.Priority,
			Needs:        k.NeedsAlone(),
			Waiting:      k.queue,
			SharedInputs: k.SharedInputs,
		})
	}
	return q.snapshot
}

// SetReasons records why the containers that a plan did not start are waiting.
// waits has one entry for each class of the last [Queues.Snapshot].
func (q *Queues) SetReasons(waits [][]scheduler.Wait) {
	// There can be 100,000 classes, so this one loop also does the work of mergeAll.
	queues := &q.table.queues
	stillActive := queues.active[:0]
	for i, k := range queues.active {
		k.merge()
		if len(k.queue) == 0 {
			k.deactivate()
			continue
		}
		stillActive = append(stillActive, k)
		q.setClassReasons(k, waits[i])

		if k.reasons[0].Reason.Code == container.Unsatisfiable {
			q.unsatisfiable = append(q.unsatisfiable, k)
			s := q.table.Step
			s.WakeAt(step.Later(k.reasonsSince.Add(unsatisfiableTimeout), s.Now.Add(time.Millisecond)))
		}
	}
	clear(queues.active[len(stillActive):])
	queues.active = stillActive
	queues.changed = nil
}

// setClassReasons gives the waits to the queue in order, from its front.
func (q *Queues) setClassReasons(k *class, waits []scheduler.Wait) {
	for i := range waits {
		if !waits[i].By.IsZero() {
			k.slotsBy = waits[i].By
		}
	}

	// In a long queue, nearly every class has one reason, and the same one as before.
	if len(waits) == 1 && len(k.reasons) == 1 && len(k.changed) == 0 && waits[0].Reason == k.reasons[0].Reason {
		q.countForSummary(waits[0])
		return
	}

	anyChanged := false
	remaining := k.queue
	for _, wait := range waits {
		decision := q.applyReason(k, remaining[:wait.Count], wait.Reason)
		if decision.Count > 0 {
			q.table.Step.Record(decision)
			anyChanged = true
		}
		q.countForSummary(wait)
		remaining = remaining[wait.Count:]
	}
	if anyChanged {
		q.storeReasons(k, waits)
	}

	// A container that has just joined may be in a range whose reason did not change.
	for _, c := range k.changed {
		reason, _ := rangeAt(k.reasons, c.id)
		q.table.setQueueState(c, model.StateFor(reason.Code))
	}
	k.changed = nil
}

// applyReason compares a new reason for a part of the queue with the stored
// ones, and locks or unlocks containers where that follows. It returns a decision
// that counts the containers whose reason has changed.
func (q *Queues) applyReason(k *class, ids []container.ID, reason container.Reason) model.Decision {
	decision := model.Decision{Action: model.ActionWait, Class: k.ID, Reason: string(reason.Code), Message: reason.Message}
	for len(ids) > 0 {
		oldReason, end := rangeAt(k.reasons, ids[0])
		n, _ := slices.BinarySearch(ids, end)
		inRange := ids[:n]
		ids = ids[n:]
		if oldReason == reason {
			continue
		}

		if decision.Count == 0 {
			decision.First = inRange[0]
		}
		decision.Last = inRange[n-1]
		decision.Count += n

		if state := model.StateFor(reason.Code); oldReason.Code != "" && state != model.StateFor(oldReason.Code) {
			for _, id := range inRange {
				q.table.setQueueState(q.table.container(id), state)
			}
		}
	}
	return decision
}

// rangeAt returns the reason for an id, and the id at which the next range begins.
func rangeAt(ranges []model.ReasonRange, id container.ID) (reason container.Reason, end container.ID) {
	for _, r := range ranges {
		if r.From > id {
			return reason, r.From
		}
		reason = r.Reason
	}
	return reason, math.MaxInt64
}

func (q *Queues) storeReasons(k *class, waits []scheduler.Wait) {
	k.reasons = make([]model.ReasonRange, len(waits))
	position := 0
	for i, wait := range waits {
		k.reasons[i] = model.ReasonRange{From: k.queue[position], Reason: wait.Reason}
		position += wait.Count
	}
	k.reasons[0].From = 0 // so that it also covers a container that returns to the front

	s := q.table.Step
	k.reasonsSince = s.Now
	s.Out.Changes.Waits = append(s.Out.Changes.Waits, model.Waits{Class: k.ID, At: s.Now, Ranges: k.reasons})
}

// countForSummary keeps the first message of each code as the example for all.
func (q *Queues) countForSummary(wait scheduler.Wait) {
	// There are only a few codes, so this search is quicker than a map.
	for i := range q.examples {
		if q.examples[i].Code == wait.Reason.Code {
			q.counts[i] += wait.Count
			return
		}
	}
	q.examples = append(q.examples, wait.Reason)
	q.counts = append(q.counts, wait.Count)
}

// takeCounts returns what this step's pass counted, and starts again for the next.
func (q *Queues) takeCounts() (map[container.ReasonCode]int, []container.Reason) {
	counts := map[container.ReasonCode]int{}
	examples := q.examples
	for i, example := range examples {
		counts[example.Code] = q.counts[i]
	}
	q.counts = q.counts[:0]
	q.examples = nil
	return counts, examples
}

// FailUnsatisfiable fails the containers that no instance type has been able to hold for too long.
func (q *Queues) FailUnsatisfiable() {
	for _, k := range q.unsatisfiable {
		if q.table.Step.Now.Before(k.reasonsSince.Add(unsatisfiableTimeout)) {
			continue
		}
		k.merge()
		outcome := container.Outcome{Code: container.OutcomeUnsatisfiable, Message: k.reasons[0].Reason.Message}
		for _, id := range k.queue {
			q.table.finish(q.table.container(id), model.Status{State: container.Failed, Outcome: outcome})
		}
	}
	q.unsatisfiable = nil
}

// Find returns the place that a container had in its queue after the last pass.
func (q *Queues) Find(id container.ID) model.QueuePlace {
	c := q.table.container(id)
	if c == nil || !c.inQueue() {
		return model.QueuePlace{}
	}
	k := c.class
	ahead, found := slices.BinarySearch(k.queue, id)
	if !found {
		return model.QueuePlace{} // It has joined the queue in this step.
	}

	place := model.QueuePlace{Position: ahead + 1, Length: len(k.queue)}
	place.Reason, _ = rangeAt(k.reasons, id)
	if place.Reason.Code == container.SlotSoon {
		place.ExpectedStart = k.slotsBy
	}
	return place
}

// WaitingByOwner returns how many containers each owner has in queues.
func (q *Queues) WaitingByOwner() map[string]int {
	waiting := map[string]int{}
	for _, k := range q.table.queues.active {
		waiting[k.Owner] += len(k.queue)
	}
	return waiting
}

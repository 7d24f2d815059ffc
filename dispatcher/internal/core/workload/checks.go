package workload

import (
	"container/heap"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// This file schedules the checks of files and gates. Those need I/O, so the core
// asks for each as an effect, and gets its result as an event. One check covers
// a whole group, and a group has at most one in flight.

const (
	// A group whose check was slow waits as long again before the next, so that it
	// cannot keep a file system busy. This caps that wait, in check intervals.
	maxCheckIntervals = 5

	// checkErrorInterval limits how often a new error replaces the one in a group's
	// reason. Each replacement rewrites the status of every container that waits.
	checkErrorInterval = time.Minute
)

// groupChecks is the state of one group's checks.
type groupChecks struct {
	active      bool      // a check is due, scheduled or in flight
	requestedAt time.Time // zero unless one is in flight
	errors      [model.AwaitsGate + 1]checkError
}

// A checkError is why the checks of one kind of dependency are failing.
type checkError struct {
	message string // empty if they are not
	// known is false until the first result after a load. The stored reasons may
	// mention an error from before, so that result always rewrites them.
	known bool
	since time.Time // when message was last set to an error
}

// needsCheck is false for a held container, because what a gate allows now may
// no longer be true when the container is released.
func (c *liveContainer) needsCheck(kind model.Awaits) bool { return c.awaits == kind && !c.held() }

// startChecking has a group checked in this step, unless it is already being checked regularly.
func (d *dependencies) startChecking(g *group) {
	if !g.waits.checks.active {
		g.waits.checks.active = true
		d.checksDue = append(d.checksDue, g)
	}
}

func (d *dependencies) requestChecks() {
	s := d.table.Step
	for len(d.scheduledChecks) > 0 {
		if s.WakeIfFuture(d.scheduledChecks[0].at) {
			break
		}
		d.checksDue = append(d.checksDue, heap.Pop(&d.scheduledChecks).(scheduledCheck).group)
	}

	for _, g := range d.checksDue {
		check := checkFor(g)
		if len(check.ForFiles) == 0 && len(check.ForGate) == 0 {
			g.waits.checks.active = false
			continue
		}
		g.waits.checks.requestedAt = s.Now
		s.Out.Effects.Checks = append(s.Out.Effects.Checks, check)
	}
	d.checksDue = nil
}

func checkFor(g *group) model.DependencyCheck {
	check := model.DependencyCheck{Group: g.Group, Dependencies: g.Dependencies}
	for i := range g.containers {
		c := &g.containers[i]
		index := g.Dependencies.IndexAt(i)
		switch {
		case c.needsCheck(model.AwaitsFiles):
			check.ForFiles = append(check.ForFiles, index)
		case c.needsCheck(model.AwaitsGate):
			check.ForGate = append(check.ForGate, index)
		}
	}
	return check
}

func (d *dependencies) handleChecked(result model.DependenciesChecked) {
	g := d.table.group(result.Group)
	if g == nil || g.waits == nil {
		return
	}
	d.showCheckError(g, model.AwaitsFiles, result.FilesErr)
	d.showCheckError(g, model.AwaitsGate, result.GateErr)
	d.pass(g, model.AwaitsFiles, result.Found)
	d.pass(g, model.AwaitsGate, result.Opened)

	// An overdue check is still running. If none is in flight, this result is from
	// before a load. Scheduling another in either case would make two at once.
	checks := &g.waits.checks
	if result.Overdue || checks.requestedAt.IsZero() {
		return
	}
	now := d.table.Step.Now
	interval := time.Duration(d.table.Config.Dependencies.CheckInterval)
	wait := min(max(interval, now.Sub(checks.requestedAt)), maxCheckIntervals*interval)
	heap.Push(&d.scheduledChecks, scheduledCheck{group: g, at: now.Add(wait)})
	checks.requestedAt = time.Time{}
}

// pass moves the containers with the given indexes past one dependency, if they still wait for it.
func (d *dependencies) pass(g *group, kind model.Awaits, indexes []int) {
	for _, index := range indexes {
		i, inGroup := g.Dependencies.OffsetOf(index, g.Count)
		if inGroup && g.containers[i].needsCheck(kind) {
			d.advanceFrom(&g.containers[i], kind+1)
		}
	}
}

// showCheckError adds a check's error to the reason of the containers that wait
// for it, or removes the last one if err is nil.
func (d *dependencies) showCheckError(g *group, kind model.Awaits, err error) {
	now := d.table.Step.Now
	var message string
	if err != nil {
		message = err.Error()
	}

	shown := &g.waits.checks.errors[kind]
	tooSoon := message != "" && now.Sub(shown.since) < checkErrorInterval
	if shown.known && (message == shown.message || tooSoon) {
		return
	}
	shown.known = true
	shown.message = message
	if message != "" {
		shown.since = now
	}

	g.waits.reasons[kind] = nil // so that it is worded again
	for i := range g.containers {
		if c := &g.containers[i]; c.needsCheck(kind) && *c.reason != *g.dependencyReason(kind) {
			d.table.update(c, "", c.resume)
		}
	}
}

type scheduledCheck struct {
	group *group
	at    time.Time
}

// checkQueue implements [heap.Interface], with the earliest check first.
type checkQueue []scheduledCheck

func (q checkQueue) Len() int           { return len(q) }
func (q checkQueue) Less(i, j int) bool { return q[i].at.Before(q[j].at) }
func (q checkQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *checkQueue) Push(check any)    { *q = append(*q, check.(scheduledCheck)) }

func (q *checkQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

package workload

import (
	"iter"
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// Change cancels, holds, releases or prioritizes the containers that match, and
// returns how many that applied to.
func (w *Workload) Change(e model.Change) int {
	held := new(explain.Held()) // shared by all of them
	count := 0
	for c := range w.table.matching(e.Match) {
		if !appliesTo(e.Verb, c) {
			continue
		}
		count++
		if e.DryRun {
			continue
		}
		switch e.Verb {
		case model.Cancel:
			w.cancel(c)
		case model.Hold:
			w.table.update(c, "", func() { c.setState(container.Pending, held) })
		case model.Release:
			w.release(c)
		case model.Prioritize:
			w.prioritize(c, e.Priority)
		}
	}
	return count
}

func appliesTo(verb model.Verb, c *liveContainer) bool {
	switch verb {
	case model.Hold:
		waitsForDependency := c.awaits != model.AwaitsNothing && !c.held()
		return c.inQueue() || waitsForDependency
	case model.Release:
		return c.state == container.Pending
	default:
		return !c.cancelling
	}
}

// cancel ends a container at once if it is on no node. Otherwise the container
// keeps its state until the node confirms that it has stopped.
func (w *Workload) cancel(c *liveContainer) {
	if c.placement == nil {
		w.table.finish(c, cancelledStatus())
		return
	}
	w.table.update(c, explain.NoteCancelling, func() { c.cancelling = true })
	w.Attempts.sendStop(c.placement.node, c.attempt())
}

func cancelledStatus() model.Status {
	return model.Status{State: container.Cancelled, Outcome: explain.Cancelled()}
}

// release lifts a hold. Only a container that is not held skips its
// dependencies, so holding and then releasing one leaves it as it was.
func (w *Workload) release(c *liveContainer) {
	if c.held() || c.awaits == model.AwaitsNothing {
		w.table.update(c, explain.NoteReleased, c.resume)
		w.dependencies.advance(c)
		return
	}
	w.table.update(c, explain.NoteDependenciesSkipped, func() {
		c.awaits = model.AwaitsNothing
		c.resume()
	})
}

// prioritize moves a container to the class that has the new priority.
func (w *Workload) prioritize(c *liveContainer, priority int) {
	key := c.class.ClassKey
	if key.Priority == priority {
		return
	}
	key.Priority = priority
	w.table.update(c, explain.NotePriorityChanged, func() { c.class = w.table.ensureClass(key) })
}

// matching yields the unfinished containers that a selector matches, in order of id.
func (t *table) matching(s model.Selector) iter.Seq[*liveContainer] {
	groupIDs := sortedSet(s.Groups)
	matches := func(c *liveContainer) bool {
		_, inGroups := slices.BinarySearch(groupIDs, c.group.Group)
		return (len(groupIDs) == 0 || inGroups) &&
			(s.Owner == "" || s.Owner == c.class.Owner) &&
			(s.State == "" || s.State == c.state)
	}

	if len(s.IDs) > 0 {
		return func(yield func(*liveContainer) bool) {
			for _, id := range sortedSet(s.IDs) {
				if c := t.container(id); c != nil && matches(c) && !yield(c) {
					return
				}
			}
		}
	}
	return func(yield func(*liveContainer) bool) {
		for _, g := range t.groupsOrAll(groupIDs) {
			for i := range g.containers {
				if c := &g.containers[i]; !c.ended() && matches(c) && !yield(c) {
					return
				}
			}
		}
	}
}

// groupsOrAll returns those of the given groups that are in memory, or every group if none is given.
func (t *table) groupsOrAll(ids []container.GroupID) []*group {
	if len(ids) == 0 {
		return t.groups
	}
	var groups []*group
	for _, id := range ids {
		if g := t.group(id); g != nil {
			groups = append(groups, g)
		}
	}
	return groups
}

func sortedSet[ID ~int64](ids []ID) []ID {
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

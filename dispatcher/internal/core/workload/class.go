package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// A class is the unfinished containers that share a [model.ClassKey], with the
// queue of those that are waiting for a node.
type class struct {
	model.Class
	members   int       // all its unfinished containers, in the queue or not
	lastStart time.Time // when one of them last began to run
	// hasRetriesWithMoreMemory is true once a retry that was given more memory has been in its queue.
	hasRetriesWithMoreMemory bool

	active bool           // it is in queueSet.active
	queue  []container.ID // in order of id; out of date while there are changed containers
	// changed holds the containers that may have joined or left the queue. They
	// are merged in all at once, so a bulk change moves the queue only once.
	changed []*liveContainer

	reasons      []model.ReasonRange // as last stored
	reasonsSince time.Time
	slotsBy      time.Time // when its containers with the reason slot_soon should all have started
}

// queueSet lets a pass skip the classes that have nothing waiting.
type queueSet struct {
	active  []*class // the classes with containers in their queue, or that had some at the last merge
	changed []*class // those of them that have changed containers
}

func (s *queueSet) markChanged(c *liveContainer) {
	k := c.class
	if len(k.changed) == 0 {
		s.changed = append(s.changed, k)
	}
	k.changed = append(k.changed, c)
	if c.hasMoreMemory() {
		k.hasRetriesWithMoreMemory = true
	}
	if !k.active {
		k.active = true
		s.active = append(s.active, k)
	}
}

// mergeAll brings every queue up to date, and deactivates the empty ones.
func (s *queueSet) mergeAll() {
	anyEmpty := false
	for _, k := range s.changed {
		k.merge()
		if len(k.queue) == 0 {
			k.deactivate()
			anyEmpty = true
		}
	}
	// markChanged adds a class only if it has no changed containers, so one that still has some must stay.
	s.changed = slices.DeleteFunc(s.changed, func(k *class) bool { return len(k.changed) == 0 })
	if anyEmpty {
		s.active = slices.DeleteFunc(s.active, func(k *class) bool { return !k.active })
	}
}

// deactivate forgets an empty queue and its reasons.
func (k *class) deactivate() {
	*k = class{Class: k.Class, members: k.members, lastStart: k.lastStart}
}

// merge brings the queue up to date. Afterwards k.changed holds only the
// containers that are in the queue, which still need their state set.
func (k *class) merge() {
	if len(k.changed) == 0 {
		return
	}
	slices.SortFunc(k.changed, func(a, b *liveContainer) int { return cmp.Compare(a.id, b.id) })
	k.changed = slices.Compact(k.changed)

	// Only the part of the queue between the lowest and highest changed id is rebuilt.
	from, _ := slices.BinarySearch(k.queue, k.changed[0].id)
	to, _ := slices.BinarySearch(k.queue, k.changed[len(k.changed)-1].id+1)
	unmerged := k.queue[from:to]

	var merged []container.ID
	stillQueued := k.changed[:0]
	for _, c := range k.changed {
		ahead, wasQueued := slices.BinarySearch(unmerged, c.id)
		merged = append(merged, unmerged[:ahead]...)
		unmerged = unmerged[ahead:]
		if wasQueued {
			unmerged = unmerged[1:]
		}
		if c.class == k && c.inQueue() {
			merged = append(merged, c.id)
			stillQueued = append(stillQueued, c)
		}
	}
	k.changed = stillQueued

	// Usually a few containers have left the front. Reslicing then saves moving the long tail.
	if from == 0 && len(merged) <= to {
		k.queue = k.queue[to-len(merged):]
		copy(k.queue, merged)
		return
	}
	k.queue = slices.Replace(k.queue, from, to, merged...)
}

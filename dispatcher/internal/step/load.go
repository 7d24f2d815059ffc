package step

import (
	"maps"

	"github.com/berth-dispatch/berth/lib/container"
)

// loadWork rebuilds the unfinished containers. The pool is loaded already.
func (c *Core) loadWork(s Stored) {
	c.work = work{classes: map[ClassKey]*class{}, states: map[container.State]int{},
		reasons: map[container.ReasonCode]int{}, use: map[string]container.CPUs{},
		lastID: s.LastContainer, lastGroup: s.LastGroup, lastClass: s.LastClass}
	w := &c.work
	maps.Copy(w.states, s.Ended)
	classes := map[ClassID]*class{}
	for _, stored := range s.Classes {
		k := &class{Class: stored}
		classes[k.ID], w.classes[k.ClassKey] = k, k
	}
	for _, stored := range s.Groups {
		w.addGroup(stored)
	}
	groups := w.groups
	for _, run := range s.Containers {
		for id := run.First; id <= run.Last; id++ {
			for id >= groups[0].First+container.ID(groups[0].Count) {
				groups = groups[1:]
			}
			c.loadItem(groups[0], id, classes[run.Class], &run.Status)
		}
	}
	for _, waits := range s.Waits {
		if k := classes[waits.Class]; k != nil && k.listed {
			k.ranges, k.explained = waits.Ranges, waits.At
		}
	}
}

func (c *Core) loadItem(g *group, id container.ID, k *class, s *Status) {
	it := &g.items[id-g.First]
	*it = item{id: id, group: g, class: k, state: s.State, started: s.Started,
		attempts: int32(s.Attempts), faults: int32(s.Faults), interruptions: int16(s.Interruptions),
		cancelling: s.Cancelling, placed: s.Placed, cost: s.Cost}
	if s.Reason.Code != "" {
		it.reason = &s.Reason
	}
	if it.node = c.pool.Node(s.Node); it.node != nil {
		c.pool.Assign(c.now, it.node, id, k.Needs.Resources)
	}
	c.work.admit(it)
}

package core

import (
	"maps"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// loadWork rebuilds the unfinished containers. The pool is loaded already.
func (c *Core) loadWork(s Stored) {
	c.work = work{classes: map[ClassKey]*class{}, states: map[container.State]int{},
		reasons: map[container.ReasonCode]int{}, behind: map[EventLog]*EventLogBehind{},
		shares: shares{halfLife: time.Duration(c.config.FairShare.HalfLife), present: map[string]container.CPUs{}, accounts: map[string]*account{}},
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
	for _, use := range s.OwnerUsage {
		w.shares.accounts[use.Owner] = &account{OwnerUsage: use, stored: use.At}
	}
	w.eachOf(s.Containers, func(g *group, id container.ID, s *Status) { c.loadItem(g, id, classes[s.Class], s) })
	w.eachOf(s.Failures, func(g *group, id container.ID, s *Status) { g.noteFailure(id, s.State) })
	for _, g := range w.groups {
		if g.waiting != nil {
			c.link(g, nil)
		}
	}
	w.loadSpells(s.WaitingPeriods)
	for _, waits := range s.Waits {
		if k := classes[waits.Class]; k != nil && k.listed {
			k.ranges, k.explained = waits.Ranges, waits.At
		}
	}
}

// eachOf visits those containers of the runs, which are in order, whose groups are in memory.
func (w *work) eachOf(runs []Transition, visit func(*group, container.ID, *Status)) {
	groups := w.groups
	for _, run := range runs {
		for len(groups) > 0 && groups[0].Last() < run.First {
			groups = groups[1:]
		}
		for _, g := range groups {
			if g.First > run.Last {
				break
			}
			for id := max(run.First, g.First); id <= min(run.Last, g.Last()); id++ {
				visit(g, id, &run.Status)
			}
		}
	}
}

func (c *Core) loadItem(g *group, id container.ID, k *class, s *Status) {
	if k == nil {
		return
	}
	it := &g.items[id-g.First]
	*it = item{id: id, group: g, class: k, state: s.State, spell: c.work.spells.at(c.now),
		attempts: int32(s.Attempts), faults: int32(s.Faults), interruptions: int16(s.Interruptions),
		awaits: s.Awaits, cancelling: s.Cancelling, cost: s.Cost}
	if s.Reason.Code != "" {
		it.reason = &s.Reason
	}
	if n := c.pool.Node(s.Node); n != nil {
		it.placement = &placement{node: n, placed: s.Placed, started: s.Started}
		c.pool.Assign(c.now, it.node, id, k.Needs.Resources)
		shares := &c.work.shares
		if shares.accounts[k.Owner] == nil {
			shares.accounts[k.Owner] = &account{OwnerUsage: OwnerUsage{Owner: k.Owner, At: c.now}}
		}
		shares.present[k.Owner] += k.Needs.CPUs // it has held since the account was stored
	}
	c.work.admit(it)
	if it.awaits != AwaitsNothing && g.waiting == nil {
		c.update(it, "", func() {
			it.awaits, it.reason = AwaitsNothing, &container.Reason{Code: container.SetAside, Message: "its stored dependencies cannot be read; cancel it, or release it"}
		})
	}
}

package rerun

// This file follows parents to their latest replacements.

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// A parentStatus says how some parents have ended. The zero value means that all is well.
type parentStatus struct {
	rerunNow bool         // this rerun replaces one of them
	failed   container.ID // one that did not complete and has no replacement, or 0
	purged   bool         // nothing is known of one of them any more
	// firstFailure is when the first of them failed or was cancelled, even if it has been replaced.
	firstFailure time.Time
}

func (s parentStatus) and(other parentStatus) parentStatus {
	s.rerunNow = s.rerunNow || other.rerunNow
	s.failed = cmp.Or(s.failed, other.failed)
	s.purged = s.purged || other.purged
	isEarlier := !other.firstFailure.IsZero() && other.firstFailure.Before(s.firstFailure)
	if s.firstFailure.IsZero() || isEarlier {
		s.firstFailure = other.firstFailure
	}
	return s
}

// statusOf returns the status of one parent, without looking at its replacement.
func statusOf(c *model.EndedContainer) parentStatus {
	var s parentStatus
	if c.Unsuccessful {
		s.firstFailure = c.EndedAt
	}
	if c.Unsuccessful && c.ReplacedBy == 0 {
		s.failed = c.ID
	}
	return s
}

// parents is a list of parents, as it applies to a replacement.
type parents struct {
	parentStatus
	awaited []model.Parent // it leaves out those that are known to have ended
}

func (p *parents) add(other parents) {
	p.parentStatus = p.and(other.parentStatus)
	p.awaited = append(p.awaited, other.awaited...)
}

// resolveAll resolves a group's After or its AfterEnded.
func (p *planner) resolveAll(list []model.Parent) parents {
	var all parents
	for _, parent := range list {
		if parent.First != parent.Last {
			all.add(p.resolveGroup(p.groupOf(parent.First)))
			continue
		}
		s, id, g := p.latest(parent.First)
		all.parentStatus = all.and(s)
		if g != nil {
			all.awaited = append(all.awaited, model.Parent{Group: g.Group, First: id, Last: id, Name: g.Name})
		}
	}

	// The list may name both a group and one of its replacements.
	slices.SortFunc(all.awaited, func(a, b model.Parent) int {
		return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Last, b.Last))
	})
	all.awaited = slices.Compact(all.awaited)
	return all
}

// resolveGroup resolves a parent that is a whole group, together with every group that replaces part of it.
func (p *planner) resolveGroup(g *group) parents {
	if g == nil {
		return parents{parentStatus: parentStatus{purged: true}}
	}
	if g.whole != nil {
		return *g.whole
	}
	p.visit(g)

	whole := parents{parentStatus: parentStatus{rerunNow: g.Group >= model.FirstPlannedID}}
	failures := 0
	seen := map[*group]bool{}
	for i := range g.Ended {
		c := &g.Ended[i]
		whole.parentStatus = whole.and(statusOf(c))
		if c.Unsuccessful {
			failures++
		}
		if c.ReplacedBy == 0 {
			continue
		}
		if replacement := p.groupOf(c.ReplacedBy); !seen[replacement] {
			seen[replacement] = true
			whole.add(p.resolveGroup(replacement))
		}
	}
	if g.Unfinished {
		rest := model.Parent{Group: g.Group, First: g.First, Last: g.Last(), Name: g.Name, Excused: failures}
		whole.awaited = append(whole.awaited, rest)
	}
	g.whole = &whole
	return whole
}

// latest follows one parent to its latest replacement. It returns that container
// and its group if it may still have to be waited for, and otherwise 0 and nil.
func (p *planner) latest(id container.ID) (parentStatus, container.ID, *group) {
	var s parentStatus
	for {
		g := p.groupOf(id)
		if g == nil {
			s.purged = true
			return s, 0, nil
		}
		p.visit(g)
		s.rerunNow = id >= model.FirstPlannedID

		i, isListed := slices.BinarySearchFunc(g.Ended, id, func(c model.EndedContainer, id container.ID) int {
			return cmp.Compare(c.ID, id)
		})
		if !isListed && g.Unfinished {
			return s, id, g
		}
		if !isListed {
			return s, 0, nil // it is complete
		}
		s = s.and(statusOf(&g.Ended[i]))
		id = g.Ended[i].ReplacedBy
		if id == 0 {
			return s, 0, nil
		}
	}
}

package core

import (
	"slices"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// A spell is the containers that became queued in one step, and have not run since.
type spell struct {
	since time.Time
	count int
}

// spells is in order of time. Empty ones linger until they are half.
type spells struct {
	all  []*spell
	kept int // by the last sweep
}

func (s *spells) at(now time.Time) *spell {
	if n := len(s.all); n == 0 || !s.all[n-1].since.Equal(now) {
		s.all = append(s.all, &spell{since: now})
	}
	return s.all[len(s.all)-1]
}

// sweep is for the end of a step, when no container is between a withdraw and an admit.
func (s *spells) sweep() {
	if len(s.all) > 2*s.kept {
		s.all = slices.DeleteFunc(s.all, func(s *spell) bool { return s.count == 0 })
		s.kept = len(s.all)
	}
	for len(s.all) > 0 && s.all[0].count == 0 {
		s.all = s.all[1:]
	}
}

// oldest returns zero if nobody waits.
func (s *spells) oldest() time.Time {
	if len(s.all) == 0 {
		return time.Time{}
	}
	return s.all[0].since
}

func (it *item) waits() bool { return it.state == container.Queued || it.state == container.Locked }

// loadSpells takes containers out of the spell that loading them began.
func (w *work) loadSpells(stored []WaitingPeriod) {
	for _, s := range stored {
		for id := s.First; id <= s.Last; id++ {
			if it := w.item(id); it != nil && it.waits() {
				it.spell.count--
				it.spell = w.spells.at(s.Since)
				it.spell.count++
			}
		}
	}
	slices.SortStableFunc(w.spells.all, func(a, b *spell) int { return a.since.Compare(b.since) })
	w.spells.sweep()
}

package core

import (
	"math"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// usePause is how stale the stored use of a busy owner may be.
const usePause = 10 * time.Second

type account struct {
	OwnerUsage
	stored time.Time
	dirty  bool // it is in shares.dirty
}

// shares is what each owner uses, and has used.
type shares struct {
	halfLife time.Duration
	present  map[string]container.CPUs
	accounts map[string]*account
	dirty    []*account
}

// mean relies on the owner's present use having held since its account was last brought up to date.
func (s *shares) mean(now time.Time, owner string) float64 {
	a := s.accounts[owner]
	if a == nil {
		return 0
	}
	fresh := -math.Expm1(-math.Ln2 * max(0, float64(now.Sub(a.At))) / float64(s.halfLife))
	return a.Mean + fresh*(float64(s.present[owner])-a.Mean)
}

// add changes an owner's present use.
func (s *shares) add(now time.Time, owner string, cpus container.CPUs) {
	a := s.accounts[owner]
	if a == nil {
		a = &account{OwnerUsage: OwnerUsage{Owner: owner, At: now}}
		s.accounts[owner] = a
	}
	if !a.At.Equal(now) {
		a.Mean, a.At = s.mean(now, owner), now
	}
	if s.present[owner] += cpus; !a.dirty {
		a.dirty, s.dirty = true, append(s.dirty, a)
	}
}

// flush returns the accounts to store: those of owners that have just fallen
// idle, and now and then those of the busy.
func (s *shares) flush(now time.Time) (changed []OwnerUsage) {
	for _, a := range s.dirty {
		if a.dirty = false; s.present[a.Owner] == 0 || now.Sub(a.stored) >= usePause {
			a.stored, changed = now, append(changed, a.OwnerUsage)
		}
	}
	s.dirty = s.dirty[:0]
	return changed
}

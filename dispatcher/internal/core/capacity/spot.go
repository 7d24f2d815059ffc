package capacity

// When one spot offering is sold out, the next cheapest is the best thing to
// try. But a catalogue can have thousands, and when spot is scarce everywhere it
// would take hours to try them all. So after a few seconds of nothing but
// refusals, berth declares a shortage, and prefers on-demand offerings for a while.

import (
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

const (
	// A shortage begins after this many refusals in a row, over at least this long.
	minRefusalsForShortage = 3
	minTimeBeforeShortage  = 5 * time.Second

	// shortageLength is how long it is until spot offerings are preferred again.
	shortageLength = time.Minute

	// lastPreference keeps probes for other faults away from a market that would refuse them.
	lastPreference = 100
)

// A spotMarket is the spot offerings that tend to sell out together. GPUs, for
// example, can be short while other types are plentiful.
type spotMarket struct {
	family  string
	arch    container.Arch
	hasGPUs bool
}

func marketOf(o *cloud.Offering) spotMarket {
	return spotMarket{family: o.Family, arch: o.Arch, hasGPUs: o.Size.GPUs > 0}
}

func (m spotMarket) has(o *cloud.Offering) bool { return o.Spot && marketOf(o) == m }

// A spotShortage is a time in which a market's offerings are tried only after all others.
type spotShortage struct {
	market spotMarket
	began  time.Time // zero while there have only been refusals
	reason container.Reason
}

// A refusalStreak is the launches that a market has refused since it last delivered one.
type refusalStreak struct {
	spotShortage
	count       int
	first, last time.Time
}

type spotShortages struct {
	step    *step.State
	streaks []*refusalStreak
}

func (s *spotShortages) launchFailed(o *cloud.Offering, err *cloud.Error, reason container.Reason) {
	if !o.Spot || err.Class != cloud.NoCapacity {
		return
	}
	now := s.step.Now
	i := slices.IndexFunc(s.streaks, func(streak *refusalStreak) bool { return streak.market.has(o) })
	if i < 0 {
		i = len(s.streaks)
		s.streaks = append(s.streaks, &refusalStreak{spotShortage: spotShortage{market: marketOf(o)}, first: now})
	}

	streak := s.streaks[i]
	streak.count++
	streak.last = now
	longEnough := streak.count >= minRefusalsForShortage && now.Sub(streak.first) >= minTimeBeforeShortage
	if longEnough && streak.began.IsZero() {
		streak.began = now
		streak.reason = reason
	}
}

func (s *spotShortages) launchDelivered(o *cloud.Offering) {
	s.streaks = slices.DeleteFunc(s.streaks, func(streak *refusalStreak) bool { return streak.market.has(o) })
}

// current returns the shortages that are in force, and forgets those that are over.
func (s *spotShortages) current() []spotShortage {
	s.streaks = slices.DeleteFunc(s.streaks, func(streak *refusalStreak) bool {
		if streak.began.IsZero() {
			return s.step.Now.Sub(streak.last) >= shortageLength
		}
		return s.step.Now.Sub(streak.began) >= shortageLength
	})

	var shortages []spotShortage
	for _, streak := range s.streaks {
		if !streak.began.IsZero() {
			shortages = append(shortages, streak.spotShortage)
		}
	}
	return shortages
}

// apply makes the market's offers the last choice. It does not close them, so
// that work which can run only on spot goes on looking.
func (s spotShortage) apply(offers []scheduler.Offer) {
	// lastChoices gives the replacement for each backoff that an offer has already, or for none.
	// Offers that shared a backoff must share its replacement, because the scheduler counts probes by backoff.
	lastChoices := map[*scheduler.Backoff]*scheduler.Backoff{
		nil: {Reason: s.reason, Allow: math.MaxInt32, Failed: s.began},
	}
	for i := range offers {
		offer := &offers[i]
		if !s.market.has(&offer.Offering) {
			continue
		}
		offer.Preference += lastPreference
		if offer.Bar != nil && !offer.Bar.Failed.IsZero() {
			continue // It is already tried only after the healthy offers.
		}

		// A backoff that is due for a retry, such as an image's, would otherwise be retried on one
		// sold-out offer after another. That would test nothing, and the work would wait for it.
		if lastChoices[offer.Bar] == nil {
			failed := *offer.Bar
			failed.Failed = s.began
			lastChoices[offer.Bar] = &failed
		}
		offer.Bar = lastChoices[offer.Bar]
	}
}

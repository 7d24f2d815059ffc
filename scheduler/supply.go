package scheduler

import (
	"math"
	"slices"
)

// A supply says how many nodes of an offer may be planned, given those that
// already are under the same bar.
type supply func(o *Offer, planned int) int

func (p *planner) anyOffer(from supply) bool {
	for i := range p.Offers {
		if from(&p.Offers[i], 0) > 0 {
			return true
		}
	}
	return false
}

// unbarred supplies every offer as far as its bar allows.
func (p *planner) unbarred() supply {
	return func(o *Offer, planned int) int {
		if o.Bar == nil {
			return math.MaxInt
		}
		return o.Bar.Allow - p.barUse[o.Bar] - planned
	}
}

// trusted supplies the offers that have not failed lately.
func (p *planner) trusted() supply {
	return p.unbarred().only(func(o *Offer) bool { return o.Bar == nil || o.Bar.Failed.IsZero() })
}

func (p *planner) under(bar *Backoff) supply {
	return p.unbarred().only(func(o *Offer) bool { return o.Bar == bar })
}

// refused supplies, without end, the offers that are under a bar.
func (p *planner) refused() supply {
	return supply(func(*Offer, int) int { return math.MaxInt }).only(func(o *Offer) bool { return o.Bar != nil })
}

func (s supply) only(keep func(*Offer) bool) supply {
	return func(o *Offer, planned int) int {
		if !keep(o) {
			return 0
		}
		return s(o, planned)
	}
}

// probes returns the bars that allow another try, the longest untried first.
func (p *planner) probes() []*Backoff {
	var bars []*Backoff
	for _, o := range p.Offers {
		if o.Bar != nil && o.Bar.Allow > 0 && !o.Bar.Failed.IsZero() && !slices.Contains(bars, o.Bar) {
			bars = append(bars, o.Bar)
		}
	}
	slices.SortStableFunc(bars, func(a, b *Backoff) int { return a.Failed.Compare(b.Failed) })
	return bars
}

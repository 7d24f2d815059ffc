package scheduler

// This file decides which offers may be launched after failures.
//
// The caller owns the backoffs: it creates one when a launch or a boot fails,
// and decides how long it lasts. To the scheduler, an offer is in one of three
// states:
//
//   - Healthy. It has no backoff, or something has worked since the failure.
//   - Blocked. Its backoff allows no launches at present.
//   - Ready to probe. Its backoff allows a small trial launch, usually of one
//     instance, to find out whether the fault has passed.
//
// Healthy offers are planned first, and probes only for the work that is left.
// For example, if the ten cheapest types are sold out, probing them first could
// use up every rate-limit token, and the eleventh type would never be tried.

import "math"

// An allowance chooses the offers that a packing may use. It returns how many
// more nodes of an offer are allowed, given how many the packing has already
// planned under the offer's backoff.
type allowance func(o *Offer, planned int) int

// only narrows an allowance to the offers that keep accepts.
func (a allowance) only(keep func(*Offer) bool) allowance {
	return func(o *Offer, planned int) int {
		if !keep(o) {
			return 0
		}
		return a(o, planned)
	}
}

// launchableOffers allows every offer, as far as its backoff does.
func (p *planner) launchableOffers() allowance {
	return func(o *Offer, planned int) int {
		if o.Bar == nil {
			return math.MaxInt
		}
		return o.Bar.Allow - p.plannedUnder[o.Bar] - planned
	}
}

// healthyOffers allows the launchable offers that have not failed since something last worked.
func (p *planner) healthyOffers() allowance {
	return p.launchableOffers().only(func(o *Offer) bool { return o.Bar == nil || o.Bar.Failed.IsZero() })
}

// offersUnder allows the offers that one backoff covers, as far as it does.
func (p *planner) offersUnder(b *Backoff) allowance {
	return p.launchableOffers().only(func(o *Offer) bool { return o.Bar == b })
}

// backedOffOffers allows any number of the offers that have a backoff. It is
// for finding out what would have been launched, and never for launching.
func backedOffOffers(o *Offer, _ int) int {
	if o.Bar == nil {
		return 0
	}
	return math.MaxInt
}

// reliableOffers allows the offers that have no backoff at all.
func reliableOffers(o *Offer, _ int) int {
	if o.Bar != nil {
		return 0
	}
	return math.MaxInt
}

package capacity

// This file lists the faults that berth is working around, for warnings.

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

const (
	// minTypesForZoneFault is how many types must be sold out in one zone, and
	// available in another, before the zone itself is worth a warning.
	minTypesForZoneFault = 3

	// A fallback gets a warning if it costs more than expensiveFactor times the usual
	// price. The text of explain.ExpensiveFallback says "twice", so change both together.
	expensiveFactor = 2
)

// Avoided returns the faults that launches are being kept away from, while others
// succeed. It leaves out single types that are sold out, because that is normal.
func (bs *Backoffs) Avoided() []*model.Fault {
	built := &bs.built
	if len(built.faults) == 0 {
		return nil
	}
	var faults []*model.Fault
	add := func(f *model.Fault) {
		if !slices.ContainsFunc(faults, func(other *model.Fault) bool { return sameSubject(f, other) }) {
			faults = append(faults, f)
		}
	}

	for _, s := range bs.suspects.all {
		// A fault in everything cannot be avoided, and a rival is named in another suspect's warning.
		needsOwnWarning := s.attribute != model.AttributeAll && !s.isRival
		isOnlyExplanation := s.explainsAll && !s.failures[0].outageIsOver
		isLikely := s.timesFailed > 0 || isOnlyExplanation
		if needsOwnWarning && isLikely && s.nodes() >= minNodesToWarn {
			add(s.fault())
		}
	}

	anything := func(*cloud.Offering) bool { return true }
	lastDelivery := bs.suspects.lastSuccess(model.LaunchStage, anything)
	for _, b := range bs.all {
		soldOut := b.err.Class == cloud.NoCapacity && b.scope != cloud.ScopeSubnet
		isQuota := b.err.Class == cloud.Quota
		othersWork := !lastDelivery.Before(b.since) && b.scope != cloud.ScopeAll
		switch {
		case b.latest.Before(bs.outageEnded):
			// It failed when everything did, and has not been tried since.
		case b.failures == 0 || b.err.Lasting || b.err.Class == cloud.OutcomeUnknown:
			// These are normal, or do not show that the offering is at fault.
		case soldOut:
			if bs.isZoneSoldOut(b) {
				fault := b.fault()
				fault.In = model.AttributeZone
				add(fault)
			}
		case othersWork, isQuota && b.quotaCPUs > 0:
			add(b.fault())
		}
	}
	return faults
}

// sameSubject reports whether two faults are about the same thing.
func sameSubject(a, b *model.Fault) bool {
	if a.Code != b.Code || a.In != b.In {
		return false
	}
	switch a.In {
	case model.AttributeFamily:
		return a.Example.SharesQuota(b.Example)
	case model.AttributeOffering:
		return a.Err.Code == b.Err.Code // The same mistake is refused once for each offering that is tried.
	default:
		return haveSame(a.In, &a.Example, &b.Example)
	}
}

// isZoneSoldOut reports whether a backoff's whole zone seems to be sold out. That takes several
// sold-out types in the zone, no launch there since, and a launch of the same type elsewhere.
func (bs *Backoffs) isZoneSoldOut(b *backoff) bool {
	inZone := func(o *cloud.Offering) bool { return haveSame(model.AttributeZone, o, &b.offering) }
	elsewhere := func(o *cloud.Offering) bool {
		return o.Type == b.offering.Type && o.Spot == b.offering.Spot && !inZone(o)
	}
	if bs.suspects.lastSuccess(model.LaunchStage, elsewhere).Before(b.since) ||
		!bs.suspects.lastSuccess(model.LaunchStage, inZone).Before(b.since) {
		return false
	}

	types := map[string]bool{}
	for _, other := range bs.all {
		if other.err.Class == cloud.NoCapacity && inZone(&other.offering) {
			types[other.offering.Type] = true
		}
	}
	return len(types) >= minTypesForZoneFault
}

// An expensiveLaunch is a launch that cost far more than usual.
type expensiveLaunch struct {
	id int64
	model.Fallback
}

func (c *Calls) noteIfExpensive(l *worker.Launch, planned *scheduler.Launch) {
	if planned.UsualPrice <= 0 || planned.Offering.Price <= expensiveFactor*planned.UsualPrice {
		return
	}
	fallback := model.Fallback{Offering: planned.Offering, UsualPrice: planned.UsualPrice, Avoided: planned.Avoided, Since: l.Created}
	c.expensive = append(c.expensive, expensiveLaunch{id: l.ID(), Fallback: fallback})
	c.expensiveCheckedAt = time.Time{}
}

// ExpensiveFallback describes the nodes in the pool that cost far more than usual,
// with the oldest as the example. It returns false if there are none.
func (c *Calls) ExpensiveFallback() (model.Fallback, bool) {
	if len(c.expensive) == 0 {
		return model.Fallback{}, false
	}

	// Counting takes a look at every node, which is too much for every step of a large pool.
	const recountInterval = time.Second
	const smallPoolNodes = 256
	if c.step.Now.Sub(c.expensiveCheckedAt) >= recountInterval || len(c.pool.Nodes()) <= smallPoolNodes {
		c.expensiveCheckedAt = c.step.Now
		c.countExpensiveNodes()
	}

	var total model.Fallback
	for _, l := range c.expensive {
		if total.Nodes == 0 {
			total = l.Fallback
		} else {
			total.Nodes += l.Nodes
		}
	}
	return total, total.Nodes > 0
}

func (c *Calls) countExpensiveNodes() {
	type counts struct{ all, withInstance int }
	byLaunch := map[int64]counts{}
	for _, n := range c.pool.Nodes() {
		count := byLaunch[n.Launch]
		count.all++
		if n.Instance != "" {
			count.withInstance++
		}
		byLaunch[n.Launch] = count
	}
	c.expensive = slices.DeleteFunc(c.expensive, func(l expensiveLaunch) bool { return byLaunch[l.id].all == 0 })
	for i := range c.expensive {
		c.expensive[i].Nodes = byLaunch[c.expensive[i].id].withInstance
	}
}

// RateLimit says which of berth's own limits launches last waited for.
func (c *Calls) RateLimit() model.RateLimit { return c.rateLimit }

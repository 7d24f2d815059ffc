package capacity

// This file says which fault stands between some work and a node.

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/internal/fit"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// HasFaults reports whether [Backoffs.Diagnose] could return anything.
func (bs *Backoffs) HasFaults() bool { return len(bs.built.faults) > 0 }

// Diagnose says how the faults in the last [Backoffs.Offers] bear on work with the
// given needs. It returns nil if they do not. The caller must not change the result.
func (bs *Backoffs) Diagnose(needs *container.Needs) *model.Diagnosis {
	built := &bs.built
	if len(built.faults) == 0 {
		return nil
	}
	key := *needs
	key.Resources = built.roundUp(needs.Resources)
	d, known := built.diagnoses[key]
	if !known {
		d = bs.diagnose(bs.offersFor(&key))
		built.diagnoses[key] = d
	}
	return d
}

// roundUp returns the largest needs that fit exactly the same offers as the given
// ones. Thousands of sizes of work thus share a few diagnoses.
func (b *builtOffers) roundUp(need container.Resources) container.Resources {
	if b.cpuSizes == nil {
		for i := range b.offers {
			b.cpuSizes = withSize(b.cpuSizes, b.offers[i].Usable.CPUs)
			b.memorySizes = withSize(b.memorySizes, b.offers[i].Usable.Memory)
			b.diskSizes = withSize(b.diskSizes, b.offers[i].Usable.Disk)
		}
	}
	need.CPUs = nextSize(b.cpuSizes, need.CPUs)
	need.Memory = nextSize(b.memorySizes, need.Memory)
	need.Disk = nextSize(b.diskSizes, need.Disk)
	return need
}

func withSize[T ~int64](sorted []T, size T) []T {
	i, found := slices.BinarySearch(sorted, size)
	if found {
		return sorted
	}
	return slices.Insert(sorted, i, size)
}

func nextSize[T ~int64](sorted []T, need T) T {
	if i, _ := slices.BinarySearch(sorted, need); i < len(sorted) {
		return sorted[i]
	}
	return math.MaxInt64
}

// offersFor returns the offers that the scheduler could ever launch for some work.
func (bs *Backoffs) offersFor(needs *container.Needs) []*scheduler.Offer {
	var offers []*scheduler.Offer
	for i := range bs.built.offers {
		if o := &bs.built.offers[i]; fit.Check(needs, largestNode(o)) == fit.None {
			offers = append(offers, o)
		}
	}
	if slices.ContainsFunc(offers, func(o *scheduler.Offer) bool { return o.Size.GPUs == 0 }) {
		offers = slices.DeleteFunc(offers, func(o *scheduler.Offer) bool { return o.Size.GPUs > 0 })
	}
	return slices.DeleteFunc(offers, func(o *scheduler.Offer) bool {
		return bs.limits.MaxCPUs > 0 && o.Size.CPUs > bs.limits.MaxCPUs ||
			bs.limits.MaxCostPerHour > 0 && o.Price > bs.limits.MaxCostPerHour
	})
}

// A candidate is the faults of one code that affect some work's offers.
type candidate struct {
	model.Fault // the oldest of them, with the latest times of any
	offers      int
	unresolved  bool
}

func (bs *Backoffs) diagnose(offers []*scheduler.Offer) *model.Diagnosis {
	d := &model.Diagnosis{NoAlternative: true}
	keys := map[offeringKey]bool{}
	types := map[string]bool{}
	zones := map[string]bool{}
	for _, o := range offers {
		keys[keyOf(&o.Offering)] = true
		types[o.Type] = true
		zones[zoneOf(&o.Offering)] = true
		if d.Smallest.Type == "" || o.Size.CPUs < d.Smallest.Size.CPUs {
			d.Smallest = o.Offering
		}
		if bs.built.faults[o.Bar] == nil {
			d.NoAlternative = false
		}
	}
	d.Types = len(types)
	d.Zones = len(zones)

	var lastSuccess [model.PullStage + 1]time.Time
	for stage := range lastSuccess {
		lastSuccess[stage] = bs.suspects.lastSuccess(model.Stage(stage), func(o *cloud.Offering) bool { return keys[keyOf(o)] })
	}
	candidates := bs.candidatesFor(offers, lastSuccess)
	if len(candidates) == 0 {
		return nil
	}

	slices.SortStableFunc(candidates, func(a, b *candidate) int { return compareAsCause(a, b, len(offers)) })
	d.Fault = candidates[0].Fault
	// A subnet that cannot reach one registry says nothing about a launch in another subnet.
	d.Unresolved = candidates[0].unresolved && (d.Stage != model.PullStage || d.NoAlternative)
	d.Since = step.Later(d.Since, lastSuccess[d.Stage])
	for _, other := range candidates[1:] {
		if other.Code != d.Code && !isPermanent(&other.Fault) && !slices.Contains(d.Others, other.Code) {
			d.Others = append(d.Others, other.Code)
		}
	}
	return d
}

func (bs *Backoffs) candidatesFor(offers []*scheduler.Offer, lastSuccess [model.PullStage + 1]time.Time) []*candidate {
	var candidates []*candidate
	for _, o := range offers {
		fault := bs.built.faults[o.Bar]
		if fault == nil {
			continue
		}
		// A refusal stands until a later launch works. A suspicion is already narrowed by any success since it began.
		unresolved := lastSuccess[fault.Stage].Before(fault.Latest)
		if fault.Err == nil {
			unresolved = lastSuccess[fault.Stage].Before(fault.Since)
		}

		i := slices.IndexFunc(candidates, func(c *candidate) bool {
			return c.Code == fault.Code && c.unresolved == unresolved && isPermanent(&c.Fault) == isPermanent(fault)
		})
		if i < 0 {
			i = len(candidates)
			candidates = append(candidates, &candidate{Fault: *fault, unresolved: unresolved})
		}
		candidates[i].add(fault)
	}
	return candidates
}

func (c *candidate) add(fault *model.Fault) {
	c.offers++
	noticed := step.Later(c.Noticed, fault.Noticed)
	if fault.Since.Before(c.Since) {
		c.Fault = *fault
	}
	c.Noticed = noticed
}

// isPermanent reports whether a fault only means that a zone does not have a type, which is normal.
func isPermanent(f *model.Fault) bool { return f.Err != nil && f.Err.Lasting }

// compareAsCause puts first the candidate that best explains why work with so many offers has no node.
//
// Among those that affect a good part of the offers, the one that an operator can
// do most about wins. Counting offers alone would let the cause change from one
// retry to the next, when two faults are about as wide.
func compareAsCause(a, b *candidate, offers int) int {
	const wideFraction = 3
	rank := func(c *candidate) int {
		byUse := []container.ReasonCode{container.BootFailing, container.CloudError, container.CloudQuota, container.CloudCapacity}
		if c.offers*wideFraction < offers {
			return len(byUse)
		}
		return slices.Index(byUse, c.Code)
	}
	return cmp.Or(
		falseFirst(isPermanent(&a.Fault), isPermanent(&b.Fault)),
		falseFirst(!a.unresolved, !b.unresolved),
		cmp.Compare(rank(a), rank(b)),
		cmp.Compare(b.offers, a.offers),
	)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

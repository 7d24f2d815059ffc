package forecast

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

const (
	// A container has overrun when it has taken longer than the longest sample
	// of its kind, by this fraction and by at least this time.
	overrunFraction = 0.25
	minOverrun      = 2 * time.Second

	// maxOverrunShare is the share of a kind's containers on nodes that may have
	// overrun before its history is no longer trusted. It allows for one that has hung.
	maxOverrunShare = 0.25

	// A runtime of over surpriseFactor times the overrun limit is a surprise. After
	// surprisesToStartOver in a row, the kind's earlier samples are dropped.
	surpriseFactor       = 2
	surprisesToStartOver = 3

	// maxCompletions is roughly how many of a kind's latest completions its samples are drawn from.
	maxCompletions = 500

	// minRuntime keeps an estimate from being zero, which means unknown.
	minRuntime = time.Millisecond
)

// AttemptBegan starts to watch a container that has been put on a node.
func (f *Forecaster) AttemptBegan(attempt model.AttemptOnNode) {
	f.dropInactiveKinds()
	k := f.kinds.findOrAdd(attempt.Kind)
	if !k.active {
		k.active = true
		f.activeKinds = append(f.activeKinds, k)
	}
	if k.onNodes.Len() == 0 {
		// A new run of this kind begins, and should soon outweigh the earlier ones.
		k.completions = len(k.Runtimes)
	}

	// Keep the list in order of placement. Attempts come out of order only when
	// they are loaded from the store.
	before := k.onNodes.Back()
	for before != nil && before.Value.(*model.AttemptOnNode).Placed.After(attempt.Placed) {
		before = before.Prev()
	}
	if before == nil {
		f.attempts[attempt.Container] = k.onNodes.PushFront(&attempt)
	} else {
		f.attempts[attempt.Container] = k.onNodes.InsertAfter(&attempt, before)
	}
}

// AttemptEnded is told the state in which a container left its node, and when.
//
// Only one that completed says how long its kind runs. Failures often take no
// time at all, and would make the estimate too short.
func (f *Forecaster) AttemptEnded(id container.ID, state container.State, ended time.Time) {
	element := f.attempts[id]
	delete(f.attempts, id)
	attempt := element.Value.(*model.AttemptOnNode)
	k := f.kinds.byID[attempt.Kind]
	k.onNodes.Remove(element)
	k.checkedAt = time.Time{}

	if state == container.Complete && attempt.Kind != 0 {
		f.awaitFollowers(attempt.Owner, k)
		f.learnRuntime(k, id, max(minRuntime, ended.Sub(attempt.Placed)))
	}
	if state == container.Cancelled {
		f.keepIdle[attempt.Node] = true
	} else {
		delete(f.keepIdle, attempt.Node)
	}

	f.kinds.dropIfUnused(k)
}

// dropInactiveKinds removes from activeKinds those that are no longer active. It does
// nothing until the list has doubled, so that its cost is spread over many attempts.
func (f *Forecaster) dropInactiveKinds() {
	if len(f.activeKinds) <= 2*f.activeAfterDrop {
		return
	}
	f.activeKinds = slices.DeleteFunc(f.activeKinds, func(k *kind) bool {
		k.active = f.isActive(k)
		return !k.active
	})
	f.activeAfterDrop = len(f.activeKinds)
}

func (f *Forecaster) learnRuntime(k *kind, id container.ID, runtime time.Duration) {
	wasEstablished := len(k.Runtimes) >= enoughSamples
	if len(k.Runtimes) > 0 && runtime > surpriseFactor*k.overrunLimit() {
		// One such runtime may be an accident. Several in a row mean that the work
		// has changed, and the old samples would keep the estimate far too short.
		k.surprises = append(k.surprises, runtime)
		if len(k.surprises) < surprisesToStartOver {
			return
		}
		k.setRuntimes(k.surprises)
		k.completions = len(k.surprises)
		wasEstablished = false
	} else {
		// The work has not changed, so any surprises were simply some of its long runs.
		for i, sample := range append(k.surprises, runtime) {
			k.addSample(uint64(id), uint64(i), sample)
		}
	}
	k.surprises = nil

	k.UsedAt = f.step.Now
	f.kinds.markUsed(k)
	// A write can be put off only while another completion is likely to make up for it.
	canWait := wasEstablished && k.onNodes.Len() > 0
	f.kinds.markChanged(k, canWait)
}

// addSample keeps a fair sample of the kind's recent runtimes, by reservoir
// sampling. Simply keeping the latest would not do: of a thousand containers that
// start together, the last to complete are the slowest.
func (k *kind) addSample(seed1, seed2 uint64, runtime time.Duration) {
	k.completions = min(k.completions+1, maxCompletions)
	if len(k.Runtimes) < maxSamples {
		k.setRuntimes(withSample(k.Runtimes, runtime))
		return
	}
	// Seeding with the container's id keeps the core repeatable.
	if i := rand.New(rand.NewPCG(seed1, seed2)).IntN(k.completions); i < maxSamples {
		samples := slices.Clone(k.Runtimes)
		samples[i] = runtime
		k.setRuntimes(samples)
	}
}

// overrunLimit is the time after which a container has overrun. The kind must have a history.
func (k *kind) overrunLimit() time.Duration {
	longest := k.sorted[len(k.sorted)-1]
	return longest + max(minOverrun, time.Duration(overrunFraction*float64(longest)))
}

// Runtime returns how long a container of a kind is expected to be on its node,
// or zero if that is not known.
//
// The estimate is the mean of the samples, or the longest surprise if there is one.
// If too many of the kind's containers have overrun, it is at least twice the time
// that the oldest has taken so far. That keeps rising until one completes, so even
// an estimate that was a hundred times too short is soon corrected.
func (f *Forecaster) Runtime(id model.KindID) time.Duration {
	k := f.kinds.byID[id]
	if k == nil || len(k.Runtimes) == 0 {
		return 0
	}
	estimate := k.mean
	if len(k.surprises) > 0 {
		estimate = slices.Max(k.surprises)
	}
	if f.isOverrun(k) {
		estimate = max(estimate, 2*f.step.Now.Sub(k.oldest().Placed))
	}
	return estimate
}

// oldest returns the kind's container that was placed first. It must have one on a node.
func (k *kind) oldest() *model.AttemptOnNode { return k.onNodes.Front().Value.(*model.AttemptOnNode) }

// trustsHistory reports whether a kind has samples, and its containers still run as they did.
func (f *Forecaster) trustsHistory(k *kind) bool {
	return len(k.Runtimes) > 0 && len(k.surprises) == 0 && !f.isOverrun(k)
}

// isOverrun reports whether so many of a kind's containers have overrun that its history cannot be trusted.
func (f *Forecaster) isOverrun(k *kind) bool {
	now := f.step.Now
	if k.checkedAt.Equal(now) {
		return k.overrun
	}

	limit := k.overrunLimit()
	if now.Sub(k.UsedAt) <= limit {
		return false // Others are still completing, so any that have overrun are exceptions.
	}

	count := 0
	for attempt := range k.attempts() {
		if now.Sub(attempt.Placed) <= limit {
			break
		}
		count++
	}
	k.checkedAt = now
	k.overrun = float64(count) > maxOverrunShare*float64(k.onNodes.Len())
	return k.overrun
}

// attempts yields the kind's containers that are on nodes, the earliest placed first.
func (k *kind) attempts() iter.Seq[*model.AttemptOnNode] {
	return func(yield func(*model.AttemptOnNode) bool) {
		for e := k.onNodes.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(*model.AttemptOnNode)) {
				return
			}
		}
	}
}

// expectedRuntime estimates the whole runtime of a container that has already
// run for some time. It is the median of the samples that are longer than that.
// With the mean of all samples, every container that had run longer than the mean
// would seem about to end. If no sample is longer, the result is the overrun limit,
// or zero once the container has overrun.
func (k *kind) expectedRuntime(elapsed time.Duration) time.Duration {
	shorter, _ := slices.BinarySearch(k.sorted, elapsed)
	if longer := k.sorted[shorter:]; len(longer) > 0 {
		return longer[len(longer)/2]
	}
	if limit := k.overrunLimit(); elapsed <= limit {
		return limit
	}
	return 0
}

// Endings returns the containers that are expected to leave their nodes by the given time.
func (f *Forecaster) Endings(by time.Time) []scheduler.Ending {
	var endings []scheduler.Ending
	for _, k := range f.activeKinds {
		if !f.trustsHistory(k) {
			continue
		}
		for attempt := range k.attempts() {
			if attempt.Placed.Add(k.expectedRuntime(0)).After(by) {
				break // The rest were placed later still.
			}
			runtime := k.expectedRuntime(f.step.Now.Sub(attempt.Placed))
			if end := attempt.Placed.Add(runtime); runtime > 0 && !end.After(by) {
				ending := scheduler.Ending{At: end, Node: attempt.Node, Resources: attempt.Resources, SharedInputs: attempt.SharedInputs}
				endings = append(endings, ending)
			}
		}
	}
	return endings
}

// MayEndBy reports whether a container that is on a node may end by the given time.
// It is always true if the history of its kind is missing or not trusted.
func (f *Forecaster) MayEndBy(id container.ID, by time.Time) bool {
	attempt := f.attempts[id].Value.(*model.AttemptOnNode)
	return f.mayEndBy(f.kinds.byID[attempt.Kind], attempt, by)
}

func (f *Forecaster) mayEndBy(k *kind, attempt *model.AttemptOnNode, by time.Time) bool {
	return !f.trustsHistory(k) || !attempt.Placed.Add(k.expectedRuntime(f.step.Now.Sub(attempt.Placed))).After(by)
}

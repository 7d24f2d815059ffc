// Package forecast learns from the past what the scheduler needs to know about the near future:
//
//   - how long each kind of work runs, and so when busy slots will be free (runtimes.go);
//   - how much work usually follows the end of each kind (followers.go);
//   - how much work has been arriving bit by bit (arrivals.go);
//   - how much memory each kind has needed (memory.go);
//   - how long a node takes to boot.
//
// It only estimates. What to do about an estimate is up to the scheduler. Its
// memory is bounded, and all but the arrivals are stored, to survive a restart.
package forecast

import (
	"container/list"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// maxSamples is how many runtimes and peaks of memory of each kind, and how many boot times, are kept.
	maxSamples = 32

	// assumedBootTime is used until a node has booted. It is typical of a cloud.
	assumedBootTime = time.Minute
)

// A Forecaster watches containers and nodes, and makes estimates from what it has seen.
type Forecaster struct {
	step *step.State

	kinds     kindTable
	arrivals  []*stream
	followers map[string]*followUp // by owner

	// attempts finds each container that is on a node in its kind's list.
	attempts map[container.ID]*list.Element
	// activeKinds holds the kinds that [Forecaster.isActive] accepts, and some that it no longer does.
	activeKinds []*kind
	// activeAfterDrop is the length of activeKinds when inactive kinds were last dropped from it.
	activeAfterDrop int

	bootTimes []time.Duration
	bootTime  time.Duration

	// keepIdle holds the nodes that are likely to get work; see [Forecaster.KeepIdle].
	keepIdle map[container.NodeID]bool
}

// Load returns a forecaster that continues from what is stored.
func Load(s *step.State, stored *model.Stored) *Forecaster {
	f := &Forecaster{
		step:      s,
		kinds:     loadKinds(s, stored.Learned.Kinds),
		followers: map[string]*followUp{},
		attempts:  map[container.ID]*list.Element{},
		keepIdle:  map[container.NodeID]bool{},
	}
	f.setBootTimes(stored.Learned.BootTimes)
	for i := range stored.Pool.Nodes {
		f.keepIdle[stored.Pool.Nodes[i].ID] = true
	}
	return f
}

// Learned returns everything that is kept across a restart, including changes that are not stored yet.
func (f *Forecaster) Learned() model.Learned {
	return model.Learned{Kinds: f.kinds.histories(), BootTimes: f.bootTimes}
}

// EndStep stores what has been learned in this step.
func (f *Forecaster) EndStep() { f.kinds.storeChanged() }

// NodeBooted learns from the time that a node took from its launch until it was ready.
func (f *Forecaster) NodeBooted(bootTime time.Duration) {
	f.setBootTimes(withSample(f.bootTimes, bootTime))
	f.step.Out.Changes.BootTimes = f.bootTimes
}

// BootTime returns the median of the latest boot times.
func (f *Forecaster) BootTime() time.Duration { return f.bootTime }

// LongestBoot returns the longest of the latest boot times, or false if no node has booted.
func (f *Forecaster) LongestBoot() (time.Duration, bool) {
	if len(f.bootTimes) == 0 {
		return 0, false
	}
	return slices.Max(f.bootTimes), true
}

func (f *Forecaster) setBootTimes(samples []time.Duration) {
	f.bootTimes = samples
	f.bootTime = assumedBootTime
	if len(samples) > 0 {
		f.bootTime = slices.Sorted(slices.Values(samples))[len(samples)/2]
	}
}

// withSample adds a sample, and drops the oldest if there are too many. It
// returns a new slice, because the old one may be on its way to the store.
func withSample[T ~int64](samples []T, sample T) []T {
	kept := samples[max(0, len(samples)-maxSamples+1):]
	return append(slices.Clip(kept), sample)
}

// KeepIdle reports whether an idle node is likely to get work. That is so if its
// last container was cancelled, because people often correct a mistake and
// submit again. It is also assumed of a node that was in the pool when the
// dispatcher started and has finished nothing since, because nothing is known of
// why that node is idle.
func (f *Forecaster) KeepIdle(node container.NodeID) bool { return f.keepIdle[node] }

// NodeGone forgets a node.
func (f *Forecaster) NodeGone(node container.NodeID) { delete(f.keepIdle, node) }

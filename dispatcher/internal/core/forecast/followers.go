package forecast

// A workflow engine submits a task when its parents have ended, so berth never
// sees the dependency. But it can see that the end of a "split" is followed by a
// hundred new containers, and keep idle nodes while the next "split" finishes.
// The work that is queued just after a completion is called its followers.

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// followUpTime is how long after a container's end new work counts as
	// following it. Engines poll, so they take a while to notice.
	followUpTime = 30 * time.Second

	// A kind's followers are halved when it completes after a break of
	// followerMemory, so that one very large run is forgotten after a few more.
	followerMemory = time.Hour

	// maxFollowUps bounds the owners whose last completion is remembered.
	maxFollowUps = 10_000
)

// A followUp is the work that an owner has queued since one of its containers last completed.
type followUp struct {
	kind  model.KindID
	ended time.Time
	cpus  container.CPUs
}

// awaitFollowers records that one of an owner's containers has completed, so that
// the work which the owner queues next is credited to its kind. It must be called
// before the runtime is learned, because it reads the kind's earlier history.
func (f *Forecaster) awaitFollowers(owner string, k *kind) {
	if f.step.Now.Sub(k.UsedAt) > followerMemory {
		k.Followers /= 2
	}
	if len(k.Runtimes) == 0 {
		k.firstCompleted = f.step.Now
	}

	latest := f.followers[owner]
	if latest == nil {
		if len(f.followers) >= maxFollowUps {
			clear(f.followers)
		}
		latest = &followUp{}
		f.followers[owner] = latest
	}
	*latest = followUp{kind: k.Kind, ended: f.step.Now}
}

// countFollowers credits newly queued work to the kind that its owner last
// completed, if that was recent. The kind keeps the largest total that it has seen.
func (f *Forecaster) countFollowers(owner string, cpus container.CPUs) {
	latest := f.followers[owner]
	if latest == nil || !f.isRecent(latest.ended) {
		return
	}
	latest.cpus += cpus
	if k := f.kinds.byID[latest.kind]; k != nil && latest.cpus > k.Followers {
		k.Followers = latest.cpus
		f.kinds.markChanged(k, false)
	}
}

// Followers returns the CPUs of the work that usually follows the containers that
// have just ended, or may end by the given time. It returns false if any active
// kind is new, however long it may still run, because anything could follow it.
// It may stop counting once it has reached enough.
func (f *Forecaster) Followers(by time.Time, enough container.CPUs) (cpus container.CPUs, known bool) {
	for _, k := range f.activeKinds {
		if !f.isActive(k) {
			continue
		}
		if len(k.Runtimes) == 0 || f.isRecent(k.firstCompleted) {
			return 0, false
		}
		if f.isRecent(k.UsedAt) {
			cpus += k.Followers
		}
		for attempt := range k.attempts() {
			if k.Followers == 0 || cpus >= enough {
				break
			}
			if attempt.Placed.Add(k.expectedRuntime(0)).After(by) {
				break // The rest were placed later still.
			}
			if f.mayEndBy(k, attempt, by) {
				cpus += k.Followers
			}
		}
	}
	return cpus, true
}

// isRecent reports whether work could still arrive that follows a completion at the given time.
func (f *Forecaster) isRecent(completed time.Time) bool {
	return f.step.Now.Sub(completed) < followUpTime
}

// isActive reports whether a kind has containers on nodes, or one that has only just completed.
func (f *Forecaster) isActive(k *kind) bool { return k.onNodes.Len() > 0 || f.isRecent(k.UsedAt) }

package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const (
	shortestBar = 2 * time.Second
	longestBar  = time.Minute
	// lastingBar is for a refusal that will not pass soon.
	lastingBar = 15 * time.Minute
	// barMemory is how long a lapsed bar is kept that nothing has needed to probe.
	barMemory = 10 * time.Minute
)

// bars is what recent failures hold against the offerings.
type bars struct {
	all    []*bar
	worked time.Time           // when a node last became ready
	booted map[stock]time.Time // when the newest node that became ready was launched
	// suspects were refused as if everything were, and then something else was delivered.
	suspects map[stock]bool
	random   *rand.Rand
}

// A stock is an offering apart from what changes: its price, and its volume.
type stock struct {
	name, subnet string
	spot         bool
}

func stockOf(o cloud.Offering) stock { return stock{o.Type, o.Subnet, o.Spot} }

// A stage is how far a node gets. A bar is lifted once one passes the stage that failed.
type stage int

const (
	delivery stage = iota // the cloud gives an instance
	boot                  // its agent joins
	use                   // it starts a container
)

// A bar keeps launches in its scope back until a time, and then lets one
// small launch at a time find out whether the fault has passed.
type bar struct {
	scope    cloud.Scope
	offering cloud.Offering // the one that failed
	stage    stage
	volume   container.Bytes // if set, it holds back only volumes of this size and up
	tried    []stock         // of a bar on everything: what has been refused, the latest last

	reason    container.Reason
	allow     int            // instances in the next probe
	within    container.CPUs // see [scheduler.Bar]
	strikes   int
	failed    time.Time
	until     time.Time
	probe     int64 // the launch that is finding out; 0 if none is
	probeEnds time.Time
}

func (b *bar) covers(o cloud.Offering) bool {
	return b.scope.Covers(&b.offering, &o) && o.Volume.Size >= b.volume
}

// barFor returns the bar that a refusal calls for.
func (bs *bars) barFor(err *cloud.Error, o cloud.Offering, failed stage) *bar {
	fresh := &bar{scope: err.Scope, offering: o, stage: failed}
	everything := func(b *bar) bool { return b.scope == cloud.ScopeAll && b.volume == 0 }
	switch {
	case o.Volume.Size > o.Volume.Least && (err.Class == cloud.Quota && err.Scope == cloud.ScopeAll || err.Class == cloud.Misconfigured && err.Scope == cloud.ScopeOffering):
		fresh.volume = o.Volume.Size // one container's disk may be all that is wrong
	case err.Scope == cloud.ScopeAll && err.Class == cloud.Misconfigured && bs.suspects[stockOf(o)] && !slices.ContainsFunc(bs.all, everything):
		fresh.scope = cloud.ScopeOffering
	}
	b := bs.find(fresh)
	if everything(b) && err.Class == cloud.Misconfigured {
		b.tried = append(slices.DeleteFunc(b.tried, func(s stock) bool { return s == stockOf(o) }), stockOf(o))
	}
	return b
}

// find returns the bar that is like fresh, and adds fresh if there is none.
func (bs *bars) find(fresh *bar) *bar {
	for _, b := range bs.all {
		if b.scope == fresh.scope && b.stage == fresh.stage && b.volume == fresh.volume && b.covers(fresh.offering) && fresh.covers(b.offering) {
			return b
		}
	}
	bs.all = append(bs.all, fresh)
	return fresh
}

// strike lengthens a bar. Failures of what was launched before the last strike
// are the same fault again, and add nothing.
func (bs *bars) strike(now time.Time, b *bar, launched time.Time, least time.Duration, reason container.Reason) {
	if b.strikes > 0 && launched.Before(b.failed) {
		return
	}
	length := max(min(shortestBar<<min(b.strikes, 8), longestBar), least)
	length -= time.Duration(bs.random.Int64N(int64(length / 4)))
	b.strikes++
	b.reason, b.allow, b.probe, b.failed, b.until = reason, 1, 0, now, now.Add(length)
	b.reason.Message = explain.WithNextTry(b.reason.Message, b.until)
}

// refused bars the scope of a launch that failed, and returns the failure in words.
// held is the CPUs that the pool has under the launch's quota.
func (bs *bars) refused(now time.Time, l *worker.Launch, err *cloud.Error, held container.CPUs) container.Reason {
	bs.release(l.ID())
	o := l.Request.Offering
	reason := refusal(o, err)
	if err.Class == cloud.Quota && err.Scope == cloud.ScopeFamily {
		b := bs.barFor(err, o, delivery)
		if b.within = max(b.within, held); held == 0 { // it is not the pool that is in the way
			b.within = 0
		}
	}
	switch {
	case err.Class == cloud.Throttled: // the limiter's business
	case err.Class == cloud.Quota && l.Request.Count > 1:
		b := bs.barFor(err, o, delivery)
		b.reason, b.allow, b.until = reason, l.Request.Count/2, later(now, b.until)
	case err.Lasting:
		bs.strike(now, bs.barFor(err, o, delivery), l.Created, lastingBar, reason)
	default:
		bs.strike(now, bs.barFor(err, o, delivery), l.Created, shortestBar, reason)
	}
	return reason
}

func refusal(o cloud.Offering, err *cloud.Error) container.Reason {
	switch {
	case err.Class == cloud.Throttled:
		return container.Reason{Code: container.CloudThrottled, Message: fmt.Sprintf("the cloud said to slow down (%v)", err)}
	case err.Class == cloud.Quota:
		return container.Reason{Code: container.CloudQuota, Message: fmt.Sprintf("the account's quota has no room for %s (%v)", o, err)}
	case err.Class == cloud.NoCapacity && err.Scope == cloud.ScopeSubnet:
		return container.Reason{Code: container.CloudCapacity, Message: fmt.Sprintf("there is no room for %s (%v)", o, err)}
	case err.Class == cloud.NoCapacity:
		return container.Reason{Code: container.CloudCapacity, Message: fmt.Sprintf("%s is sold out (%v)", o, err)}
	default:
		return container.Reason{Code: container.CloudError, Message: fmt.Sprintf("a launch of type %s failed (%v)", o, err)}
	}
}

// nodeFailed bars the offering of a node that did not pass a stage. One that
// fails to boot among others that did is a straggler, and says nothing of the rest.
func (bs *bars) nodeFailed(now time.Time, n *worker.Node, failed stage) {
	what := "join and cannot run containers"
	if failed == boot {
		what = "launch and never become ready"
		if !bs.booted[stockOf(n.Offering)].Before(n.Created) {
			return
		}
	}
	bs.strike(now, bs.find(&bar{scope: cloud.ScopeOffering, offering: n.Offering, stage: failed}), n.Created, shortestBar, container.Reason{Code: container.BootFailing,
		Message: fmt.Sprintf("nodes of type %s %s (%s: %s)", n.Offering, what, n.ID, n.Cause.Message)})
}

// refusedLate bars the scope of a refusal that came only after the cloud had named the instance.
func (bs *bars) refusedLate(now time.Time, n *worker.Node, err *cloud.Error) {
	bs.strike(now, bs.barFor(err, n.Offering, boot), n.Created, shortestBar, refusal(n.Offering, err))
}

// launched makes l the probe of the bars that cover it, for a limited time.
func (bs *bars) launched(l *worker.Launch, patience time.Duration) {
	for _, b := range bs.all {
		if b.covers(l.Request.Offering) {
			b.probe, b.probeEnds = l.ID(), l.Created.Add(patience)
		}
	}
}

func (bs *bars) delivered(l *worker.Launch) {
	bs.all = slices.DeleteFunc(bs.all, func(b *bar) bool {
		lifted := b.stage == delivery && b.probe == l.ID()
		if lifted {
			for _, s := range b.tried {
				bs.suspects[s] = true
			}
		}
		return lifted
	})
	delete(bs.suspects, stockOf(l.Request.Offering))
}

// nodePassed lifts the bars on the stage that n has passed.
func (bs *bars) nodePassed(now time.Time, n *worker.Node, passed stage) {
	if passed == boot {
		key := stockOf(n.Offering)
		bs.worked, bs.booted[key] = now, later(n.Created, bs.booted[key])
	}
	bs.all = slices.DeleteFunc(bs.all, func(b *bar) bool { return b.stage == passed && b.covers(n.Offering) })
}

// gone ends the probe that n was, and lets a quota that it held be tried again at once.
func (bs *bars) gone(now time.Time, n *worker.Node) {
	bs.release(n.Launch)
	for _, b := range bs.all {
		if b.stage == delivery && b.reason.Code == container.CloudQuota && (b.scope == cloud.ScopeAll || b.offering.SharesQuota(n.Offering)) {
			b.until = now
		}
	}
}

func (bs *bars) release(launch int64) {
	for _, b := range bs.all {
		if b.probe == launch {
			b.probe = 0
		}
	}
}

// releaseAll forgets the probes, whose launches may never have been stored.
func (bs *bars) releaseAll() {
	for _, b := range bs.all {
		b.probe = 0
	}
}

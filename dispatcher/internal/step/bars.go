package step

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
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
	random *rand.Rand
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

	reason    container.Reason
	allow     int // instances in the next probe
	strikes   int
	failed    time.Time
	until     time.Time
	probe     int64 // the launch that is finding out; 0 if none is
	probeEnds time.Time
}

func (b *bar) covers(o cloud.Offering) bool { return b.scope.Covers(&b.offering, &o) }

// find returns the bar on the scope of an offering, and makes it if need be.
func (bs *bars) find(scope cloud.Scope, o cloud.Offering, failed stage) *bar {
	fresh := &bar{scope: scope, offering: o, stage: failed}
	for _, b := range bs.all {
		if b.scope == scope && b.stage == failed && b.covers(o) && fresh.covers(b.offering) {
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
	b.reason.Message += "; next try at " + b.until.UTC().Format(time.RFC3339)
}

// refused bars the scope of a launch that failed, and returns the failure in words.
func (bs *bars) refused(now time.Time, l *worker.Launch, err *cloud.Error) container.Reason {
	bs.release(l.ID())
	o := l.Request.Offering
	reason := refusal(o, err)
	switch {
	case err.Class == cloud.Throttled: // the limiter's business
	case err.Class == cloud.Quota && l.Request.Count > 1:
		b := bs.find(err.Scope, o, delivery)
		b.reason, b.allow, b.until = reason, l.Request.Count/2, later(now, b.until)
	case err.Lasting:
		bs.strike(now, bs.find(err.Scope, o, delivery), l.Created, lastingBar, reason)
	default:
		bs.strike(now, bs.find(err.Scope, o, delivery), l.Created, shortestBar, reason)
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
	bs.strike(now, bs.find(cloud.ScopeOffering, n.Offering, failed), n.Created, shortestBar, container.Reason{Code: container.BootFailing,
		Message: fmt.Sprintf("nodes of type %s %s (%s: %s)", n.Offering, what, n.ID, n.Cause.Message)})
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
	bs.all = slices.DeleteFunc(bs.all, func(b *bar) bool { return b.stage == delivery && b.probe == l.ID() })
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
		if b.reason.Code == container.CloudQuota && (b.scope == cloud.ScopeAll || b.offering.SharesQuota(n.Offering)) {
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

// applyBars puts each offer under the tightest bar that covers it.
func (c *Core) applyBars(offers []scheduler.Offer) {
	c.bars.all = slices.DeleteFunc(c.bars.all, func(b *bar) bool { return b.probe == 0 && c.now.Sub(b.until) > barMemory })
	for _, b := range c.bars.all {
		view := &scheduler.Bar{Reason: b.reason}
		if b.probe != 0 && c.passed(b.probeEnds) {
			b.probe = 0
		}
		if c.passed(b.until) && b.probe == 0 {
			view.Allow = b.allow
		}
		if b.failed.After(c.bars.worked) {
			view.Failed = b.failed
		}
		for i := range offers {
			if o := &offers[i]; b.covers(o.Offering) && (o.Bar == nil || view.Allow < o.Bar.Allow) {
				o.Bar = view
			}
		}
	}
}

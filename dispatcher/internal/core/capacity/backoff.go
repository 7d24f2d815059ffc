package capacity

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const (
	// A backoff doubles with each failure, between these bounds.
	minBackoff = 2 * time.Second
	maxBackoff = time.Minute
	// maxDoublings is enough to reach maxBackoff, and keeps the shift from overflowing.
	maxDoublings = 8
	// lastingBackoff is for an error that the driver knows will not clear within minutes.
	lastingBackoff = 15 * time.Minute
)

// Backoffs keeps launches away from what has failed recently.
//
// After a failure, berth stops using the offerings that the failure applies to,
// and the scheduler falls back on others. When the backoff has expired, one small
// launch at a time, called a probe, tests whether the problem has cleared. The
// backoff is removed once a node gets past the stage that failed.
type Backoffs struct {
	step   *step.State
	random *rand.Rand
	all    []*backoff
	spot   spotShortages
	built  builtOffers

	lastNodeReady time.Time
	// lastGoodLaunch is, for each offering, when its newest node that became ready was launched.
	lastGoodLaunch map[offeringKey]time.Time
	// misconfigured holds the offerings that were refused with an error that
	// seemed to apply to everything, after which another offering was launched.
	misconfigured map[offeringKey]bool
}

// An offeringKey identifies an offering, whatever its current price and volume.
type offeringKey struct {
	instanceType, subnet string
	spot                 bool
}

func keyOf(o cloud.Offering) offeringKey {
	return offeringKey{instanceType: o.Type, subnet: o.Subnet, spot: o.Spot}
}

// A stage is one of the things that a new node must get through.
type stage int

const (
	launchStage stage = iota // the cloud provides an instance
	bootStage                // its agent joins
	runStage                 // it starts a container
)

// A backoff is the record of one kind of failure, on one set of offerings.
type backoff struct {
	offering cloud.Offering // the offering that failed
	scope    cloud.Scope    // which others the failure applies to
	stage    stage
	// minVolume, if set, limits the backoff to volumes of at least this size.
	minVolume container.Bytes
	// tried lists the offerings that a backoff on everything has seen refused, the latest last.
	tried []offeringKey

	failure  container.Reason
	nextTry  time.Time        // the end of the backoff as announced; zero if there was no wait
	reason   container.Reason // what waiting work is told: failure, with nextTry
	failures int
	failedAt time.Time
	until    time.Time // when a probe may be made; before nextTry if a node has freed some quota
	// quotaCPUs is, for a quota, the most CPUs that the pool has had under it.
	quotaCPUs container.CPUs

	probeSize     int   // how many instances the next probe may ask for
	probe         int64 // the id of the launch that is probing now, or 0
	probeDeadline time.Time
}

func (b *backoff) covers(o cloud.Offering) bool {
	return b.scope.Covers(&b.offering, &o) && o.Volume.Size >= b.minVolume
}

func (b *backoff) coversEverything() bool { return b.scope == cloud.ScopeAll && b.minVolume == 0 }

func (b *backoff) sameAs(other *backoff) bool {
	return b.scope == other.scope && b.stage == other.stage && b.minVolume == other.minVolume &&
		b.covers(other.offering) && other.covers(b.offering)
}

func (b *backoff) setReason(failure container.Reason, nextTry time.Time) {
	b.failure = failure
	b.nextTry = nextTry
	b.reason = container.Reason{Code: failure.Code, Message: explain.WithNextTry(failure.Message, nextTry)}
}

// NewBackoffs returns an empty set of backoffs, which draws its jitter from random.
func NewBackoffs(s *step.State, random rand.Source) *Backoffs {
	return &Backoffs{
		step:           s,
		spot:           spotShortages{step: s},
		random:         rand.New(random),
		lastGoodLaunch: map[offeringKey]time.Time{},
		misconfigured:  map[offeringKey]bool{},
	}
}

// InheritFrom keeps the backoffs from before a reload of the settings, except
// those for errors that the new settings may have fixed.
func (bs *Backoffs) InheritFrom(previous *Backoffs) {
	bs.all = slices.DeleteFunc(previous.all, func(b *backoff) bool { return b.reason.Code == container.CloudError })
	bs.spot.streaks = previous.spot.streaks
}

// ForgetProbes is for after a failed commit, when a probe's launch may never have been stored or sent.
func (bs *Backoffs) ForgetProbes() {
	for _, b := range bs.all {
		b.probe = 0
	}
}

// startProbe makes a launch the probe of every backoff that covers it. No other
// launch is made under those until it succeeds, fails or times out.
func (bs *Backoffs) startProbe(l *worker.Launch, timeout time.Duration) {
	for _, b := range bs.all {
		if b.covers(l.Request.Offering) {
			b.probe = l.ID()
			b.probeDeadline = l.Created.Add(timeout)
		}
	}
}

func (bs *Backoffs) endProbe(launch int64) {
	for _, b := range bs.all {
		if b.probe == launch {
			b.probe = 0
		}
	}
}

// launchFailed backs off from what a launch's error applies to. quotaCPUs is
// what the pool has now under the quota that the launch would count against.
func (bs *Backoffs) launchFailed(l *worker.Launch, err *cloud.Error, quotaCPUs container.CPUs) {
	bs.endProbe(l.ID())
	if err.Class == cloud.Throttled {
		return // the rate limiter slows down instead
	}

	b := bs.forError(err, l.Request.Offering, launchStage)
	if err.Class == cloud.Quota && err.Scope == cloud.ScopeFamily {
		b.quotaCPUs = max(b.quotaCPUs, quotaCPUs)
		if quotaCPUs == 0 {
			b.quotaCPUs = 0 // something else has used up the quota, so freeing our nodes would not help
		}
	}

	failure := explain.LaunchRefused(l.Request.Offering, err)
	bs.spot.launchFailed(&l.Request.Offering, err, failure)
	switch {
	case err.Class == cloud.Quota && l.Request.Count > 1:
		// The quota may have room for some of them, so try half as many at once.
		b.setReason(failure, time.Time{})
		b.probeSize = l.Request.Count / 2
		b.until = step.Later(bs.step.Now, b.until)
	case err.Lasting:
		bs.extend(b, l.Created, lastingBackoff, failure)
	default:
		bs.extend(b, l.Created, minBackoff, failure)
	}
}

// BootFailed backs off from the offering of a node that never became ready. err
// is set if the cloud withdrew the instance after it had accepted the launch.
func (bs *Backoffs) BootFailed(n *worker.Node, err *cloud.Error) {
	if err != nil {
		bs.extend(bs.forError(err, n.Offering, bootStage), n.Created, minBackoff, explain.LaunchRefused(n.Offering, err))
		return
	}
	// If a node that was launched no earlier did boot, this one is a single bad machine.
	if bs.lastGoodLaunch[keyOf(n.Offering)].Before(n.Created) {
		bs.extend(bs.forNode(n, bootStage), n.Created, minBackoff, explain.NodesNeverReady(n))
	}
}

// ContainerCouldNotStart backs off from the offering of a node that joined, but cannot run containers.
func (bs *Backoffs) ContainerCouldNotStart(n *worker.Node) {
	bs.extend(bs.forNode(n, runStage), n.Created, minBackoff, explain.NodesCannotRun(n))
}

// LaunchDelivered removes the backoffs that a successful launch was probing.
func (bs *Backoffs) LaunchDelivered(l *worker.Launch) {
	cleared := func(b *backoff) bool { return b.stage == launchStage && b.probe == l.ID() }
	for _, b := range bs.all {
		if !cleared(b) {
			continue
		}
		for _, key := range b.tried {
			bs.misconfigured[key] = true
		}
	}
	bs.all = slices.DeleteFunc(bs.all, cleared)
	delete(bs.misconfigured, keyOf(l.Request.Offering))
	bs.spot.launchDelivered(&l.Request.Offering)
}

// NodeReady removes the backoffs for failed boots that cover the node.
func (bs *Backoffs) NodeReady(n *worker.Node) {
	key := keyOf(n.Offering)
	bs.lastNodeReady = bs.step.Now
	bs.lastGoodLaunch[key] = step.Later(n.Created, bs.lastGoodLaunch[key])
	bs.remove(bootStage, n.Offering)
}

// ContainerStarted removes the backoffs for broken nodes that cover this one.
func (bs *Backoffs) ContainerStarted(n *worker.Node) { bs.remove(runStage, n.Offering) }

// NodeGone ends the probe that the node was part of. It has also freed some
// quota, so launches that were refused for that may be tried again at once.
func (bs *Backoffs) NodeGone(n *worker.Node) {
	bs.endProbe(n.Launch)
	for _, b := range bs.all {
		forQuota := b.stage == launchStage && b.reason.Code == container.CloudQuota
		if forQuota && (b.scope == cloud.ScopeAll || b.offering.SharesQuota(n.Offering)) {
			b.until = bs.step.Now
		}
	}
}

func (bs *Backoffs) remove(passed stage, o cloud.Offering) {
	bs.all = slices.DeleteFunc(bs.all, func(b *backoff) bool { return b.stage == passed && b.covers(o) })
}

func (bs *Backoffs) forNode(n *worker.Node, failed stage) *backoff {
	return bs.findOrAdd(&backoff{offering: n.Offering, scope: cloud.ScopeOffering, stage: failed})
}

// forError returns the backoff for a cloud's error. It has the scope that the
// driver gave, unless there is reason to think that the fault is narrower.
func (bs *Backoffs) forError(err *cloud.Error, o cloud.Offering, failed stage) *backoff {
	accountQuota := err.Class == cloud.Quota && err.Scope == cloud.ScopeAll
	badOffering := err.Class == cloud.Misconfigured && err.Scope == cloud.ScopeOffering
	badAccount := err.Class == cloud.Misconfigured && err.Scope == cloud.ScopeAll

	wanted := &backoff{offering: o, scope: err.Scope, stage: failed}
	switch {
	case o.Volume.Size > o.Volume.Least && (accountQuota || badOffering):
		// One container's huge disk may be all that is wrong, and must not hold up other work.
		wanted.minVolume = o.Volume.Size
	case badAccount && bs.misconfigured[keyOf(o)] && !slices.ContainsFunc(bs.all, (*backoff).coversEverything):
		// This happened before, and other offerings turned out to work.
		wanted.scope = cloud.ScopeOffering
	}

	b := bs.findOrAdd(wanted)
	if b.coversEverything() && err.Class == cloud.Misconfigured {
		b.tried = slices.DeleteFunc(b.tried, func(key offeringKey) bool { return key == keyOf(o) })
		b.tried = append(b.tried, keyOf(o))
	}
	return b
}

func (bs *Backoffs) findOrAdd(wanted *backoff) *backoff {
	if i := slices.IndexFunc(bs.all, wanted.sameAs); i >= 0 {
		return bs.all[i]
	}
	bs.all = append(bs.all, wanted)
	return wanted
}

// extend counts one more failure, of something that was launched at the given time.
func (bs *Backoffs) extend(b *backoff, launched time.Time, minLength time.Duration, failure container.Reason) {
	// When a hundred nodes of one launch all fail to boot, that is one failure.
	// Only what was launched after the last failure is new evidence.
	if b.failures > 0 && launched.Before(b.failedAt) {
		return
	}

	length := min(minBackoff<<min(b.failures, maxDoublings), maxBackoff)
	length = max(length, minLength)
	length -= time.Duration(bs.random.Int64N(int64(length / 4))) // jitter, so that probes do not come in waves

	b.failures++
	b.failedAt = bs.step.Now
	b.until = bs.step.Now.Add(length)
	b.probe = 0
	b.probeSize = 1
	b.setReason(failure, b.until)
}

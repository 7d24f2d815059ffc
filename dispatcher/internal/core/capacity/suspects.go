package capacity

// This file acts on the conclusions of evidence.go. While anything could be at
// fault, it allows only one cheap probe at a time. Once the fault is narrowed
// down, it keeps launches away from the suspect, and tests it now and then.

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

const (
	// A suspect is forgotten if it has had no failure for this long. A general one
	// limits every launch, so it is forgotten sooner than one that berth can avoid.
	generalFailureMemory = 15 * time.Minute
	narrowFailureMemory  = time.Hour

	// minNodesToWarn keeps one bad machine from raising a warning.
	minNodesToWarn = 2
)

// A suspect is a conclusion, and the state of the probes that test it.
type suspect struct {
	conclusion
	stage model.Stage

	created     time.Time
	timesFailed int       // how many times in a row it has failed; nodes that fail together count once
	until       time.Time // no probe is launched before this
	// retestAt is when to test it although no work depends on it.
	retestAt time.Time

	probes []probe
	// tried lists the offerings that have failed, oldest first. It does not change while
	// a probe is under way, so that the probe's preference can be compared with others.
	tried []cloud.Offering
}

// A probe is a launch that tests a suspect.
type probe struct {
	launch     int64
	deadline   time.Time
	preference int // see [suspect.preferenceOf]
	// isRetest is true if no work is waiting for it.
	isRetest bool
}

func (s *suspect) latestFailure() *nodeFailure { return s.failures[len(s.failures)-1] }

func (s *suspect) fault() *model.Fault {
	// The example is the earliest failure, so that the message stays the same while the fault lasts.
	example := slices.MinFunc(s.failures, func(a, b *nodeFailure) int { return int(a.node - b.node) })
	fault := &model.Fault{
		Code:     container.BootFailing,
		Stage:    s.stage,
		In:       s.attribute,
		OrIn:     s.rivals,
		Example:  example.offering,
		Node:     example.node,
		Instance: example.instance,
		Problem:  example.problem,
		Evidence: example.evidence,
		Since:    example.since,
		Noticed:  s.latestFailure().noticed,
	}
	fault.InOneSubnet = true
	for _, f := range s.failures {
		if f.offering.Subnet != example.offering.Subnet {
			fault.InOneSubnet = false
		}
		fault.Latest = step.Later(fault.Latest, f.latest)
		if f.since.Before(fault.Since) {
			fault.Since = f.since
		}
		if fault.Evidence == "" {
			fault.Evidence = f.evidence
		}
	}
	return fault
}

// isOutageEndedBy reports whether a success on an offering shows that a general outage is over.
//
// It does if nodes had failed in several subnets, and the offering's subnet, image and
// market had each failed too. The success then comes from the passing of time, and not from
// a better choice. Without this check, the subnets that have not been retried would be blamed.
func (s *suspect) isOutageEndedBy(o *cloud.Offering) bool {
	hasFailed := func(attribute model.Attribute) bool {
		return slices.ContainsFunc(s.failures, func(f *nodeFailure) bool { return haveSame(attribute, o, &f.offering) })
	}
	elsewhereToo := slices.ContainsFunc(s.failures, func(f *nodeFailure) bool { return f.offering.Subnet != o.Subnet })
	return elsewhereToo && hasFailed(model.AttributeSubnet) && hasFailed(model.AttributeImage) && hasFailed(model.AttributeMarket)
}

// preferenceOf ranks an offering as a probe for a fault that could be in
// anything. Lower is better. The best has the least in common with what has failed,
// because its result tells the most.
//
// The subnet, the image and the market that failed last rank worst. So probes go
// through all of each, and find a good one even if it is the only one.
func (s *suspect) preferenceOf(o *cloud.Offering) int {
	// Only the last few types count, or probes would move on to ever more expensive ones.
	const recentTypes = 5

	// These lists are in the order of each value's last failure.
	var subnets, images []string
	var markets []bool // true is spot
	var sameType bool
	for i := range s.tried {
		failed := &s.tried[i]
		subnets = movedToEnd(subnets, failed.Subnet)
		images = movedToEnd(images, failed.Image.ID)
		markets = movedToEnd(markets, failed.Spot)
		sameType = sameType || haveSame(model.AttributeType, o, failed) && i >= len(s.tried)-recentTypes
	}

	// A value that has not failed has the index -1, and so adds nothing.
	preference := slices.Index(subnets, o.Subnet) + 1
	preference += slices.Index(images, o.Image.ID) + 1
	preference += slices.Index(markets, o.Spot) + 1
	if sameType {
		preference++
	}
	return preference
}

// movedToEnd returns the list with value as its last element, and nowhere else.
func movedToEnd[T comparable](list []T, value T) []T {
	return append(slices.DeleteFunc(list, func(other T) bool { return other == value }), value)
}

// suspects holds the evidence, and what is concluded from it.
type suspects struct {
	step *step.State
	evidence
	all []*suspect

	// version changes whenever the suspects or their probes do.
	version int
}

// nodeFailed takes account of a node that did not get through a stage.
func (ss *suspects) nodeFailed(stage model.Stage, n *worker.Node, problem string, retestAfter time.Duration) {
	ss.endProbe(n.Launch)
	sameOffering := func(o *cloud.Offering) bool { return keyOf(o) == keyOf(&n.Offering) }
	if !ss.lastSuccess(stage, sameOffering).Before(n.Created) {
		return // A node just like it, and no older, has worked. So this is one bad machine.
	}

	// If a known suspect explains the failure, date it from the start of that fault.
	// Otherwise the successes in between would not count, and everything would be suspected again.
	since := n.Created
	for _, s := range ss.all {
		if s.stage == stage && s.attribute != model.AttributeAll && s.covers(&n.Offering) {
			since = s.fault().Since
		}
	}
	ss.addFailure(ss.step.Now, stage, n, problem, since)
	ss.reconsider()

	// Lengthen the backoff of each suspect that covers the node. When a hundred nodes
	// fail together, that counts once. Only a node launched after the backoff counts again.
	for _, s := range ss.all {
		alreadyCounted := s.timesFailed > 0 && n.Created.Before(s.until)
		if s.stage != stage || !s.covers(&n.Offering) || alreadyCounted {
			continue
		}
		// A node that was launched before the suspect was named does not confirm it,
		// unless this very failure has just named it.
		predatesSuspect := n.Created.Before(s.created) && s.created.Before(ss.step.Now)
		if s.attribute != model.AttributeAll && predatesSuspect {
			continue
		}
		s.until = ss.step.Now.Add(min(minBackoff<<min(s.timesFailed, maxDoublings), maxBackoff))
		s.retestAt = ss.step.Now.Add(retestAfter)
		s.timesFailed++
	}
}

// nodePassed takes account of a node that got through a stage. It reports whether the evidence has changed.
func (ss *suspects) nodePassed(stage model.Stage, n *worker.Node) (changed bool) {
	if !ss.addSuccess(stage, &n.Offering, n.Created) {
		return false
	}
	if len(ss.failures) == 0 {
		return true
	}

	var fixed []*nodeFailure
	for _, s := range ss.all {
		if s.stage != stage {
			continue
		}
		s.probes = slices.DeleteFunc(s.probes, func(p probe) bool { return p.launch == n.Launch })

		if s.attribute == model.AttributeAll && s.isOutageEndedBy(&n.Offering) {
			for _, f := range s.failures {
				f.outageIsOver = true
			}
		}

		// If the only possible cause works again, the fault is over.
		onlyCause := s.attribute != model.AttributeAll && len(s.rivals) == 0 && !s.isRival
		if onlyCause && s.covers(&n.Offering) && !n.Created.Before(s.fault().Since) {
			fixed = append(fixed, s.failures...)
		}
	}
	ss.failures = slices.DeleteFunc(ss.failures, func(f *nodeFailure) bool {
		sameOffering := f.stage == stage && keyOf(&f.offering) == keyOf(&n.Offering)
		return sameOffering && !n.Created.Before(f.since) || slices.Contains(fixed, f)
	})
	ss.reconsider()
	return true
}

// reconsider draws the conclusions again. A suspect that remains keeps its probes and its timing.
func (ss *suspects) reconsider() {
	previous := ss.all
	ss.all = nil
	ss.version++
	for _, stage := range []model.Stage{model.BootStage, model.RunStage, model.PullStage} {
		for _, c := range ss.conclude(stage) {
			s := &suspect{stage: stage, created: ss.step.Now}
			same := func(old *suspect) bool {
				return old.stage == stage && old.attribute == c.attribute && old.covers(&c.failures[0].offering)
			}
			if i := slices.IndexFunc(previous, same); i >= 0 {
				s = previous[i]
				// A suspect that was one of several must not seem certain only because the others were retested first.
				c.explainsAll = c.explainsAll && (s.explainsAll || s.isRival)
			}
			s.conclusion = c
			ss.all = append(ss.all, s)
		}
	}
}

func (ss *suspects) startProbe(l *worker.Launch, deadline time.Time, isRetest bool) {
	o := &l.Request.Offering
	for _, s := range ss.all {
		if s.covers(o) {
			s.probes = append(s.probes, probe{launch: l.ID(), deadline: deadline, preference: s.preferenceOf(o), isRetest: isRetest})
			ss.version++
		}
	}
}

func (ss *suspects) endProbe(launch int64) {
	ss.dropProbes(func(p probe) bool { return p.launch == launch })
}

func (ss *suspects) dropProbes(drop func(probe) bool) {
	for _, s := range ss.all {
		if slices.ContainsFunc(s.probes, drop) {
			s.probes = slices.DeleteFunc(s.probes, drop)
			ss.version++
		}
	}
}

// findProbe returns the probe that a launch is, if it is one.
func (ss *suspects) findProbe(launch int64) (probe, bool) {
	for _, s := range ss.all {
		if i := slices.IndexFunc(s.probes, func(p probe) bool { return p.launch == launch }); i >= 0 {
			return s.probes[i], true
		}
	}
	return probe{}, false
}

// expire drops the probes that have timed out, and the failures that are too old to matter.
func (ss *suspects) expire() {
	ss.dropProbes(func(p probe) bool { return !ss.step.WakeIfFuture(p.deadline) })

	var old []*nodeFailure
	for _, s := range ss.all {
		memory := narrowFailureMemory
		if s.attribute == model.AttributeAll || s.timesFailed == 0 {
			memory = generalFailureMemory
		}
		if len(s.probes) == 0 && !s.isRival && !ss.step.WakeIfFuture(s.latestFailure().noticed.Add(memory)) {
			old = append(old, s.failures...)
		}
	}
	isOld := func(f *nodeFailure) bool {
		return slices.Contains(old, f) || len(ss.all) == 0 && ss.step.Now.Sub(f.noticed) >= generalFailureMemory
	}
	if slices.ContainsFunc(ss.failures, isOld) {
		ss.failures = slices.DeleteFunc(ss.failures, isOld)
		ss.reconsider()
	}
}

// A suspicion is the effect that a suspect has at one moment. It can be compared
// with ==, which is how [Backoffs.Offers] knows whether to build the offers again.
type suspicion struct {
	suspect  *suspect
	mayProbe bool // its backoff is over
	retest   bool // it is due to be tested although no work depends on it
}

// current drops what has expired, and returns the effect of each suspect that is left.
func (ss *suspects) current() []suspicion {
	ss.expire()
	var all []suspicion
	for _, s := range ss.all {
		all = append(all, suspicion{
			suspect:  s,
			mayProbe: !ss.step.WakeIfFuture(s.until),
			retest:   s.attribute != model.AttributeAll && !ss.step.Now.Before(s.retestAt),
		})
	}
	return all
}

// apply limits the offers under suspicion to one cheap probe at a time.
func (sn suspicion) apply(built *builtOffers) {
	s := sn.suspect
	if len(s.probes) == 0 {
		s.tried = nil
		for _, f := range s.failures {
			s.tried = append(s.tried, f.offering)
		}
	}

	fault := s.fault()
	closed := &scheduler.Backoff{Reason: explain.FaultReason(fault), Failed: fault.Noticed}
	open := &scheduler.Backoff{Reason: closed.Reason, Failed: closed.Failed, Allow: 1, CheapProbe: true, Retest: sn.retest}

	for i := range built.offers {
		offer := &built.offers[i]
		if !s.covers(&offer.Offering) {
			continue
		}
		built.faults[i] = append(built.faults[i], fault)

		// Each suspect makes the offer a worse probe, since a failure under two could not tell which is at fault.
		preference := 1
		if s.attribute == model.AttributeAll {
			preference = s.preferenceOf(&offer.Offering)
		}
		offer.Preference += preference

		// Normally only one probe runs at a time. But that probe may be a poor one, if its
		// work fits few offerings. A better probe must not have to wait for it to time out.
		asGood := func(p probe) bool { return s.attribute != model.AttributeAll || p.preference <= preference }
		limit := open
		if !sn.mayProbe || slices.ContainsFunc(s.probes, asGood) {
			limit = closed
		}
		// The stricter backoff wins. An offer that is already blocked keeps its reason.
		if offer.Bar == nil || limit.Allow <= offer.Bar.Allow && offer.Bar.Allow > 0 {
			offer.Bar = limit
		}
	}
}

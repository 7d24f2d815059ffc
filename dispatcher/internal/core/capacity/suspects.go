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
	// A failure is forgotten if there has been no other for this long. One that
	// limits every launch goes sooner than one that can be avoided at no cost.
	generalFailureMemory = 15 * time.Minute
	narrowFailureMemory  = time.Hour

	// minNodesToWarn keeps one bad machine from raising a warning.
	minNodesToWarn = 2
)

// A suspect is a conclusion, and the state of the probes that test it.
type suspect struct {
	conclusion
	stage model.Stage

	created time.Time
	rounds  int       // how many times in a row it has been seen to fail
	until   time.Time // no probe is launched before this
	// retestAt is when to test it although no work depends on it.
	retestAt time.Time

	probes []probe
	// tried is the offerings that have failed, the latest last. It stays as it is while a probe is under way.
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
	for _, f := range s.failures {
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

// isOutageEndedBy reports whether a success shows that a fault in everything has
// passed: nodes had failed in several subnets, and with the same subnet, image
// and market as this one. The other subnets must then not get the blame.
func (s *suspect) isOutageEndedBy(o *cloud.Offering) bool {
	hasFailed := func(attribute model.Attribute) bool {
		return slices.ContainsFunc(s.failures, func(f *nodeFailure) bool { return share(attribute, o, &f.offering) })
	}
	elsewhereToo := slices.ContainsFunc(s.failures, func(f *nodeFailure) bool { return f.offering.Subnet != o.Subnet })
	return elsewhereToo && hasFailed(model.AttributeSubnet) && hasFailed(model.AttributeImage) && hasFailed(model.AttributeMarket)
}

// preferenceOf ranks an offering as a probe for a fault that could be in
// anything. The less it has in common with what has failed, the lower its number,
// and the more its result will tell. Subnets take turns, so a single good one is found.
func (s *suspect) preferenceOf(o *cloud.Offering) int {
	// Only the last few types count, or probes would move on to ever more expensive ones.
	const recentTypes = 5

	preference := 0
	var subnets []string // by their last failure, the latest first
	var sameImage, sameMarket, sameType bool
	for i := len(s.tried) - 1; i >= 0; i-- {
		failed := &s.tried[i]
		if !slices.Contains(subnets, failed.Subnet) {
			subnets = append(subnets, failed.Subnet)
		}
		sameImage = sameImage || share(model.AttributeImage, o, failed)
		sameMarket = sameMarket || share(model.AttributeMarket, o, failed)
		sameType = sameType || share(model.AttributeType, o, failed) && i >= len(s.tried)-recentTypes
	}
	if i := slices.Index(subnets, o.Subnet); i >= 0 {
		preference += len(subnets) - i
	}
	for _, same := range []bool{sameImage, sameMarket, sameType} {
		if same {
			preference++
		}
	}
	return preference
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

	// A failure that a known suspect explains says nothing new about other offerings.
	since := n.Created
	for _, s := range ss.all {
		if s.stage == stage && s.attribute != model.AttributeAll && s.covers(&n.Offering) {
			since = s.fault().Since
		}
	}
	ss.addFailure(ss.step.Now, stage, n, problem, since)
	ss.reconsider()

	// When a hundred nodes fail together, that is one round. Only a later launch begins another.
	for _, s := range ss.all {
		if s.stage != stage || !s.covers(&n.Offering) || s.rounds > 0 && n.Created.Before(s.until) {
			continue
		}
		if s.attribute != model.AttributeAll && n.Created.Before(s.created) && s.created.Before(ss.step.Now) {
			continue // This node is no test of the suspect, which may have been wrong from the start.
		}
		s.until = ss.step.Now.Add(min(minBackoff<<min(s.rounds, maxDoublings), maxBackoff))
		s.retestAt = ss.step.Now.Add(retestAfter)
		s.rounds++
	}
}

// nodePassed takes account of a node that got through a stage.
func (ss *suspects) nodePassed(stage model.Stage, n *worker.Node) (news bool) {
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
				f.onlyTypeInDoubt = true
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
				// Being the last of several suspects to be retested does not make it more likely.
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
		if s.attribute == model.AttributeAll || s.rounds == 0 {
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

// A suspicion is the effect that a suspect has at one moment.
type suspicion struct {
	suspect *suspect
	open    bool // its backoff is over
	retest  bool // it is due to be tested although no work depends on it
}

func (ss *suspects) current() []suspicion {
	ss.expire()
	var all []suspicion
	for _, s := range ss.all {
		all = append(all, suspicion{
			suspect: s,
			open:    !ss.step.WakeIfFuture(s.until),
			retest:  s.attribute != model.AttributeAll && !ss.step.Now.Before(s.retestAt),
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

		// A probe of an offering that two suspects cover could not tell which is at fault.
		preference := 1
		if s.attribute == model.AttributeAll {
			preference = s.preferenceOf(&offer.Offering)
		}
		offer.Preference += preference

		// A probe normally stops all others. But if its work allowed no better
		// offering, other work must not wait ten minutes for it to fail.
		asGood := func(p probe) bool { return s.attribute != model.AttributeAll || p.preference <= preference }
		limit := open
		if !sn.open || slices.ContainsFunc(s.probes, asGood) {
			limit = closed
		}
		if offer.Bar == nil || limit.Allow <= offer.Bar.Allow && offer.Bar.Allow > 0 {
			offer.Bar = limit
		}
	}
}

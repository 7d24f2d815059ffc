package capacity

// When the cloud refuses a launch, its error says what is wrong. When a node
// never joins, or cannot start containers, there is no such error. This file
// finds the cause by comparing the nodes that failed with those that did not.
//
// For example, suppose that five nodes of two types fail in subnet A. So far the
// fault could be in anything, so berth launches a single test node (a probe), in
// subnet B. If that boots, the image and the network are ruled out. The subnet
// explains all five failures and each type only some, so the subnet is the suspect.

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// maxOutcomes bounds the failures, and the successes of each stage, that are remembered.
const maxOutcomes = 256

// narrowAttributes returns the possible causes of a fault that affects only some nodes.
// The most common come first, because the first wins if two explain equally many failures.
func narrowAttributes() []model.Attribute {
	return []model.Attribute{
		model.AttributeSubnet, model.AttributeZone, model.AttributeImage, model.AttributeType, model.AttributeMarket,
	}
}

// haveSame reports whether two offerings have the same value of an attribute.
func haveSame(attribute model.Attribute, a, b *cloud.Offering) bool {
	switch attribute {
	case model.AttributeMarket:
		return a.Spot == b.Spot
	case model.AttributeImage:
		return a.Image.ID == b.Image.ID
	case model.AttributeZone:
		return zoneOf(a) == zoneOf(b)
	case model.AttributeSubnet:
		return a.Subnet == b.Subnet
	case model.AttributeType:
		return a.Type == b.Type
	default:
		return true
	}
}

// zoneOf treats a subnet whose zone is not known as a zone of its own.
func zoneOf(o *cloud.Offering) string { return cmp.Or(o.Zone, o.Subnet) }

// A success is the latest launch of one offering that got through one stage.
type success struct {
	offering cloud.Offering
	launched time.Time
}

// A nodeFailure records all the nodes of one offering that have failed at one stage.
type nodeFailure struct {
	offering cloud.Offering
	stage    model.Stage
	nodes    int

	// These describe the first of them.
	node     container.NodeID
	instance string
	problem  string
	evidence string

	// outageIsOver is set once the failure is known to have been part of a general outage
	// that has ended. After that, only the instance type can still be blamed for it.
	outageIsOver bool

	// since is the start of the trouble. Only later launches say anything about its cause.
	since   time.Time
	latest  time.Time // when the last of the nodes was launched
	noticed time.Time // when that one failed
}

// evidence is the recent outcomes of launches and nodes.
type evidence struct {
	successes [model.PullStage + 1][]success // oldest first
	failures  []*nodeFailure                 // in order of their last failure
}

// addSuccess records a success. It returns false if the offering already has one that is at least as recent.
func (e *evidence) addSuccess(stage model.Stage, o *cloud.Offering, launched time.Time) bool {
	all := e.successes[stage]
	for i := len(all) - 1; i >= 0; i-- {
		if keyOf(&all[i].offering) != keyOf(o) {
			continue
		}
		if !launched.After(all[i].launched) {
			return false
		}
		all = slices.Delete(all, i, i+1)
		break
	}
	e.successes[stage] = append(all[max(0, len(all)-maxOutcomes+1):], success{offering: *o, launched: launched})
	return true
}

// lastSuccess returns the latest launch that got through a stage on an offering that keep accepts, or zero.
func (e *evidence) lastSuccess(stage model.Stage, keep func(*cloud.Offering) bool) time.Time {
	var last time.Time
	for i := range e.successes[stage] {
		if s := &e.successes[stage][i]; s.launched.After(last) && keep(&s.offering) {
			last = s.launched
		}
	}
	return last
}

// addFailure records a node that failed. since is the start of the trouble that it belongs to.
func (e *evidence) addFailure(now time.Time, stage model.Stage, n *worker.Node, problem string, since time.Time) {
	f := &nodeFailure{offering: n.Offering, stage: stage, node: n.ID, instance: n.Instance, problem: problem, since: since}
	same := func(other *nodeFailure) bool {
		return other.stage == stage && keyOf(&other.offering) == keyOf(&n.Offering)
	}
	if i := slices.IndexFunc(e.failures, same); i >= 0 {
		f = e.failures[i]
		e.failures = slices.Delete(e.failures, i, i+1)
	}

	f.nodes++
	f.noticed = now
	if n.Created.After(f.latest) {
		f.latest = n.Created
	}
	e.failures = append(e.failures[max(0, len(e.failures)-maxOutcomes+1):], f)
}

// couldBeCause reports whether an attribute could be the cause of a failure. For
// example, the subnet could be, unless a node launched there since then has worked.
func (e *evidence) couldBeCause(f *nodeFailure, attribute model.Attribute) bool {
	if f.outageIsOver && attribute != model.AttributeType {
		return false
	}
	last := e.lastSuccess(f.stage, func(o *cloud.Offering) bool { return haveSame(attribute, o, &f.offering) })
	return last.Before(f.since)
}

// A conclusion blames one value of an attribute, such as subnet A, for some failures.
type conclusion struct {
	attribute model.Attribute
	failures  []*nodeFailure // never empty; the first one's offering gives the value

	// rivals lists the other attributes that explain exactly the same failures. For example,
	// if only one type has been tried in subnet A, the type may be a rival of the subnet.
	// Each rival gets a conclusion of its own, so that launches avoid it too.
	rivals []model.Attribute
	// isRival is true if it is one of the rivals of an earlier conclusion.
	isRival bool
	// explainsAll is true if no other failure of the stage needs explaining.
	explainsAll bool
}

func (c *conclusion) covers(o *cloud.Offering) bool {
	return haveSame(c.attribute, o, &c.failures[0].offering)
}

func (c *conclusion) nodes() int {
	count := 0
	for _, f := range c.failures {
		count += f.nodes
	}
	return count
}

// conclude returns causes that explain the failures of a stage and contradict no success.
// To keep them few, it repeatedly takes the one that explains the most of what is left.
func (e *evidence) conclude(stage model.Stage) []conclusion {
	if stage == model.PullStage {
		return e.concludeBySubnet()
	}
	var conclusions []conclusion
	var unexplained []*nodeFailure
	general := conclusion{attribute: model.AttributeAll}
	for _, f := range e.failures {
		switch {
		case f.stage != stage:
		case e.couldBeCause(f, model.AttributeAll): // no node of any kind has worked since
			general.failures = append(general.failures, f)
		default:
			unexplained = append(unexplained, f)
		}
	}
	if len(general.failures) > 0 {
		conclusions = append(conclusions, general)
	}

	// A failure that nothing explains is a single bad machine, and is left out.
	for first := true; ; first = false {
		best := e.bestExplanation(unexplained)
		if best.failures == nil {
			return conclusions
		}
		unexplained = slices.DeleteFunc(unexplained, func(f *nodeFailure) bool { return slices.Contains(best.failures, f) })
		best.rivals = e.rivalsOf(&best)
		best.explainsAll = first && e.bestExplanation(unexplained).failures == nil

		conclusions = append(conclusions, best)
		for _, rival := range best.rivals {
			conclusions = append(conclusions, conclusion{attribute: rival, failures: best.failures, isRival: true})
		}
	}
}

// bestExplanation returns the value of an attribute that explains the most of the failures.
func (e *evidence) bestExplanation(failures []*nodeFailure) conclusion {
	var best conclusion
	for _, attribute := range narrowAttributes() {
		var candidates []conclusion
		for _, f := range failures {
			if !e.couldBeCause(f, attribute) {
				continue
			}
			i := slices.IndexFunc(candidates, func(c conclusion) bool { return c.covers(&f.offering) })
			if i < 0 {
				i = len(candidates)
				candidates = append(candidates, conclusion{attribute: attribute})
			}
			candidates[i].failures = append(candidates[i].failures, f)
		}
		for _, c := range candidates {
			if len(c.failures) > len(best.failures) {
				best = c
			}
		}
	}
	return best
}

func (e *evidence) rivalsOf(c *conclusion) []model.Attribute {
	var rivals []model.Attribute
	for _, attribute := range narrowAttributes() {
		// Nearly every fault in one subnet would have its zone as a rival, and is
		// nearly always the subnet's. A second subnet that fails will show otherwise.
		if attribute == c.attribute || attribute == model.AttributeZone {
			continue
		}
		rival := conclusion{attribute: attribute, failures: c.failures}
		unexplained := func(f *nodeFailure) bool { return !rival.covers(&f.offering) || !e.couldBeCause(f, attribute) }
		if !slices.ContainsFunc(c.failures, unexplained) {
			rivals = append(rivals, attribute)
		}
	}
	return rivals
}

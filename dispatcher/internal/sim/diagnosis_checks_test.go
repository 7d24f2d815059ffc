package sim_test

// This file says what berth must report in a run of TestDiagnosis, and how soon.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// slack allows for cloud calls, listings and the shutdown of failed nodes.
const slack = 30 * time.Second

// observations is what berth reported during a run.
type observations struct {
	stalls   []reportedStall
	warnings []model.Warning // each as it was first given

	atLifting, afterRecovery model.Summary
}

type reportedStall struct {
	model.Stall
	began, ended time.Time
}

func (r *faultRun) observe(out *model.Output) error {
	now := out.Changes.At
	for _, stall := range out.Changes.Recovered {
		i := slices.IndexFunc(r.stalls, func(s reportedStall) bool { return s.Code == stall.Code && s.ended.IsZero() })
		r.stalls[i].ended = now
	}
	for _, stall := range out.Changes.Stalled {
		r.stalls = append(r.stalls, reportedStall{Stall: stall, began: now})
	}
	r.warnings = append(r.warnings, out.Changes.Warned...)

	if testing.Verbose() && *diagnosisSeeds == 1 {
		c := &out.Changes
		for _, d := range c.Decisions {
			r.t.Log(now.Sub(r.beginning), d.Action, d.Reason, d.Node, d.Count, d.Message)
		}
		if len(c.Stalled)+len(c.Recovered)+len(c.Warned)+len(c.WarningsCleared) > 0 {
			r.t.Log(now.Sub(r.beginning), "STALLS", out.Summary.Stalls, "WARNINGS", out.Summary.Warnings)
		}
	}
	return nil
}

func (r *faultRun) slowestBoot() time.Duration { return r.bootTime + r.bootJitter }

func (r *faultRun) bootTimeout() time.Duration { return time.Duration(r.settings.Pool.BootTimeout) }

func (r *faultRun) anyFaultHitsNodes() bool {
	return slices.ContainsFunc(r.faults, (*injectedFault).hitsNodes)
}

// faultLength leaves time for berth to find a fault, and then for several probes.
func (r *faultRun) faultLength() time.Duration {
	switch {
	case r.blocking != nil && !r.blocking.hitsNodes():
		return 5 * time.Minute
	case !r.anyFaultHitsNodes():
		return 5*time.Minute + 2*r.slowestBoot()
	case r.blocking != nil:
		return 3*r.bootTimeout() + time.Minute
	default:
		return 6 * r.bootTimeout()
	}
}

// recoveryTime is how soon all the work must run once the faults are lifted. A
// doomed probe may have to time out, the next has to boot, and then the rest.
func (r *faultRun) recoveryTime() time.Duration {
	recovery := time.Minute + 2*r.slowestBoot() + 2*slack
	if r.anyFaultHitsNodes() {
		recovery += r.bootTimeout() + r.slowestBoot()
	}
	return recovery
}

// reportingTime is how soon after the first launch that it hits a blocking fault must be reported.
func (r *faultRun) reportingTime(f *injectedFault) time.Duration {
	stallAfter := time.Duration(r.settings.StallAfter)
	switch f.effect {
	case neverBoots, cannotJoin:
		if r.warmedUp {
			return min(3*r.slowestBoot()+stallAfter, r.bootTimeout()) + slack
		}
		return r.bootTimeout() + slack
	case diesAtBoot, breaksNode:
		return max(r.slowestBoot(), stallAfter) + slack
	default:
		return stallAfter + slack
	}
}

func (r *faultRun) check() error {
	if err := r.world.Err(); err != nil {
		return err
	}
	if r.blocking != nil {
		return errors.Join(r.checkOneStall(), r.checkRecovery())
	}
	return errors.Join(r.checkWorkAround(), r.checkWarnings(), r.checkRecovery())
}

// checkOneStall checks that a blocking fault is reported once, in time, and for as long as it lasts.
func (r *faultRun) checkOneStall() error {
	f := r.blocking
	if len(r.stalls) != 1 {
		return fmt.Errorf("want one stall, got %s", r.describeStalls())
	}
	stall := r.stalls[0]

	// berth's own limit refuses nothing, and holds the work up from the start.
	onset := f.firstHit
	if f.effect == slowsLaunches {
		onset = r.beginning
	}
	switch {
	case stall.Code != f.code:
		return fmt.Errorf("want a stall of %s, got %s", f.code, r.describeStalls())
	case stall.began.Sub(onset) > r.reportingTime(f):
		return fmt.Errorf("the stall came %s after the fault struck; the limit is %s", stall.began.Sub(onset), r.reportingTime(f))
	case stall.ended.IsZero() || stall.ended.Before(r.lifting):
		return fmt.Errorf("the stall must end once the fault is lifted: %s", r.describeStalls())
	}

	last := r.atLifting.Stalls[0]
	waiting := r.atLifting.Containers[container.Queued] + r.atLifting.Containers[container.Locked]
	switch {
	case len(r.faults) == 1 && !strings.Contains(last.Message, f.says):
		return fmt.Errorf("the stall does not say %q: %s", f.says, last.Message)
	case last.Count != waiting:
		return fmt.Errorf("the stall counts %d containers, and %d are waiting: %v", last.Count, waiting, r.atLifting.Reasons)
	}
	return nil
}

// checkWorkAround checks that the work gets past faults that leave it a way. Only
// a fault of nodes may stall it on the way, since those take minutes to find.
func (r *faultRun) checkWorkAround() error {
	if waiting := len(r.atLifting.Reasons); waiting > 0 {
		return fmt.Errorf("work still waits although it could go elsewhere: %v", r.atLifting.Reasons)
	}
	allowed := 0
	for _, f := range r.faults {
		if f.hitsNodes() && f.nodesHit > 0 {
			allowed++
		}
	}
	for _, s := range r.stalls {
		if err := r.checkSubnetHint(s.Message); err != nil {
			return err
		}
	}
	isOther := func(s reportedStall) bool { return s.Code != container.BootFailing || s.ended.IsZero() }
	if len(r.stalls) > allowed || slices.ContainsFunc(r.stalls, isOther) {
		return fmt.Errorf("a false alarm: %s", r.describeStalls())
	}
	return nil
}

// checkSubnetHint checks that a stall names the subnet, if the only fault is in that subnet.
func (r *faultRun) checkSubnetHint(stall string) error {
	if len(r.faults) != 1 {
		return nil
	}
	if subject := r.faults[0].says; strings.HasPrefix(subject, "subnet-") && !strings.Contains(stall, subject) {
		return fmt.Errorf("the stall does not name %s: %s", subject, stall)
	}
	return nil
}

// checkWarnings checks that a fault which is worked around gets a warning, and that nothing else does.
func (r *faultRun) checkWarnings() error {
	hit := slices.DeleteFunc(slices.Clone(r.faults), func(f *injectedFault) bool { return f.nodesHit == 0 })
	if len(hit) == 0 && len(r.warnings) > 0 {
		return fmt.Errorf("a false warning: %s", r.warnings[0].Message)
	}
	if len(hit) != 1 || hit[0].says == "" || hit[0].hitsNodes() && hit[0].nodesHit < 2 {
		return nil
	}

	f := hit[0]
	names := func(w model.Warning) bool { return w.Code == "offering_failing" && r.blames(w.Message, f) }
	if !slices.ContainsFunc(r.warnings, names) && !slices.ContainsFunc(r.atLifting.Warnings, names) {
		return fmt.Errorf("no warning names %s: %v", f.says, r.warnings)
	}
	for _, w := range r.atLifting.Warnings {
		if w.Code == "offering_failing" && !names(w) {
			return fmt.Errorf("a warning still blames something else: %s", w.Message)
		}
	}
	return nil
}

// blames reports whether a message names a fault's scope. A subnet counts for its zone.
func (r *faultRun) blames(message string, f *injectedFault) bool {
	subject, _, _ := strings.Cut(message, "(for example")
	for i := range r.offerings {
		if o := &r.offerings[i]; o.Zone == f.says && strings.Contains(subject, o.Subnet) {
			return true
		}
	}
	return strings.Contains(subject, f.says)
}

// checkRecovery checks that everything is well again after the faults are lifted.
func (r *faultRun) checkRecovery() error {
	end := r.world.Summary()
	switch {
	case len(r.afterRecovery.Reasons) > 0 || len(r.afterRecovery.Stalls) > 0:
		return fmt.Errorf("after the recovery time, work waits for %v", r.afterRecovery.Reasons)
	case len(end.Stalls) > 0:
		return fmt.Errorf("at the end there is still a stall: %s", end.Stalls[0].Message)
	case slices.ContainsFunc(end.Warnings, func(w model.Warning) bool { return w.Code == "offering_failing" }):
		return fmt.Errorf("at the end there is still a warning: %v", end.Warnings)
	}
	return nil
}

func (r *faultRun) describeStalls() string {
	text := fmt.Sprint(len(r.stalls), " stalls")
	for _, s := range r.stalls[:min(len(r.stalls), 4)] {
		text += fmt.Sprintf("\n  %s to %s: %s: %s", s.began.Sub(r.beginning), s.ended.Sub(r.beginning), s.Code, s.Message)
	}
	return text
}

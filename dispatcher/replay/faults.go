package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

const (
	spotNotice = 2 * time.Minute
	never      = 100 * time.Duration(longest)
)

// A fault is something that goes wrong, from a moment and for a while.
type fault struct {
	Kind   faultKind          `json:"kind" form:"keyword"`
	At     container.Duration `json:"at"`
	For    container.Duration `json:"for" check:"positive"` // 0: for good
	Chance *float64           `json:"chance"`               // that it strikes each call or node; nil: 1
	Op     cloud.Op           `json:"op" form:"keyword"`    // empty: launch
	Type   string             `json:"type"`                 // empty: any
	Spot   *bool              `json:"spot"`                 // nil: either market
	Count  int                `json:"count" check:"positive"`
	Quota  container.CPUs     `json:"quota"`
}

type faultKind string

const (
	// These strike calls.
	cloudError faultKind = "cloud_error"
	throttled  faultKind = "throttled"
	soldOut    faultKind = "sold_out"
	lostReply  faultKind = "lost_reply"
	// These strike the nodes that are launched meanwhile.
	bootFailure faultKind = "boot_failure"
	brokenNode  faultKind = "broken_node"
	// These happen at one moment.
	nodeLoss       faultKind = "node_loss"
	reclaim        faultKind = "spot_notice"
	cutOff         faultKind = "cut_off"
	newQuota       faultKind = "quota"
	dispatcherDown faultKind = "dispatcher_down"
)

func (f *fault) check() *document.Error {
	kinds := []faultKind{cloudError, throttled, soldOut, lostReply, bootFailure, brokenNode, nodeLoss, reclaim, cutOff, newQuota, dispatcherDown}
	return cmp.Or(
		require(slices.Contains(kinds, f.Kind), "kind", fmt.Sprintf("%q is not known; write one of %v", f.Kind, kinds)),
		require(slices.Contains(operations(), f.op()), "op", fmt.Sprintf("%q is not known; write one of %v", f.Op, operations())),
		require(f.Chance == nil || *f.Chance >= 0 && *f.Chance <= 1, "chance", "must be from 0 to 1"),
		require(f.For > 0 || f.Kind != cutOff && f.Kind != dispatcherDown, "for", "required; say how long it lasts, such as 5m"),
		notTooLong("at", f.At), notTooLong("for", f.For), f.checkFields(),
	)
}

// checkFields refuses a field that would have no effect on a fault of this kind.
func (f *fault) checkFields() *document.Error {
	atOneMoment, onCalls := f.Kind == nodeLoss || f.Kind == reclaim || f.Kind == cutOff, f.reply() != nil
	onAll := f.Kind == newQuota || f.Kind == dispatcherDown
	onOfferings, needless := !onAll && f.op() == cloud.OpLaunch, fmt.Sprintf("means nothing for this %s fault; remove it", f.Kind)
	return cmp.Or(
		require(f.Op == "" || onCalls, "op", needless),
		require(f.Count == 0 || atOneMoment, "count", needless),
		require(f.Quota == 0 || f.Kind == newQuota, "quota", needless),
		require(f.For == 0 || f.Kind != nodeLoss, "for", needless),
		require(f.Chance == nil || !onAll, "chance", needless),
		require(f.Type == "" || onOfferings, "type", needless),
		require(f.Spot == nil || onOfferings, "spot", needless),
	)
}

func operations() []cloud.Op { return []cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList} }

func (f *fault) op() cloud.Op { return cmp.Or(f.Op, cloud.OpLaunch) }

func (f *fault) lasts(at time.Duration) bool {
	return at >= time.Duration(f.At) && (f.For == 0 || at < time.Duration(f.At+f.For))
}

// reply returns what a call that the fault strikes gets; nil if it strikes no calls.
func (f *fault) reply() error {
	switch f.Kind {
	case cloudError:
		return &cloud.Error{Class: cloud.Misconfigured, Scope: f.scope(), Code: "SimulatedError", Message: "the scenario makes this call fail"}
	case throttled:
		return &cloud.Error{Class: cloud.Throttled, Code: "RequestLimitExceeded", Message: "too many requests"}
	case soldOut:
		return &cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeStock, Code: "InsufficientInstanceCapacity", Message: "there are none to be had"}
	case lostReply:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func (f *fault) scope() cloud.Scope {
	if f.Type != "" || f.Spot != nil {
		return cloud.ScopeOffering
	}
	return cloud.ScopeAll
}

// strikes draws whether a fault strikes one call or node of an offering.
func (r *run) strikes(f *fault, o *cloud.Offering) bool {
	return (f.Type == "" || f.Type == o.Type) && (f.Spot == nil || *f.Spot == o.Spot) && (f.Chance == nil || r.random.Float64() < *f.Chance)
}

func (r *run) refusal(call fake.Call) error {
	for i := range r.faults {
		f := &r.faults[i]
		if err := f.reply(); err != nil && f.op() == call.Op && f.lasts(call.At.Sub(sim.Epoch())) && r.strikes(f, &call.Offering) {
			return err
		}
	}
	return nil
}

// bootTime is asked once for each machine, and so also settles whether it is broken.
func (r *run) bootTime(m fake.Machine) time.Duration {
	struck := func(kind faultKind) bool {
		return slices.ContainsFunc(r.faults, func(f fault) bool {
			return f.Kind == kind && f.lasts(m.Launched.Sub(sim.Epoch())) && r.strikes(&f, &m.Request.Offering)
		})
	}
	if struck(bootFailure) {
		return never
	}
	r.broken[m.ID] = struck(brokenNode)
	return time.Duration(r.cloud.BootTime) + time.Duration(r.random.Int64N(int64(r.cloud.BootJitter)+1))
}

// befall carries out a fault that happens at one moment.
func (r *run) befall(f *fault) {
	w, lasting := r.world, time.Duration(f.For)
	switch f.Kind {
	case nodeLoss:
		r.pick(f, w.Kill)
	case reclaim:
		onSpot := *f
		onSpot.Spot = new(true)
		r.pick(&onSpot, func(id string) { w.Reclaim(id, cmp.Or(lasting, spotNotice)) })
	case cutOff:
		r.pick(f, func(id string) { w.CutOff(id, lasting) })
	case newQuota:
		if r.setQuota(); lasting > 0 {
			r.at(r.now()+lasting, r.setQuota)
		}
	case dispatcherDown:
		r.crash(lasting)
	default:
	}
}

// setQuota puts in force the quota of the latest fault that lasts, or else the cloud's own.
func (r *run) setQuota() {
	quota, latest := r.cloud.Quota, container.Duration(0)
	for _, f := range r.faults {
		if f.Kind == newQuota && f.lasts(r.now()) && f.At >= latest {
			quota, latest = f.Quota, f.At
		}
	}
	r.world.Cloud.SetQuota(quota)
}

// pick visits the living machines that a fault strikes: as many as its count, or else all.
func (r *run) pick(f *fault, visit func(id string)) {
	struck := slices.DeleteFunc(r.world.Cloud.Machines(), func(m fake.Machine) bool { return !m.Ends.IsZero() || !r.strikes(f, &m.Request.Offering) })
	r.random.Shuffle(len(struck), func(i, j int) { struck[i], struck[j] = struck[j], struck[i] })
	for _, m := range struck[:min(len(struck), cmp.Or(f.Count, len(struck)))] {
		visit(m.ID)
	}
}

// crash ends the dispatcher for a while. Clients keep trying, and so what they ask meanwhile happens when it is back.
func (r *run) crash(lasting time.Duration) {
	r.world.Crash()
	r.outages++
	r.waits.noteOutage(r.now())
	r.at(r.now()+lasting, func() {
		if r.outages--; r.outages > 0 {
			return
		}
		r.world.Start()
		for _, ask := range r.deferred {
			ask()
		}
		r.deferred = nil
	})
}

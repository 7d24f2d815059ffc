package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// A fault is something that a scenario makes go wrong. inject.go carries it out.
type fault struct {
	Kind faultKind `json:"kind" form:"keyword"`

	// The fault begins at At and lasts For. If For is zero, it never ends.
	At  container.Duration `json:"at"`
	For container.Duration `json:"for" check:"positive"`

	// Chance is the probability that the fault hits each call or node. Nil means 1.
	Chance *float64 `json:"chance"`

	// Op is the kind of cloud call that the fault hits. Empty means launches.
	Op cloud.Op `json:"op" form:"keyword"`

	// Each of these that is set limits the fault to the offerings that have that value.
	Type   string `json:"type"`
	Subnet string `json:"subnet"`
	Zone   string `json:"zone"`
	Image  string `json:"image"`
	Spot   *bool  `json:"spot"`

	// Count is how many running nodes the fault hits. Zero means all.
	Count int `json:"count" check:"positive"`

	// Quota is the new quota, for a quota fault. Zero means no limit.
	Quota container.CPUs `json:"quota"`
}

type faultKind string

const (
	// These hit the cloud calls that are made while the fault lasts.
	faultCloudError faultKind = "cloud_error"
	faultThrottled  faultKind = "throttled"
	faultSoldOut    faultKind = "sold_out"
	faultLostReply  faultKind = "lost_reply"

	// These hit the nodes that are launched while the fault lasts.
	faultBootFailure faultKind = "boot_failure"
	faultBrokenNode  faultKind = "broken_node"

	// These hit the pulls of images that are tried while the fault lasts.
	faultRegistryError       faultKind = "registry_error"
	faultRegistryUnreachable faultKind = "registry_unreachable"

	// These hit the nodes that are running when the fault begins.
	faultNodeLoss   faultKind = "node_loss"
	faultSpotNotice faultKind = "spot_notice"
	faultCutOff     faultKind = "cut_off"

	// These affect the whole cluster.
	faultQuota          faultKind = "quota"
	faultDispatcherDown faultKind = "dispatcher_down"
)

func faultKinds() []faultKind {
	return []faultKind{
		faultCloudError, faultThrottled, faultSoldOut, faultLostReply,
		faultBootFailure, faultBrokenNode,
		faultRegistryError, faultRegistryUnreachable,
		faultNodeLoss, faultSpotNotice, faultCutOff,
		faultQuota, faultDispatcherDown,
	}
}

// operations returns the cloud calls that a simulation makes.
func operations() []cloud.Op { return []cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList} }

func (f *fault) op() cloud.Op { return cmp.Or(f.Op, cloud.OpLaunch) }

func (f *fault) check() *document.Error {
	if !slices.Contains(faultKinds(), f.Kind) {
		return document.Errorf("kind", "%q is not known; write one of %v", f.Kind, faultKinds())
	}
	if !slices.Contains(operations(), f.op()) {
		return document.Errorf("op", "%q is not known; write one of %v", f.Op, operations())
	}

	mustEnd := f.Kind == faultCutOff || f.Kind == faultDispatcherDown
	return cmp.Or(
		require(f.Chance == nil || (*f.Chance >= 0 && *f.Chance <= 1), "chance", "must be from 0 to 1"),
		require(f.For > 0 || !mustEnd, "for", "required; say how long it lasts, such as 5m"),
		checkDuration("at", f.At),
		checkDuration("for", f.For),
		f.checkUnusedFields(),
	)
}

// checkUnusedFields refuses a field that would have no effect on a fault of this kind.
func (f *fault) checkUnusedFields() *document.Error {
	hitsCalls := f.callError() != nil
	hitsRunningNodes := f.Kind == faultNodeLoss || f.Kind == faultSpotNotice || f.Kind == faultCutOff
	hitsWholeCluster := f.Kind == faultQuota || f.Kind == faultDispatcherDown
	hasOffering := !hitsWholeCluster && f.op() == cloud.OpLaunch

	unused := fmt.Sprintf("means nothing for this %s fault; remove it", f.Kind)
	return cmp.Or(
		require(f.Op == "" || hitsCalls, "op", unused),
		require(f.Count == 0 || hitsRunningNodes, "count", unused),
		require(f.Quota == 0 || f.Kind == faultQuota, "quota", unused),
		require(f.For == 0 || f.Kind != faultNodeLoss, "for", unused),
		require(f.Chance == nil || !hitsWholeCluster, "chance", unused),
		require(f.Type == "" || hasOffering, "type", unused),
		require(f.Subnet == "" || hasOffering, "subnet", unused),
		require(f.Zone == "" || hasOffering, "zone", unused),
		require(f.Image == "" || hasOffering, "image", unused),
		require(f.Spot == nil || hasOffering, "spot", unused),
	)
}

func (f *fault) hitsPulls() bool {
	return f.Kind == faultRegistryError || f.Kind == faultRegistryUnreachable
}

// isActiveAt reports whether the fault has begun and not yet ended at time t.
func (f *fault) isActiveAt(t time.Duration) bool {
	begun := t >= time.Duration(f.At)
	ended := f.For != 0 && t >= time.Duration(f.At+f.For)
	return begun && !ended
}

// appliesTo reports whether an offering is among those that the fault is limited to.
func (f *fault) appliesTo(o *cloud.Offering) bool {
	matches := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return matches(f.Type, o.Type) && matches(f.Subnet, o.Subnet) && matches(f.Zone, o.Zone) &&
		matches(f.Image, o.Image.ID) && (f.Spot == nil || *f.Spot == o.Spot)
}

// errorScope returns the offerings that a driver would say that a cloud_error applies to.
func (f *fault) errorScope() cloud.Scope {
	switch {
	case f.Type != "" || f.Spot != nil:
		return cloud.ScopeOffering
	case f.Subnet != "" || f.Zone != "":
		return cloud.ScopeSubnet
	case f.Image != "":
		return cloud.ScopeImage
	default:
		return cloud.ScopeAll
	}
}

// callError returns the error for a cloud call that the fault hits, or nil if this kind does not hit calls.
func (f *fault) callError() error {
	switch f.Kind {
	case faultCloudError:
		return &cloud.Error{
			Class:   cloud.Misconfigured,
			Scope:   f.errorScope(),
			Code:    "SimulatedError",
			Message: "the scenario makes this call fail",
		}
	case faultThrottled:
		return &cloud.Error{Class: cloud.Throttled, Code: "RequestLimitExceeded", Message: "too many requests"}
	case faultSoldOut:
		return &cloud.Error{
			Class:   cloud.NoCapacity,
			Scope:   cloud.ScopeTypeInZoneAndMarket,
			Code:    "InsufficientInstanceCapacity",
			Message: "the scenario makes this type sold out",
		}
	case faultLostReply:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

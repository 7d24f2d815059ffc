package sim_test

// This file has the faults that TestDiagnosis draws from.

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// An effect is what a fault does to a launch or a node.
type effect int

const (
	refusesLaunch effect = iota // the cloud answers with the fault's error
	neverBoots                  // the instance runs, and no agent ever starts
	cannotJoin                  // the agent cannot reach the dispatcher until the fault is lifted
	diesAtBoot                  // the instance ends before its agent starts
	breaksNode                  // the node joins, and fails every container
	slowsLaunches               // berth's own rate limit is far too low
)

// An injectedFault is something that goes wrong, with what berth should say about it.
type injectedFault struct {
	name   string
	effect effect
	err    error
	hits   func(*cloud.Offering) bool

	code container.ReasonCode
	// says is in the stall or the warning that reports the fault. If it is empty, no warning is due.
	says string

	// These record the launches that it has hit.
	firstHit time.Time
	nodesHit int
}

func (f *injectedFault) hitsNodes() bool {
	return f.effect != refusesLaunch && f.effect != slowsLaunches
}

func everything(*cloud.Offering) bool { return true }

// drawBlockingFault returns a fault that leaves the work no way to get a node.
func drawBlockingFault(random *rand.Rand) *injectedFault {
	refusal := func(name string, code container.ReasonCode, err *cloud.Error) *injectedFault {
		return &injectedFault{name: name, err: err, hits: everything, code: code, says: err.Code}
	}
	onNodes := func(name string, e effect, says string) *injectedFault {
		return &injectedFault{name: name, effect: e, hits: everything, code: container.BootFailing, says: says}
	}
	return pick(random,
		refusal("everything is sold out", container.CloudCapacity, soldOutInZone()),
		refusal("every subnet is full", container.CloudCapacity, subnetFull()),
		refusal("the quotas are zero", container.CloudQuota, overQuota()),
		refusal("the credentials have expired", container.CloudError, misconfigured(cloud.ScopeAll, "ExpiredToken")),
		refusal("every image is gone", container.CloudError, misconfigured(cloud.ScopeImage, "InvalidAMIID.NotFound")),
		refusal("an unknown error", container.CloudError, misconfigured(cloud.ScopeOffering, "InvalidParameterValue")),
		refusal("the account is throttled", container.CloudThrottled, &cloud.Error{Class: cloud.Throttled, Code: "RequestLimitExceeded"}),
		&injectedFault{name: "launches hang", err: context.DeadlineExceeded, hits: everything, code: container.CloudError, says: "deadline"},
		&injectedFault{name: "berth's own limit", effect: slowsLaunches, hits: everything, code: container.RateLimited, says: "rate_limits"},
		onNodes("no node boots", neverBoots, "never connect"),
		onNodes("no node can reach the dispatcher", cannotJoin, "never connect"),
		onNodes("every instance dies", diesAtBoot, "ended unexpectedly"),
		onNodes("every node is broken", breaksNode, "cannot start containers"),
	)
}

// drawAvoidableFault returns a fault in one attribute of an offering that berth is likely to choose.
func drawAvoidableFault(random *rand.Rand, like *cloud.Offering) *injectedFault {
	scopes := map[string]func(*cloud.Offering) bool{
		like.Type:     func(o *cloud.Offering) bool { return o.Type == like.Type },
		like.Subnet:   func(o *cloud.Offering) bool { return o.Subnet == like.Subnet },
		like.Zone:     func(o *cloud.Offering) bool { return o.Zone == like.Zone },
		like.Image.ID: func(o *cloud.Offering) bool { return o.Image.ID == like.Image.ID },
		like.Family:   func(o *cloud.Offering) bool { return o.Family == like.Family },
		"spot":        func(o *cloud.Offering) bool { return o.Spot },
	}
	refusal := func(scope string, code container.ReasonCode, err *cloud.Error, says string) *injectedFault {
		return &injectedFault{name: fmt.Sprintf("%s in %s", err.Code, scope), err: err, hits: scopes[scope], code: code, says: says}
	}
	if random.IntN(2) == 0 {
		return pick(random,
			refusal(like.Type, container.CloudCapacity, soldOutInZone(), ""),
			refusal(like.Zone, container.CloudCapacity, soldOutInZone(), ""),
			refusal("spot", container.CloudCapacity, soldOutInZone(), ""),
			refusal(like.Subnet, container.CloudCapacity, subnetFull(), like.Subnet),
			refusal(like.Subnet, container.CloudError, misconfigured(cloud.ScopeSubnet, "InvalidSubnetID.NotFound"), like.Subnet),
			refusal(like.Image.ID, container.CloudError, misconfigured(cloud.ScopeImage, "InvalidAMIID.NotFound"), like.Image.ID),
			refusal("spot", container.CloudError, misconfigured(cloud.ScopeMarket, "NoSpotRole"), "spot"),
			refusal(like.Family, container.CloudQuota, overQuota(), like.Family),
		)
	}

	scope := pick(random, like.Type, like.Subnet, like.Zone, like.Image.ID, "spot")
	f := &injectedFault{effect: pick(random, neverBoots, cannotJoin, diesAtBoot, breaksNode), hits: scopes[scope], code: container.BootFailing, says: scope}
	f.name = fmt.Sprintf("effect %d on nodes of %s", f.effect, scope)
	return f
}

func soldOutInZone() *cloud.Error {
	return &cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeTypeInZoneAndMarket, Code: "InsufficientInstanceCapacity"}
}

func subnetFull() *cloud.Error {
	return &cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeSubnet, Code: "InsufficientFreeAddressesInSubnet"}
}

func overQuota() *cloud.Error {
	return &cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeFamily, Code: "VcpuLimitExceeded"}
}

func misconfigured(scope cloud.Scope, code string) *cloud.Error {
	return &cloud.Error{Class: cloud.Misconfigured, Scope: scope, Code: code}
}

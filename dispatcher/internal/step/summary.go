package step

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// summarize completes the summary, whose reasons the pass has begun.
func (c *Core) summarize() {
	s := &c.output.Summary
	s.Containers, s.Nodes = map[container.State]int{}, map[worker.State]int{}
	for _, state := range container.States() {
		s.Containers[state] = c.work.states[state]
	}
	for _, code := range []container.ReasonCode{container.Held, container.Dependency, container.Starting, container.PreviousAttempt, container.SetAside} {
		if n := c.work.reasons[code]; n > 0 {
			s.Reasons[code] += n
		}
	}
	for _, state := range worker.States() {
		if state != worker.Terminated {
			s.Nodes[state] = 0
		}
	}
	for _, n := range c.pool.Nodes() {
		s.Nodes[n.State]++
		s.CostPerHour += n.Offering.Price
		if n.State == worker.Terminating && len(n.Containers) > 0 {
			if reason := c.work.item(n.Containers[0]).reason; reason != nil {
				c.noteStall(*reason, n.Since)
			}
		}
	}
}

// watchLine times how long a class has waited on the cloud with no start.
func (c *Core) watchLine(k *class, poolAtWork bool) {
	var cause container.Reason
	for _, r := range k.ranges {
		// Ranges go from the nearest prospect to the furthest, so the last is the root cause.
		if fixFor(r.Reason.Code) != "" && (r.Reason.Code != container.CloudQuota || !poolAtWork) {
			cause = r.Reason
		}
	}
	// A probe is no progress until it has passed what failed.
	if probing := cause.Code == container.Launching || cause.Code == "" && k.stuckOn.Code == container.BootFailing &&
		k.ranges[0].Reason.Code == container.NodeBooting; probing && !k.stuck.IsZero() {
		cause = k.stuckOn
	}
	if k.stuckOn = cause; cause.Code == "" {
		k.stuck = time.Time{}
		return
	}
	k.stuck = cmp.Or(k.stuck, c.now)
	c.noteStall(cause, k.stuck)
}

// noteStall reports one stall for each code, once it has lasted.
func (c *Core) noteStall(cause container.Reason, since time.Time) {
	fix, stalls := fixFor(cause.Code), &c.output.Summary.Stalls
	if fix == "" || !c.passed(since.Add(time.Duration(c.config.StallAfter))) {
		return
	}
	if !slices.ContainsFunc(*stalls, func(s Stall) bool { return s.Code == cause.Code }) {
		*stalls = append(*stalls, Stall{Reason: cause, Fix: fix, Since: since})
	}
}

// fixFor returns what to do about a stall, or "" for a reason that makes none.
func fixFor(code container.ReasonCode) string {
	switch code {
	case container.RateLimited:
		return "raise the limit that the message names"
	case container.CloudThrottled:
		return "lower cloud.rate_limits to what the account allows, or ask the cloud for more"
	case container.CloudQuota:
		return "raise the quota that the message names; if it is one of vCPUs, types of another family would serve too"
	case container.CloudCapacity:
		return "add other types to instance_types, or other subnets"
	case container.Launching, container.CloudError:
		return "see what the cloud answers: berth decisions, and berth cloud check"
	case container.BootFailing:
		return "read a node's log, and check that nodes can reach advertise_url: berth cloud check"
	case container.PreviousAttempt:
		return "find out why the instance does not end: berth decisions"
	default:
		return ""
	}
}

package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// isFault reports whether a reason says that launches go wrong.
func isFault(code container.ReasonCode) bool {
	switch code {
	case container.CloudThrottled, container.CloudQuota, container.CloudCapacity, container.CloudError, container.BootFailing:
		return true
	default:
		return false
	}
}

// isSymptom reports whether a reason is one that any fault leads to, as its probes spend tokens and await answers.
func isSymptom(code container.ReasonCode) bool {
	return code == container.Launching || code == container.RateLimited
}

// watchLine times how long a class has waited on the cloud with no start.
func (c *Core) watchLine(k *class, poolAtWork bool) {
	var cause container.Reason
	for _, r := range k.ranges {
		// Ranges go from the nearest prospect to the furthest, so the last is the root cause.
		if code := r.Reason.Code; isSymptom(code) || isFault(code) && (code != container.CloudQuota || !poolAtWork) {
			cause = r.Reason
		}
	}
	// A probe is no progress until it has passed what failed.
	if probing := cause.Code == container.Launching || cause.Code == container.RateLimited && isFault(k.stuckOn.Code) ||
		cause.Code == "" && k.stuckOn.Code == container.BootFailing && c.awaitsBoot(k.ranges[0].Reason.Code); probing && !k.stuck.IsZero() {
		cause = k.stuckOn
	}
	if k.stuckOn = cause; cause.Code == "" {
		k.stuck = time.Time{}
		return
	}
	k.stuck = cmp.Or(k.stuck, c.now)
	c.noteStall(cause, k.stuck)
}

// awaitsBoot reports whether a line waits for a node that is booting, or for the room that one which failed to boot still holds.
func (c *Core) awaitsBoot(front container.ReasonCode) bool {
	failed := func(n *worker.Node) bool { return n.State == worker.Terminating && n.Joined.IsZero() }
	return front == container.NodeBooting || !locks(front) && slices.ContainsFunc(c.pool.Unsettled(), failed)
}

// findStalls adds the stalls that are on nodes to those of the lines, and hides what follows from another.
func (c *Core) findStalls() {
	silent, since := c.pool.MassSilence()
	if silent > 0 {
		c.noteStall(container.Reason{Code: container.NodesSilent, Message: fmt.Sprintf("%d nodes, most of the pool, have fallen silent together", silent)}, since)
	}
	for _, n := range c.pool.Unsettled() {
		if n.State == worker.Terminating && len(n.Containers) > 0 {
			if reason := c.work.item(n.Containers[0]).reason; reason != nil && reason.Code == container.PreviousAttempt {
				c.noteStall(*reason, n.Since)
			}
		}
	}
	c.work.starting = slices.DeleteFunc(c.work.starting, func(it *item) bool { return !it.isStarting() })
	for _, it := range c.work.starting {
		if silent == 0 && c.lasted(it.moved) {
			c.noteStall(container.Reason{Code: container.Starting, Message: fmt.Sprintf(
				"%s does not start on %s, and no bytes move; its reason gives the phase", it.id, it.node.ID)}, it.moved)
			break
		}
	}
	if stalls := &c.output.Summary.Stalls; slices.ContainsFunc(*stalls, func(s Stall) bool { return isFault(s.Code) }) {
		*stalls = slices.DeleteFunc(*stalls, func(s Stall) bool { return isSymptom(s.Code) })
	}
}

func (it *item) isStarting() bool { return it.reason != nil && it.reason.Code == container.Starting }

func (c *Core) lasted(since time.Time) bool {
	return c.passed(since.Add(time.Duration(c.config.StallAfter)))
}

// noteStall reports one stall for each code, once it has lasted.
func (c *Core) noteStall(cause container.Reason, since time.Time) {
	if stalls := &c.output.Summary.Stalls; c.lasted(since) && find(*stalls, cause.Code) == nil {
		*stalls = append(*stalls, Stall{Reason: cause, Fix: cause.Code.Remedy(), Since: since})
	}
}

func find(stalls []Stall, code container.ReasonCode) *Stall {
	if i := slices.IndexFunc(stalls, func(s Stall) bool { return s.Code == code }); i >= 0 {
		return &stalls[i]
	}
	return nil
}

// notIn returns those of the stalls whose codes are not known.
func notIn(known, stalls []Stall) []Stall {
	return slices.DeleteFunc(slices.Clone(stalls), func(s Stall) bool { return find(known, s.Code) != nil })
}

// resumeStalls has the stored stalls go on, so that a restart neither hides one nor announces it again.
func (c *Core) resumeStalls() {
	for _, k := range c.work.lines {
		for _, s := range c.summary.Stalls {
			waitsOnIt := func(r ReasonRange) bool {
				return r.Reason.Code == s.Code || isSymptom(r.Reason.Code) || s.Code == container.BootFailing && c.awaitsBoot(r.Reason.Code)
			}
			if (isFault(s.Code) || isSymptom(s.Code)) && slices.ContainsFunc(k.ranges, waitsOnIt) {
				k.stuck, k.stuckOn = s.Since, s.Reason
			}
		}
	}
	for _, n := range c.pool.Nodes() {
		for _, it := range c.on(n) {
			it.moved, c.work.starting = c.now, append(c.work.starting, it)
		}
	}
}

package scheduler

// This file decides how long an idle node is kept.
//
// An idle node costs money, but a new one costs a boot, in both money and
// waiting. So a node goes soon unless there is some sign of more work. If the
// operator has set pool.idle_timeout, or the strategy is fast, every node is
// kept for exactly that long instead.

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// minIdleTime lets someone who works by hand find the node still there for their next command.
	minIdleTime = 30 * time.Second

	// assumedFanOut is how much work is expected to follow work of a new kind, as a
	// multiple of all the work that is running or waiting; see [planner.cpusWanted].
	assumedFanOut = 10
)

// terminateTimedOut terminates the nodes that have been idle for long enough,
// but keeps pool.min_idle of them. It asks for a pass when the next one will
// time out. The nodes are in the order of [compareForTermination].
func (p *planner) terminateTimedOut(idle []*node) {
	surplus := len(idle) - p.Pool.MinIdle
	if surplus <= 0 {
		return
	}
	timeouts := p.idleTimeouts(idle)
	for i, n := range idle {
		if surplus == 0 {
			return
		}
		if deadline := n.IdleSince.Add(timeouts[i]); deadline.After(p.Now) {
			p.wakeAt(deadline)
			continue
		}
		p.terminate(n, "")
		surplus--
	}
}

// idleTimeouts returns how long each of the nodes may be idle.
func (p *planner) idleTimeouts(idle []*node) []time.Duration {
	maxTimeout := time.Duration(p.Pool.IdleTimeout)
	timeouts := slices.Repeat([]time.Duration{maxTimeout}, len(idle))
	if p.Forecast == nil || p.Pool.KeepsIdleTimeout() {
		return timeouts
	}

	// Nothing has to be decided until a node has been idle for the minimum.
	var dependants, followers container.CPUs
	if slices.ContainsFunc(idle, func(n *node) bool { return p.Now.Sub(n.IdleSince) >= minIdleTime }) {
		dependants, followers = p.upcomingWork(idle)
	}
	bounded := func(b boots) time.Duration { return min(maxTimeout, max(minIdleTime, p.duration(b))) }

	// The cheapest nodes are last, and are the ones to keep.
	var kept container.CPUs
	for i, n := range slices.Backward(idle) {
		switch {
		case p.Forecast.KeepIdle(n.ID):
			// It keeps the whole of pool.idle_timeout.
		case kept < dependants:
			timeouts[i] = bounded(p.strategy.idleForDependants)
		case kept < followers:
			timeouts[i] = bounded(p.strategy.idleForFollowers)
		default:
			timeouts[i] = minIdleTime
		}
		kept += n.Size.CPUs
	}
	return timeouts
}

// upcomingWork returns the CPUs that are about to be needed: by pending
// containers, and by those that an engine is likely to submit.
func (p *planner) upcomingWork(idle []*node) (dependants, followers container.CPUs) {
	var idleCPUs container.CPUs
	for _, n := range idle {
		idleCPUs += n.Size.CPUs
	}
	dependants = p.Forecast.Dependants(p.Now.Add(p.duration(p.strategy.idleForDependants)))
	followers, known := p.Forecast.Followers(p.Now.Add(p.Forecast.BootTime), idleCPUs)
	if !known {
		followers = assumedFanOut * p.cpusWanted()
	}
	return dependants, followers
}

package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// A mass silence is when most of the nodes in service are silent at once. The
// fault is then probably in the dispatcher's network, and the containers are
// probably still running. So a busy node gets longer before it counts as lost.
const (
	// minNodesForMassSilence keeps one or two failures in a small pool from counting.
	minNodesForMassSilence = 3

	// massSilenceTimeoutFactor multiplies pool.lost_timeout.
	massSilenceTimeoutFactor = 10
)

// RestartDeadlines makes every timeout count from now at the earliest. Call it
// after a period in which agents could not reach the dispatcher, so that nodes
// are not terminated for a silence that was not their fault.
func (p *Pool) RestartDeadlines(now time.Time) {
	p.deadlinesFrom = now
	for _, n := range p.Unsettled() {
		n.timeoutUsed = 0
	}
}

// timeoutStart returns when a timeout that began at t counts from.
func (p *Pool) timeoutStart(t time.Time) time.Time {
	if t.Before(p.deadlinesFrom) {
		return p.deadlinesFrom
	}
	return t
}

// SilentSince returns when pool.lost_timeout began to count for a node whose agent is not connected.
func (p *Pool) SilentSince(n *Node) time.Time { return p.timeoutStart(n.Heard) }

// Expire handles the deadlines that have passed. It gives up on launches that
// have had no answer, and terminates the nodes that did not join in time or
// have been silent for too long.
func (p *Pool) Expire(now time.Time) {
	p.expireLaunches(now)
	p.expireNodes(now)
}

func (p *Pool) expireLaunches(now time.Time) {
	p.pendingLaunches = slices.DeleteFunc(p.pendingLaunches, func(l *Launch) bool { return !l.isPending() })
	for _, l := range p.pendingLaunches {
		if !now.Before(p.launchDeadline(l)) {
			p.failLaunch(now, l, cmp.Or(l.Doubt, &cloud.Error{Message: "the cloud did not answer"}))
		}
	}
}

func (p *Pool) expireNodes(now time.Time) {
	massSilence := p.isMassSilence()
	for _, n := range p.Unsettled() {
		// The mark outlasts the mass silence itself. Idle nodes time out first, and
		// when they have gone, the busy ones may be too few to count as a mass silence.
		n.inMassSilence = !n.isConnected() && (n.inMassSilence || massSilence)

		deadline, ok := p.agentDeadline(n)
		if !ok || now.Before(deadline) {
			continue
		}
		if n.State == Booting {
			p.failBoot(now, n, bootTimeoutCause(n.joinProblem, p.poolConfig.BootTimeout), nil)
		} else {
			p.StartTermination(now, n, lostCause(p.poolConfig.LostTimeout))
		}
	}
}

// NextDeadline returns when [Pool.Expire] will next have something to do. Zero means never.
func (p *Pool) NextDeadline() time.Time {
	var next time.Time
	for _, l := range p.pendingLaunches {
		if l.isPending() {
			next = earliest(next, p.launchDeadline(l))
		}
	}
	for _, n := range p.Unsettled() {
		if deadline, ok := p.agentDeadline(n); ok {
			next = earliest(next, deadline)
		}
	}
	return next
}

// agentDeadline returns the time by which a node's agent must connect, or false if there is no such deadline.
func (p *Pool) agentDeadline(n *Node) (time.Time, bool) {
	if n.isConnected() {
		return time.Time{}, false
	}

	// An operator may hold a node to find out why it is silent. It can be left
	// alone as long as no container depends on it.
	busy := len(n.Containers) > 0
	if n.Held && !busy {
		return time.Time{}, false
	}

	if n.State == Booting {
		return p.joinDeadline(n), true
	}
	if !n.InService() {
		return time.Time{}, false
	}

	timeout := time.Duration(p.poolConfig.LostTimeout)
	if busy && n.inMassSilence {
		timeout *= massSilenceTimeoutFactor
	}
	return p.deadline(n, n.Heard, timeout), true
}

// joinDeadline returns the time by which a booting node's agent must join.
func (p *Pool) joinDeadline(n *Node) time.Time {
	return p.deadline(n, n.Created, time.Duration(p.poolConfig.BootTimeout))
}

func (p *Pool) isMassSilence() bool {
	s := p.summary()
	return s.silent >= minNodesForMassSilence && 2*s.silent > s.inService
}

// MassSilence reports whether most of the pool has fallen silent at once, which
// suggests a fault on the dispatcher's side. If so, it returns how many nodes
// are silent, and when the first of them fell silent. Otherwise it returns zeros.
func (p *Pool) MassSilence() (silent int, since time.Time) {
	if !p.isMassSilence() {
		return 0, time.Time{}
	}
	for _, n := range p.Unsettled() {
		if n.isSilent() {
			silent++
			since = earliest(since, p.SilentSince(n))
		}
	}
	return silent, since
}

// earliest returns the earlier of two times, where the zero time means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// minRetryDelay is the wait after the first failure of a cloud call.
const minRetryDelay = time.Second

// retryDelay returns how long to wait before repeating a cloud call that has
// failed the given number of times. The wait doubles each time, up to 64 seconds.
func retryDelay(failures int) time.Duration {
	const maxDoublings = 6
	return minRetryDelay << min(max(failures-1, 0), maxDoublings)
}

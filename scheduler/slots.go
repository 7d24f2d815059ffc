package scheduler

// This file says how long work may wait for a slot, and what follows from that.
// lookahead.go works out which work gets a slot in that time.

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// maxWaitForSlots bounds the wait for slots; see [planner.deadlineOf].
	maxWaitForSlots boots = 1.5

	// maxShortRuntime is the longest runtime that counts as short. For longer
	// work, a boot is a small part of the cost, and is not worth an extra wait to save.
	maxShortRuntime boots = 3

	// No event tells of a container that fails to end on time, so while work waits
	// for slots, there is a pass every recheckInterval or minRecheckInterval, whichever is longer.
	recheckInterval    boots = 0.05
	minRecheckInterval       = 250 * time.Millisecond
)

// deadlineOf returns how soon a class's containers must be expected to start,
// if no node is to be launched for them. It is zero if they may not wait at all.
//
// The strategy's extra wait counts from when the first of them was queued.
// Otherwise each pass could put the launch off again. After that, they still
// wait for a slot that would come sooner than a new node, but for no longer than
// maxWaitForSlots. So wrong estimates cost at most the extra wait plus maxWaitForSlots.
func (p *planner) deadlineOf(c *class) time.Duration {
	if c.hasDeadline {
		return c.deadline
	}
	c.hasDeadline = true

	waited := p.Now.Sub(p.Forecast.QueuedAt(c.next()))
	extra := p.extraWaitFor(c)
	if waited < extra+p.duration(maxWaitForSlots) {
		c.deadline = p.Forecast.BootTime + max(0, extra-waited)
	}
	return c.deadline
}

// extraWaitFor returns how much longer than a boot a class may wait.
func (p *planner) extraWaitFor(c *class) time.Duration {
	runtime, _ := p.Forecast.Runtime(c.Waiting[c.started:])
	if runtime == 0 || runtime > p.duration(maxShortRuntime) {
		return 0
	}
	onNewNode := p.Forecast.BootTime + runtime
	return min(time.Duration(p.strategy.slowdown*float64(onNewNode)), p.duration(p.strategy.maxExtraWait))
}

// queueIsFarTooLong reports whether so much work waits that the pool will grow
// to its limits whatever slots come free. Looking ahead would then take time and
// change no launch. It judges by the runtimes of a few of the classes.
func (p *planner) queueIsFarTooLong() bool {
	const (
		maxSampledClasses = 32
		safetyFactor      = 2
	)
	supply := safetyFactor * (float64(p.limits.cpus-p.headroom.cpus) + p.maxCPUsWithin(p.headroom))
	if float64(p.unlimitedCPUs) <= supply {
		return false
	}

	// Containers that can run one after another need only part of their CPUs at
	// once. That part is measured on the sample, and applied to the whole queue.
	var cpus, cpusAtOnce float64
	for i := 0; i < len(p.ranked); i += 1 + len(p.ranked)/maxSampledClasses {
		c := p.ranked[i]
		if c.remaining() == 0 {
			continue
		}
		runtime, _ := p.Forecast.Runtime(c.uncovered())
		classCPUs := float64(c.remaining()) * float64(c.Needs.CPUs)
		cpus += classCPUs
		cpusAtOnce += classCPUs / float64(roundsWithin(p.deadlineOf(c), runtime))
	}
	return cpus > 0 && cpusAtOnce/cpus*float64(p.unlimitedCPUs) > supply
}

// roundsWithin returns how many containers can start in one slot, one after
// another, within the given time. A runtime of zero is unknown.
func roundsWithin(available, runtime time.Duration) int {
	if runtime == 0 {
		return 1
	}
	return 1 + int(available/runtime)
}

// addSlotWaits gives its reason to the work that waits for slots.
func (p *planner) addSlotWaits() {
	if !p.hasLookedAhead {
		return
	}
	// The estimate is rounded up, so that a reason changes only every few seconds.
	precision := min(10*time.Second, max(time.Second, (p.Forecast.BootTime/6).Round(time.Second)))
	reasons := map[time.Time]container.Reason{}
	for _, c := range p.ranked {
		if c.awaitingSlots == 0 {
			continue
		}
		by := p.Now.Add(c.lastSlot).Truncate(precision).Add(precision)
		if _, known := reasons[by]; !known {
			reasons[by] = slotSoonReason(by, p.Forecast.BootTime)
		}
		c.waits = append(c.waits, Wait{Count: c.awaitingSlots, Reason: reasons[by], By: by})
	}
	if len(reasons) > 0 {
		p.wakeAt(p.Now.Add(max(minRecheckInterval, p.duration(recheckInterval))))
	}
}

// firstInEachSlot returns the part of a backlog that new nodes need room for at
// once, if the rest is to follow it by the deadline. For example, if there is
// time for three rounds of some containers, a third of them is returned.
func (p *planner) firstInEachSlot(backlog []demand) []demand {
	var first []demand
	slotsWanted := 0.0 // carries fractions of a slot from one class to the next
	for _, d := range backlog {
		spareTime := p.deadlineOf(d.class) - p.Forecast.BootTime
		if spareTime <= 0 {
			first = append(first, d)
			continue
		}

		for containers := d.class.uncovered()[:d.count]; len(containers) > 0; {
			runtime, count := p.Forecast.Runtime(containers)
			slotsWanted += float64(count) / float64(roundsWithin(spareTime, runtime))
			containers = containers[count:]
		}
		if slots := min(d.count, roundUp(slotsWanted)); slots > 0 {
			first = append(first, demand{class: d.class, count: slots})
			slotsWanted -= float64(slots)
		}
	}
	return first
}

package scheduler

// This file keeps nodes from being launched for work that other nodes will reach in time.
//
// Suppose that a boot takes 60 s, and that 100 containers which run for 2 s are
// waiting behind 10 others. New nodes would be ready at 60 s, and the queue would
// have been empty since 20 s. So the pass plays the near future forward with the
// forecast's estimates, and covers each container that would start by its
// class's deadline. To cover a container is to count it as having room, so that no
// node is launched for it. Nothing is tied to a node: the next pass looks again.
//
// An estimate can be wrong, so waiting has a limit. See [planner.deadlineOf].

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

// A lookahead is the state of the future that a pass plays forward. Its times
// count from the time of the pass.
type lookahead struct {
	*planner

	// waiting is the classes that may still be covered, by rank.
	waiting []*class
	// horizon is the latest possible deadline of any of those classes.
	horizon time.Duration

	releases releaseQueue
	// copies holds the nodes as they are in that future, so that the pass's own stay as they are.
	copies map[container.NodeID]*node
}

// A release is a moment at which containers leave a node.
type release struct {
	at    time.Duration
	node  *node
	count int
	each  container.Resources // without the inputs that they share
	// shared frees disk only if these containers are the last on the node to use it.
	shared locality.List
}

// A cover is room on a coming node that the pass has counted on for some containers.
type cover struct {
	node       *node
	class      *class
	containers []container.ID
}

// looksAhead reports whether work may wait for slots in this pass.
func (p *planner) looksAhead() bool { return p.Forecast != nil && p.strategy.waitsForSlots }

// waitForSlots covers the work that ready and coming nodes are expected to reach
// in time. It does nothing if it is called again.
func (p *planner) waitForSlots() {
	if !p.looksAhead() || p.hasLookedAhead {
		return
	}
	if p.queueIsFarTooLong() {
		return
	}
	p.hasLookedAhead = true
	l := p.newLookahead()
	if len(l.waiting) == 0 {
		return
	}

	for _, ending := range p.Forecast.Endings(p.Now.Add(l.horizon)) {
		if n := l.readyNode(ending.Node); n != nil {
			l.expect(release{at: ending.At.Sub(p.Now), node: n, count: 1, each: ending.Resources, shared: ending.SharedInputs})
		}
	}
	for _, start := range p.plan.Starts {
		if n := l.readyNode(start.Node); n != nil {
			l.expectEnds(n, 0, &p.Classes[start.Class], []container.ID{start.Container})
		}
	}
	for _, c := range p.covers {
		// A node that is late is expected at any moment.
		readyIn := max(0, c.node.Launched.Add(p.Forecast.BootTime).Sub(p.Now))
		l.expectEnds(l.copyOf(c.node), readyIn, c.class.Class, c.containers)
	}
	l.run()
}

// waitForSlotsOnNewNodes covers the work that can follow other work on nodes that have just been planned.
func (p *planner) waitForSlotsOnNewNodes(covers []cover) {
	l := p.newLookahead()
	for _, c := range covers {
		l.expectEnds(c.node, p.Forecast.BootTime, c.class.Class, c.containers)
	}
	l.run()
}

func (p *planner) newLookahead() *lookahead {
	waiting := p.classesAllowedToLaunch()
	for len(waiting) > 0 && waiting[0].eligible() == 0 {
		waiting = waiting[1:]
	}
	return &lookahead{
		planner: p,
		waiting: slices.Clone(waiting),
		horizon: p.duration(1 + p.strategy.maxExtraWait),
	}
}

// readyNode returns the future copy of a ready node, or nil if waiting work cannot count on that node.
func (l *lookahead) readyNode(id container.NodeID) *node {
	if future := l.copies[id]; future != nil {
		return future
	}
	i, found := slices.BinarySearchFunc(l.Nodes, id, func(n Node, id container.NodeID) int { return cmp.Compare(n.ID, id) })
	if !found || l.Nodes[i].Phase != Ready {
		return nil
	}

	// The pass has working state only for the nodes that had room, or were expensive.
	n := l.trackedReadyNode(id)
	if n == nil {
		n = l.track(&l.Nodes[i])
	}
	if n == l.reserved.node || n.beingReplaced || l.hasBeenExpensiveTooLong(n) {
		return nil
	}
	return l.copyOf(n)
}

func (l *lookahead) copyOf(n *node) *node {
	if l.copies == nil {
		l.copies = map[container.NodeID]*node{}
	}
	future := l.copies[n.ID]
	if future == nil {
		future = new(*n)
		l.copies[n.ID] = future
	}
	return future
}

func (l *lookahead) expect(r release) {
	if r.at <= l.horizon {
		heap.Push(&l.releases, r)
	}
}

// expectEnds adds the releases of containers that start on a node at the given
// time. A container with no estimate is taken to run for ever.
func (l *lookahead) expectEnds(n *node, start time.Duration, c *Class, containers []container.ID) {
	for len(containers) > 0 {
		runtime, count := l.Forecast.Runtime(containers)
		if runtime > 0 {
			l.expect(release{at: start + runtime, node: n, count: count, each: c.ownResources(), shared: c.SharedInputs})
		}
		containers = containers[count:]
	}
}

// run gives each release's room to the waiting work, in order of time.
func (l *lookahead) run() {
	for len(l.releases) > 0 && len(l.waiting) > 0 {
		r := heap.Pop(&l.releases).(release)
		r.node.free = r.node.free.Plus(r.count, r.each)
		r.node.countSharedInputs(-r.count, r.shared)
		r.node.slots += r.count
		l.fill(r.node, r.at)
	}
}

// fill gives a node's free room at one moment to the best-ranked work that fits.
func (l *lookahead) fill(n *node, now time.Duration) {
	isDone := func(c *class) bool { return c.eligible() == 0 || l.deadlineOf(c) <= now }

	visited := 0
	skipped := 0
	for _, c := range l.waiting {
		if n.isFull() || skipped > maxSkippedClasses {
			break
		}
		visited++
		if c.eligible() == 0 {
			continue
		}
		covered := c.covered
		for !isDone(c) && n.hasRoomFor(c) {
			l.coverNext(c, n, now)
		}
		if c.covered == covered {
			skipped++
		}
	}
	l.waiting = deleteFromFront(l.waiting, visited, isDone)
}

// coverNext covers a class's next containers that share the same runtime estimate,
// as many as the node has room for.
func (l *lookahead) coverNext(c *class, n *node, now time.Duration) {
	runtime, alike := l.Forecast.Runtime(c.uncovered()[:c.eligible()])
	atOnce := min(alike, n.roomFor(c))
	n.give(atOnce, c)

	// A million very short containers would need a million releases. So if there
	// are enough of them to fill every node several times, one release stands for
	// several rounds of containers that use this room one after another.
	rounds := 1
	if runtime > 0 {
		roundsInTime := roundsWithin(l.deadlineOf(c)-now, runtime)
		roundsForAllNodes := alike / (atOnce * (len(l.releases) + 1))
		rounds = max(1, min(roundsInTime, roundsForAllNodes))
		end := now + time.Duration(rounds)*runtime
		l.expect(release{at: end, node: n, count: atOnce, each: c.ownResources(), shared: c.SharedInputs})
	}

	c.cover(rounds * atOnce)
	c.awaitingSlots += rounds * atOnce
	c.lastSlot = max(c.lastSlot, now+time.Duration(rounds-1)*runtime)
}

// A releaseQueue is a [heap.Interface] with the earliest release first.
type releaseQueue []release

func (q releaseQueue) Len() int           { return len(q) }
func (q releaseQueue) Less(i, j int) bool { return q[i].at < q[j].at }
func (q releaseQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *releaseQueue) Push(r any)        { *q = append(*q, r.(release)) }

func (q *releaseQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

package core

import (
	"cmp"
	"slices"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// work is the containers that have not ended.
type work struct {
	groups        []*group // in order of id; finished ones linger until they are half
	finished      int      // of groups
	classes       map[ClassKey]*class
	lines         []*class // the classes in which someone stands, or stood, in line
	unsettled     []*class // those of them that have been disturbed
	unsatisfiable []*class // those of them that the last pass found nothing to fit
	states        map[container.State]int
	reasons       map[container.ReasonCode]int // containers' own
	shares        shares
	spells        spells
	lastID        container.ID
	lastGroup     container.GroupID
	lastClass     ClassID

	starting    []*item  // all that are, and some that were
	ended       []*item  // in this event, of groups that have dependants
	named       int      // see namedFailures
	firstChecks []*group // to check in this step
	checks      dueChecks
	behind      map[EventLog]*EventLogBehind // those noted in this step
}

type group struct {
	StoredGroup
	items      []item // one for each of Span
	unfinished int
	failure    *item       // one that did not complete, if any
	waiting    *waiting    // nil if it has no dependencies
	dependants *dependants // nil if it has had none
}

// An item is one container. It has ended if it has no class, and then its state
// is known only if that is not complete.
type item struct {
	id            container.ID
	group         *group
	class         *class
	*placement    // nil unless it is on a node
	reason        *container.Reason
	spell         *spell // its latest
	state         container.State
	cost          float64 // of the attempts that are over
	attempts      int32
	faults        int32
	interruptions int16
	awaits        Awaits
	cancelling    bool
}

// A placement is what a container has only while it is on a node.
type placement struct {
	node            *worker.Node
	placed, started time.Time
	bytes           int64     // that its start has moved
	moved, worded   time.Time // when they last grew, and when its reason last said how many
}

// inLine reports whether the container is the scheduler's to place and explain.
func (it *item) inLine() bool {
	return it.class != nil && it.placement == nil && it.state != container.Pending
}

func (it *item) status() Status {
	s := Status{State: it.state, Class: it.class.ID, Awaits: it.awaits, Attempts: int(it.attempts), Faults: int(it.faults),
		Interruptions: int(it.interruptions), Cancelling: it.cancelling, Bill: it.bill()}
	if it.placement != nil {
		s.Node, s.Started = it.node.ID, it.started
	}
	if it.reason != nil {
		s.Reason = *it.reason
	}
	return s
}

func (it *item) bill() Bill {
	if it.placement == nil {
		return Bill{Cost: it.cost}
	}
	return Bill{Cost: it.cost, Rate: it.node.Offering.Share(it.class.Needs.Resources, it.node.Size), Placed: it.placed}
}

// item returns an unfinished container, or nil.
func (w *work) item(id container.ID) *item {
	i, exact := slices.BinarySearchFunc(w.groups, id, func(g *group, id container.ID) int { return cmp.Compare(g.First, id) })
	if !exact {
		i--
	}
	if i < 0 {
		return nil
	}
	if g := w.groups[i]; int(id-g.First) < len(g.items) && g.items[id-g.First].class != nil {
		return &g.items[id-g.First]
	}
	return nil
}

func (w *work) group(id container.GroupID) *group {
	if i, ok := slices.BinarySearchFunc(w.groups, id, func(g *group, id container.GroupID) int { return cmp.Compare(g.Group, id) }); ok {
		return w.groups[i]
	}
	return nil
}

func (w *work) addGroup(stored StoredGroup) *group {
	g := &group{StoredGroup: stored, items: make([]item, stored.Count)}
	if stored.Dependencies != nil {
		g.waiting = &waiting{}
	}
	w.groups = append(w.groups, g)
	return g
}

// admit counts a container in. Every change to one lies between a withdraw and
// an admit, which keep the counts and the lines true.
func (w *work) admit(it *item) {
	it.class.members++
	it.group.unfinished++
	w.tally(it, 1)
}

func (w *work) withdraw(it *item) {
	it.class.members--
	it.group.unfinished--
	w.tally(it, -1)
}

func (w *work) tally(it *item, n int) {
	w.states[it.state] += n
	if it.reason != nil {
		w.reasons[it.reason.Code] += n
	}
	if it.waits() {
		it.spell.count += n
	}
	if it.inLine() {
		w.disturb(it)
	}
}

// update changes a container that goes on, and records its new status.
func (c *Core) update(it *item, note string, change func()) {
	was, state, waited := it.class, it.state, it.waits()
	c.work.withdraw(it)
	if change(); it.waits() && !waited {
		it.spell = c.work.spells.at(c.now)
	}
	c.work.admit(it)
	c.work.retire(was)
	c.record(it, state, it.status(), note)
}

// finish ends a container. ending holds its state, and what is known of how it ended.
func (c *Core) finish(it *item, ending Status) {
	s := it.status()
	s.State, s.Outcome, s.ExitCode = ending.State, ending.Outcome, ending.ExitCode
	s.Reason, s.Cancelling = container.Reason{}, false
	s.Started, s.Ended = cmp.Or(s.Started, ending.Started), cmp.Or(ending.Ended, c.now)
	s.Bill = Bill{Cost: s.Total(s.Ended)}
	s.Awaits = AwaitsNothing
	c.record(it, it.state, s, "")

	w := &c.work
	w.withdraw(it)
	if s.Outcome.Code == container.OutcomeAttemptsExhausted {
		c.vacate(it, ChargeLost, s.Ended)
	} else {
		c.vacate(it, ChargeWork, s.Ended)
	}
	w.states[s.State]++
	w.retire(it.class)
	g := it.group
	if it.class, it.reason, it.state, it.awaits = nil, nil, s.State, AwaitsNothing; it.failed() {
		g.noteFailure(it.id, it.state)
	}
	if g.unfinished == 0 {
		w.finished++
	}
	if g.dependants != nil {
		w.ended = append(w.ended, it)
	}
}

// vacate takes a withdrawn container off its node, if it is on one.
func (c *Core) vacate(it *item, kind ChargeKind, ended time.Time) {
	if it.placement != nil {
		c.charge(it, kind, ended)
		c.pool.Release(c.now, it.node, it.id, it.class.Needs.Resources)
		c.work.shares.add(c.now, it.class.Owner, -it.class.Needs.CPUs)
		it.cost, it.placement = it.bill().Total(c.now), nil
	}
}

func (c *Core) record(it *item, was container.State, s Status, note string) {
	c.output.Changes.Transitions = AppendTransition(c.output.Changes.Transitions, &Transition{First: it.id, Last: it.id, Status: s, Was: was, Note: note})
	if was != s.State {
		c.noteForLog(it.group)
	}
}

func (w *work) dropFinishedGroups() {
	if 2*w.finished > len(w.groups) {
		w.groups, w.finished = slices.DeleteFunc(w.groups, func(g *group) bool { return g.unfinished == 0 }), 0
	}
}

// classFor returns the class with the given key, and makes it if need be.
func (c *Core) classFor(key ClassKey) *class {
	w := &c.work
	if w.classes[key] == nil {
		w.lastClass++
		w.classes[key] = &class{Class: Class{ID: w.lastClass, ClassKey: key}}
		c.output.Changes.Classes = append(c.output.Changes.Classes, w.classes[key].Class)
	}
	return w.classes[key]
}

// retire forgets a class that has no unfinished container.
func (w *work) retire(k *class) {
	if k.members == 0 {
		delete(w.classes, k.ClassKey)
	}
}

package core

import (
	"fmt"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// namedFailures is how many containers of one step are told the id of their own
// failed parent. The rest are told its group, and so share their stored rows.
const namedFailures = 256

// waiting is the live state of a group's dependencies.
type waiting struct {
	parentsLeft int    // of After
	each        *group // that has Each; nil if all of that is known to be complete
	reasons     [AwaitsGate + 1]*container.Reason

	checking bool // a check is in flight, or is in work.checks
	asked    time.Time
	problems [AwaitsGate + 1]problem
}

// dependants is the groups that wait for a group, or for some of it.
type dependants struct {
	onAll, onEach []*group
	onOne         map[container.ID][]*group
}

func (g *group) awaited() *dependants {
	if g.dependants == nil {
		g.dependants = &dependants{onOne: map[container.ID][]*group{}}
	}
	return g.dependants
}

func (g *group) at(id container.ID) *item { return &g.items[id-g.First] }

// failed reports whether the container has ended other than complete.
func (it *item) failed() bool { return it.state.Ended() && it.state != container.Complete }

func (it *item) held() bool { return it.reason != nil && it.reason.Code == container.Held }

// first returns the dependency that a new container begins with.
func first(d *Dependencies) Awaits {
	switch {
	case d == nil:
		return AwaitsNothing
	case len(d.After) > 0:
		return AwaitsParents
	case d.Each != nil:
		return AwaitsOwnParent
	case len(d.Files) > 0:
		return AwaitsFiles
	default:
		return AwaitsGate
	}
}

// reasonFor is the same for all of the group, so that neighbours share their
// stored rows. Whoever shows it fills in {index}.
func (g *group) reasonFor(awaits Awaits) *container.Reason {
	w, d := g.waiting, g.Dependencies
	if w.reasons[awaits] != nil {
		return w.reasons[awaits]
	}
	var what string
	switch awaits {
	case AwaitsParents:
		what = allOf(d.After, parentName) + " to complete"
	case AwaitsOwnParent:
		what = "index {index} of " + call(*d.Each, d.Each.Group) + " to complete"
	case AwaitsFiles:
		what = allOf(d.Files, func(name string) string { return name }) + " to exist"
	default:
		what = fmt.Sprintf("the gate %q to let index {index} start", d.Gate)
	}
	if text := w.problems[awaits].text; text != "" {
		what += ", and the last check failed: " + text
	}
	w.reasons[awaits] = &container.Reason{Code: container.Dependency, Message: "it waits for " + what + "; berth release overrides that"}
	return w.reasons[awaits]
}

// allOf words things of which some may be there already.
func allOf[T any](items []T, word func(T) string) string {
	const shown = 5
	if len(items) == 1 {
		return word(items[0])
	}
	return "all of " + listOf(items, shown, ", ", word)
}

// resume gives a withdrawn container that is not held the state that its dependencies leave it.
func (it *item) resume() {
	if it.state, it.reason = container.Queued, nil; it.awaits != AwaitsNothing {
		it.state, it.reason = container.Pending, it.group.reasonFor(it.awaits)
	}
}

// link makes a group's parents know of it, and acts on those that have ended.
// ended has the groups with failures that are no longer in memory.
func (c *Core) link(g *group, ended map[container.GroupID]*group) {
	find := func(p Parent) *group {
		if live := c.work.group(p.Group); live != nil {
			return live
		}
		return ended[p.Group]
	}
	for _, p := range g.Dependencies.After {
		c.linkAfter(g, p, find(p))
	}
	if p := g.Dependencies.Each; p != nil {
		if parent := find(*p); parent != nil {
			g.waiting.each, parent.awaited().onEach = parent, append(parent.awaited().onEach, g)
			for id := p.First; id <= p.Last; id++ {
				if parent.at(id).failed() {
					c.parentEnded(g, parent.at(id))
				}
			}
		}
	}
	c.advanceAll(g)
}

func (c *Core) linkAfter(g *group, p Parent, parent *group) {
	switch one := p.First == p.Last; {
	case parent == nil:
	case one && parent.at(p.First).failed():
		c.failAll(g, parent.at(p.First))
	case one && parent.at(p.First).class != nil:
		g.waiting.parentsLeft++
		parent.awaited().onOne[p.First] = append(parent.awaited().onOne[p.First], g)
	case one:
	case parent.failure != nil:
		c.failAll(g, parent.failure)
	case parent.unfinished > 0:
		g.waiting.parentsLeft++
		parent.awaited().onAll = append(parent.awaited().onAll, g)
	}
}

// settleDependants acts on the ends of containers that others wait for, and on the ends that those lead to.
func (c *Core) settleDependants() {
	w := &c.work
	for i := 0; i < len(w.ended); i++ {
		it := w.ended[i]
		parent, d := it.group, it.group.dependants
		c.parentsEnded(d.onOne[it.id], it)
		delete(d.onOne, it.id)
		for _, g := range d.onEach {
			c.parentEnded(g, it)
		}
		if parent.failure != nil {
			it = parent.failure
		}
		if parent.failure != nil || parent.unfinished == 0 {
			c.parentsEnded(d.onAll, it)
			d.onAll = nil
		}
	}
	w.ended, w.named = nil, 0
}

// parentsEnded acts on the end of one of the groups' After.
func (c *Core) parentsEnded(groups []*group, parent *item) {
	for _, g := range groups {
		if parent.failed() {
			c.failAll(g, parent)
		} else if g.waiting.parentsLeft--; g.waiting.parentsLeft == 0 {
			c.advanceAll(g)
		}
	}
}

// parentEnded acts on the end of a container that may be one of g's Each.
func (c *Core) parentEnded(g *group, parent *item) {
	p := g.Dependencies.Each
	if parent.id < p.First || parent.id > p.Last {
		return
	}
	switch it := &g.items[parent.id-p.First]; {
	case it.awaits == AwaitsNothing:
	case !parent.failed():
		c.advance(it)
	case c.work.named < namedFailures:
		c.work.named++
		c.finish(it, orphaned(call(*p, parent.id), parent.state))
	default:
		c.finish(it, orphaned("its own index of "+call(*p, p.Group), parent.state))
	}
}

func (c *Core) failAll(g *group, parent *item) {
	if g.waiting.parentsLeft < 0 {
		return // an earlier parent has failed them
	}
	g.waiting.parentsLeft = -len(g.Dependencies.After) - 1
	name := parent.id.String()
	for _, p := range g.Dependencies.After {
		if p.First <= parent.id && parent.id <= p.Last {
			name = call(p, parent.id)
		}
	}
	ending := orphaned(name, parent.state)
	for i := range g.items {
		if it := &g.items[i]; it.awaits != AwaitsNothing {
			c.finish(it, ending)
		}
	}
}

func orphaned(parent string, state container.State) Status {
	how := "failed"
	if state == container.Cancelled {
		how = "was cancelled"
	}
	return Status{State: container.Cancelled, Outcome: container.Outcome{Code: container.OutcomeDependencyFailed,
		Message: fmt.Sprintf("it waited for %s, which %s", parent, how)}}
}

func (c *Core) advanceAll(g *group) {
	for i := range g.items {
		c.advance(&g.items[i])
	}
}

// advance moves a container past the parents that are complete.
func (c *Core) advance(it *item) {
	if it.awaits != AwaitsNothing {
		c.await(it, it.awaits)
	}
}

// await moves a container to the first dependency, from the given one on, that it has yet to wait for.
func (c *Core) await(it *item, from Awaits) {
	next := it.group.pending(it, from)
	if next >= AwaitsFiles {
		c.wantCheck(it.group)
	}
	if next != it.awaits {
		c.update(it, "", func() {
			if it.awaits = next; !it.held() {
				it.resume()
			}
		})
	}
}

func (g *group) pending(it *item, from Awaits) Awaits {
	w, d := g.waiting, g.Dependencies
	unmet := func(own *item) bool { return own.class != nil || own.failed() }
	switch {
	case from <= AwaitsParents && w.parentsLeft != 0:
		return AwaitsParents
	case from <= AwaitsOwnParent && w.each != nil && unmet(w.each.at(d.Each.First+it.id-g.First)):
		return AwaitsOwnParent
	case from <= AwaitsFiles && len(d.Files) > 0:
		return AwaitsFiles
	case from <= AwaitsGate && d.Gate != "":
		return AwaitsGate
	default:
		return AwaitsNothing
	}
}

// remembered returns the ancestors that have failures and are no longer in memory, as groups.
func (c *Core) remembered(ancestors []ParentGroup) (map[container.GroupID]*group, error) {
	ended := map[container.GroupID]*group{}
	for _, a := range ancestors {
		switch {
		case c.work.group(a.Group) != nil:
		case !a.Ended:
			return nil, ErrStaleParents
		case len(a.Failures) > 0:
			g := &group{StoredGroup: StoredGroup{Span: a.Span}, items: make([]item, a.Count)}
			for _, run := range a.Failures {
				for id := run.First; id <= run.Last; id++ {
					g.noteFailure(id, run.State)
				}
			}
			ended[a.Group] = g
		}
	}
	return ended, nil
}

// noteFailure keeps what dependants need to know of a container that did not complete.
func (g *group) noteFailure(id container.ID, state container.State) {
	it := g.at(id)
	if it.id, it.state = id, state; g.failure == nil {
		g.failure = it
	}
}

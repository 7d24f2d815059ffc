package core

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// unsatisfiableFor is how long a container waits for settings that can hold it.
const unsatisfiableFor = time.Hour

func heldReason() *container.Reason {
	return &container.Reason{Code: container.Held, Message: "it is held; berth release lets it go"}
}

func (c *Core) applySubmit(e Submit) Answer {
	for i := range e.Requests {
		if problem := c.impossible(&e.Requests[i]); problem != nil {
			return Answer{Err: problem.Under(fmt.Sprintf("containers[%d]", i))}
		}
	}
	dependencies, problem := c.resolve(e)
	if problem != nil {
		return Answer{Err: problem}
	}
	ended, err := c.remembered(e.ParentGroups)
	if err != nil {
		return Answer{Err: err}
	}
	spans := make([]Span, len(e.Requests))
	c.output.Changes.Groups = slices.Grow(c.output.Changes.Groups, len(spans))
	for i := range e.Requests {
		spans[i] = c.submit(&e.Requests[i], dependencies[i])
	}
	for _, g := range c.work.groups[len(c.work.groups)-len(spans):] {
		if g.waiting != nil {
			c.link(g, ended)
		}
	}
	if e.Receipt != nil {
		receipt := *e.Receipt
		receipt.FirstGroup, receipt.Groups = spans[0].Group, len(spans)
		c.output.Changes.Receipts = append(c.output.Changes.Receipts, receipt)
	}
	return Answer{Groups: spans}
}

func (c *Core) submit(r *container.Request, d *Dependencies) Span {
	w := &c.work
	w.lastGroup++
	g := w.addGroup(StoredGroup{Span: Span{Group: w.lastGroup, First: w.lastID + 1, Count: r.Count},
		MaxAttempts: r.MaxAttempts, EventLog: EventLogOf(r.Owner, r.EventLog), Dependencies: d})
	like := item{group: g, spell: w.spells.at(c.now), awaits: first(d), class: c.classFor(ClassKey{Owner: r.Owner, Priority: r.Priority, Needs: r.Needs()})}
	if like.resume(); r.Hold {
		like.state, like.reason = container.Pending, heldReason()
	}
	for i := range g.items {
		w.lastID++
		g.items[i] = like
		g.items[i].id = w.lastID
		w.admit(&g.items[i])
	}
	c.output.Changes.Groups = append(c.output.Changes.Groups, Group{StoredGroup: g.StoredGroup, Request: r, Status: like.status()})
	c.noteForLog(g)
	return g.Span
}

// impossible says why no node could ever run r, or returns nil.
func (c *Core) impossible(r *container.Request) *document.Error {
	needs := r.Needs()
	if limit := c.config.Owners[r.Owner].MaxCPUs; limit > 0 && needs.CPUs > limit {
		return document.Errorf("resources.cpus", "%s is over owners.%s.max_cpus, which is %s; ask for less, or raise that", needs.CPUs, r.Owner, limit)
	}
	if len(c.catalog.Gaps) > 0 {
		return nil // a type that is not known yet may hold it
	}
	var most container.Resources
	suited := func(o cloud.Offering) bool { return o.Suits(needs) }
	for _, o := range c.catalog.Offerings {
		if suited(o) {
			size := c.largest(o)
			if size.Holds(needs.Resources) {
				return nil
			}
			most = most.Max(size)
		}
	}
	const fix = "ask for less, or add a larger type to instance_types"
	const tooMuch = "%v is more than any instance type has (the most is %v); " + fix
	switch {
	case !slices.ContainsFunc(c.catalog.Offerings, func(o cloud.Offering) bool { return needs.Zones.Allow(o.Zone) }):
		return document.Errorf("zones", "no subnet is in %s; name other zones, or add one to cloud.ec2.subnets", needs.Zones)
	case !slices.ContainsFunc(c.catalog.Offerings, suited):
		return document.Errorf("arch", "no instance type is %s; ask for another architecture, or add such a type to instance_types", needs.Arch)
	case needs.CPUs > most.CPUs:
		return document.Errorf("resources.cpus", tooMuch, needs.CPUs, most.CPUs)
	case needs.Memory > most.Memory:
		return document.Errorf("resources.memory", tooMuch, needs.Memory, most.Memory.Rounded())
	case needs.Disk > most.Disk:
		problem := document.Errorf("resources.disk", tooMuch, needs.Disk, most.Disk.Rounded())
		if len(r.Inputs) > 0 {
			problem.Problem += " (it is raised to hold the inputs)"
		}
		return problem
	case needs.GPUs > most.GPUs:
		return document.Errorf("resources.gpus", tooMuch, needs.GPUs, most.GPUs)
	default:
		return document.Errorf("resources", "no one instance type has all of %s; "+fix, needs.Resources)
	}
}

func (c *Core) applyChange(e Change) Answer {
	count, held := 0, heldReason()
	for it := range c.work.matching(e.Match) {
		if !appliesTo(e.Verb, it) {
			continue
		}
		if count++; e.DryRun {
			continue
		}
		switch e.Verb {
		case Cancel:
			c.cancel(it)
		case Hold:
			c.update(it, "", func() { it.state, it.reason = container.Pending, held })
		case Release:
			c.release(it)
		case Prioritize:
			c.prioritize(it, e.Priority)
		}
	}
	return Answer{Count: count}
}

func appliesTo(v Verb, it *item) bool {
	switch v {
	case Hold:
		return it.inLine() || it.awaits != AwaitsNothing && !it.held()
	case Release:
		return it.state == container.Pending
	default:
		return !it.cancelling
	}
}

// release lifts a hold, and else overrides the dependencies. So a container
// that is held and released is as it would have been.
func (c *Core) release(it *item) {
	if it.held() || it.awaits == AwaitsNothing {
		c.update(it, "released", it.resume)
		c.advance(it)
		return
	}
	c.update(it, "released from its dependencies", func() { it.awaits = AwaitsNothing; it.resume() })
}

func (c *Core) prioritize(it *item, priority int) {
	if key := it.class.ClassKey; key.Priority != priority {
		key.Priority = priority
		c.update(it, "its priority was changed", func() { it.class = c.classFor(key) })
	}
}

// cancel ends a container at once if it is on no node, and otherwise when its
// attempt is known to be over.
func (c *Core) cancel(it *item) {
	if it.placement == nil {
		c.finish(it, cancelled())
		return
	}
	c.update(it, "cancelled; its node is told to stop it", func() { it.cancelling = true })
	c.order(it.node, Order{Kind: OrderStop, Attempt: it.attempt()})
}

func cancelled() Status {
	return Status{State: container.Cancelled, Outcome: container.Outcome{Code: container.OutcomeCancelled, Message: "it was cancelled"}}
}

// matching yields the unfinished containers that s selects, in order of id.
func (w *work) matching(s Selector) iter.Seq[*item] {
	groups := slices.Compact(slices.Sorted(slices.Values(s.Groups)))
	return func(yield func(*item) bool) {
		for it := range w.candidates(s.IDs, groups) {
			_, inGroup := slices.BinarySearch(groups, it.group.Group)
			matches := (inGroup || len(groups) == 0) && (s.Owner == "" || s.Owner == it.class.Owner) && (s.State == "" || s.State == it.state)
			if matches && !yield(it) {
				return
			}
		}
	}
}

// candidates yields the containers with the given ids, or else those of the
// given groups, or else all.
func (w *work) candidates(ids []container.ID, groupIDs []container.GroupID) iter.Seq[*item] {
	groups := w.groups
	if len(ids)+len(groupIDs) > 0 {
		groups = nil
	}
	for _, id := range groupIDs {
		if g := w.group(id); g != nil && len(ids) == 0 {
			groups = append(groups, g)
		}
	}
	return func(yield func(*item) bool) {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			if it := w.item(id); it != nil && !yield(it) {
				return
			}
		}
		for _, g := range groups {
			for i := range g.items {
				if it := &g.items[i]; it.class != nil && !yield(it) {
					return
				}
			}
		}
	}
}

// failUnsatisfiable ends the lines that nothing has fitted for too long.
func (c *Core) failUnsatisfiable() {
	defer func() { c.work.unsatisfiable = nil }()
	for _, k := range c.work.unsatisfiable {
		if c.now.Before(k.explained.Add(unsatisfiableFor)) {
			continue
		}
		k.settle()
		outcome := container.Outcome{Code: container.OutcomeUnsatisfiable, Message: k.ranges[0].Reason.Message}
		for _, id := range k.line {
			c.finish(c.work.item(id), Status{State: container.Failed, Outcome: outcome})
		}
	}
}

func (k *class) unsatisfiable() bool {
	return len(k.ranges) > 0 && k.ranges[0].Reason.Code == container.Unsatisfiable
}

package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// marks is what the last pass said of nodes, so that only news is recorded.
type marks struct {
	dear       map[container.NodeID]time.Time // since when
	passedOver []container.NodeID
	reserved   scheduler.Reservation
	rest       *rest // nil if it had anyone to provide for
}

// A rest is a pass that found nothing to do. Until something changes, so would the next.
type rest struct {
	pool  int       // its revision
	until time.Time // zero for ever
}

// scratch is the memory that each pass takes over from the last.
type scratch struct {
	classes []scheduler.Class
	nodes   []scheduler.Node // in order of id
	menu    []UsableSize
}

// pass asks the scheduler for a plan, and carries it out.
func (c *Core) pass() {
	w := &c.work
	w.settleLines()
	offers := c.offers()
	c.noteMenu(offers)
	c.output.Summary.Reasons = map[container.ReasonCode]int{}
	defer w.dropFinishedGroups()
	unwanted, revision := len(w.lines) == 0 && c.config.Pool.MinIdle == 0, c.pool.Revision()
	if r := c.marks.rest; unwanted && r != nil && r.pool == revision && (r.until.IsZero() || !c.passed(r.until)) {
		return
	}
	plan := scheduler.Decide(c.snapshot(offers))

	c.start(plan.Starts)
	for _, l := range plan.Launches {
		c.launch(l)
	}
	for _, end := range plan.Ends {
		c.endIdle(end)
	}
	c.heedPool()
	c.noteExceptions(plan)
	c.explainLines(plan.Waits)

	if c.wakeAt(plan.Wake); unwanted {
		c.marks.rest = &rest{revision, plan.Wake}
	}
	if plan.Starved {
		c.starve(cloud.OpLaunch)
		c.wakeAt(later(c.calls.limiter.Next(c.now, cloud.OpLaunch), c.now.Add(time.Microsecond)))
	} else {
		delete(c.calls.starved, cloud.OpLaunch)
	}
}

func (c *Core) snapshot(offers []scheduler.Offer) scheduler.Snapshot {
	spare := container.Request{}
	c.config.Fill(&spare)
	s := scheduler.Snapshot{Now: c.now, Pool: c.config.Pool, Owners: c.config.Owners, Use: c.work.shares.present,
		Recent: func(owner string) float64 { return c.work.shares.mean(c.now, owner) },
		Offers: offers, Budget: c.budget(), Spare: spare.Needs(), Unlisted: c.unlisted(), DearSince: c.marks.dear,
		Classes: slices.Grow(c.scratch.classes[:0], len(c.work.lines))[:len(c.work.lines)], Nodes: c.viewNodes()}
	for i, k := range c.work.lines {
		s.Classes[i] = scheduler.Class{Owner: k.Owner, Priority: k.Priority, Needs: k.Needs, Waiting: k.line}
	}
	c.scratch.classes = s.Classes
	return s
}

// start begins the planned attempts, with one decision for each node that gets any.
func (c *Core) start(starts []scheduler.Start) {
	var decisions []Decision
	index := map[container.NodeID]int{}
	for _, s := range starts {
		n := c.pool.Node(s.Node)
		i, ok := index[s.Node]
		if !ok {
			i, index[s.Node] = len(decisions), len(decisions)
			decisions = append(decisions, c.placement(n, s.Container))
		}
		d := &decisions[i]
		d.Count, d.First, d.Last = d.Count+1, min(d.First, s.Container), max(d.Last, s.Container)
		c.begin(c.work.item(s.Container), n)
	}
	for _, d := range decisions {
		d.Message = fmt.Sprintf("%s had room for %s", d.Node, plural(d.Count, "container"))
		c.decide(d)
	}
}

// placement opens the decision to put work on n.
func (c *Core) placement(n *worker.Node, first container.ID) Decision {
	d := Decision{Action: "reuse", Reason: "free_slot", Node: n.ID, Type: n.Offering.Type, First: first}
	switch {
	case n.Joined.Equal(c.now):
		d.Action, d.Reason = "place", "new_node"
	case n.State == worker.Idle:
		d.Reason = "idle_node"
	}
	return d
}

// noteExceptions records the two cases in which free capacity is not used first.
func (c *Core) noteExceptions(plan scheduler.Plan) {
	last := c.marks
	c.marks = marks{passedOver: plan.PassedOver, dear: make(map[container.NodeID]time.Time, len(plan.Dear))}
	for _, id := range plan.Dear {
		c.marks.dear[id] = cmp.Or(last.dear[id], c.now)
	}
	for _, id := range plan.PassedOver {
		if n := c.pool.Node(id); !slices.Contains(last.passedOver, id) {
			c.decideOn(n, "pass_over", worker.Cause{Code: "max_price_factor", Message: fmt.Sprintf(
				"at %.4g an hour it costs over pool.max_price_factor (%g) times the cheapest way to run the work that it would take",
				n.Offering.Price, c.config.Pool.MaxPriceFactor)})
		}
	}
	if r := plan.Reserved; r != nil {
		if c.marks.reserved = *r; *r != last.reserved {
			c.decide(Decision{Action: "reserve", Reason: string(container.Reserved), Node: r.Node, Count: 1, First: r.Container, Last: r.Container,
				Message: fmt.Sprintf("%s takes no lower-ranked work until %s has room", r.Node, r.Container)})
		}
	}
}

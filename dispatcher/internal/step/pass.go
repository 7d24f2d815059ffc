package step

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// reconnectGrace is how long a node whose agent has no connection is counted
// on, so that a restart of the dispatcher does not launch a second pool.
const reconnectGrace = 10 * time.Second

// marks is what the last pass said of nodes, so that only news is recorded.
type marks struct {
	dear       map[container.NodeID]time.Time // since when
	passedOver []container.NodeID
	reserved   scheduler.Reservation
}

// scratch is the memory that each pass takes over from the last.
type scratch struct {
	classes []scheduler.Class
	nodes   []scheduler.Node
	menu    []TypeFit
}

// pass asks the scheduler for a plan, and carries it out.
func (c *Core) pass() {
	w := &c.work
	w.settleLines()
	snapshot := c.snapshot()
	c.noteMenu(snapshot.Offers)
	plan := scheduler.Decide(snapshot)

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
	w.dropFinishedGroups()

	c.wakeAt(plan.Wake)
	if plan.Starved {
		c.wakeAt(later(c.calls.limiter.Next(c.now, cloud.OpLaunch), c.now.Add(time.Microsecond)))
	}
}

func (c *Core) snapshot() scheduler.Snapshot {
	spare := container.Request{}
	c.config.Fill(&spare)
	s := scheduler.Snapshot{Now: c.now, Pool: c.config.Pool, Owners: c.config.Owners, Use: c.work.shares.present,
		Recent: func(owner string) float64 { return c.work.shares.mean(c.now, owner) },
		Offers: c.offers(), Budget: c.budget(), Spare: spare.Needs(), Unlisted: c.unlisted(),
		Classes: slices.Grow(c.scratch.classes[:0], len(c.work.lines))[:len(c.work.lines)], Nodes: slices.Grow(c.scratch.nodes[:0], len(c.pool.Nodes()))}
	for i, k := range c.work.lines {
		s.Classes[i] = scheduler.Class{Owner: k.Owner, Priority: k.Priority, Needs: k.Needs, Waiting: k.line}
	}
	for _, n := range c.pool.Nodes() {
		if gone := c.pool.PresumedGone(n); !gone.IsZero() && c.passed(gone) {
			continue
		}
		s.Nodes = s.Nodes[:len(s.Nodes)+1]
		view := &s.Nodes[len(s.Nodes)-1]
		if view.ID != n.ID { // else the last pass left it, and an offering is large and never changes
			view.ID, view.Offering = n.ID, n.Offering
		}
		view.Size, view.Used, view.Containers, view.IdleSince, view.DearSince = n.Size, n.Used, len(n.Containers), n.Since, c.marks.dear[n.ID]
		if view.Phase, view.Awaited = c.phase(n); n.Joined.IsZero() {
			view.Size = c.usable(n.Offering)
		}
	}
	c.scratch.classes, c.scratch.nodes = s.Classes, s.Nodes
	return s
}

// phase returns what a node is good for and, if it is coming, what to tell those who wait for it.
func (c *Core) phase(n *worker.Node) (scheduler.Phase, container.Reason) {
	switch {
	case n.State == worker.Terminating:
		return scheduler.Leaving, container.Reason{}
	case n.Held || n.State == worker.Draining:
		return scheduler.Closed, container.Reason{}
	case n.Session != 0:
		return scheduler.Ready, container.Reason{}
	case n.State == worker.Booting:
		return scheduler.Coming, container.Reason{Code: container.NodeBooting, Message: "a node of type " + n.Offering.String() + " is booting"}
	case n.State == worker.Launching:
		if doubt := c.pool.Doubt(n); doubt != nil {
			return scheduler.Coming, refusal(n.Offering, doubt)
		}
		return scheduler.Coming, scheduler.Launching(n.Offering)
	case !c.passed(c.pool.SilentSince(n).Add(reconnectGrace)):
		return scheduler.Coming, container.Reason{Code: container.NodeBooting, Message: "a node that has room for it is reconnecting"}
	default:
		return scheduler.Closed, container.Reason{}
	}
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

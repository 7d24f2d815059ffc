package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

func (it *item) attempt() wire.Attempt {
	return wire.Attempt{Container: it.id, Number: int(it.attempts)}
}

// current returns the container whose present attempt is a, on that node; or nil.
func (c *Core) current(node container.NodeID, a wire.Attempt) *item {
	if it := c.work.item(a.Container); it != nil && it.placement != nil && it.node.ID == node && it.attempt() == a {
		return it
	}
	return nil
}

// on returns the containers of a node, in a slice that their ending leaves alone.
func (c *Core) on(n *worker.Node) []*item {
	items := make([]*item, len(n.Containers))
	for i, id := range n.Containers {
		items[i] = c.work.item(id)
	}
	return items
}

// order sends to the agent of n if it is connected. If it is not, its next
// hello brings about whatever it has missed.
func (c *Core) order(n *worker.Node, o Order) {
	if o.Session = n.Session; o.Session != 0 {
		c.output.Effects.Orders = append(c.output.Effects.Orders, o)
	}
}

func starting(n *worker.Node, phase string) *container.Reason {
	return &container.Reason{Code: container.Starting, Message: fmt.Sprintf("it is on %s: %s", n.ID, phase)}
}

// begin makes a new attempt.
func (c *Core) begin(it *item, n *worker.Node) {
	c.pool.Assign(c.now, n, it.id, it.class.Needs.Resources)
	c.work.shares.add(c.now, it.class.Owner, it.class.Needs.CPUs)
	c.update(it, "", func() {
		it.attempts++
		it.state, it.placement, it.reason = container.Locked, &placement{node: n, placed: c.now, moved: c.now}, starting(n, "about to start")
	})
	c.work.starting = append(c.work.starting, it)
	c.orderStart(it)
}

func (c *Core) orderStart(it *item) {
	c.order(it.node, Order{Kind: OrderStart, Attempt: it.attempt(), Group: it.group.Group, Offset: int(it.id - it.group.First)})
}

func (c *Core) applyHello(e Hello) Answer {
	if e.Term > c.term {
		return Answer{Err: fmt.Errorf("the agent has served term %d, and this dispatcher's is %d", e.Term, c.term)}
	}
	n, err := c.pool.Admit(c.now, e.Hello, e.Session)
	if err != nil {
		return Answer{Err: err}
	}
	answer := Answer{Node: n.ID, Term: c.term}
	known := map[wire.Attempt]bool{}
	for _, a := range e.Attempts {
		known[a] = true
		it := c.current(n.ID, a)
		if it != nil {
			answer.Attempts = append(answer.Attempts, a)
		} else if c.takeOver != nil {
			c.takeOver.unknown = append(c.takeOver.unknown, stranger{a, n.ID})
		}
		if it == nil || it.cancelling {
			c.order(n, Order{Kind: OrderStop, Attempt: a})
		}
	}
	// An agent records an attempt before it starts it, so one that it does not know has not started.
	for _, it := range c.on(n) {
		switch {
		case known[it.attempt()]:
		case it.state == container.Running || it.cancelling || !n.InService():
			c.lose(it, fmt.Sprintf("%s has no record of it", n.ID), it.class.Needs)
		default:
			c.orderStart(it)
		}
	}
	return answer
}

func (c *Core) applyDisconnected(e Disconnected) Answer {
	if n := c.pool.Node(e.Node); n != nil && n.Session == e.Session {
		c.pool.Disconnect(c.now, n, e.Heard)
		c.doubtAttempts(n)
	}
	return Answer{}
}

// doubtAttempts stops calling containers running once their node is both
// silent and given up. They wait until it is gone.
func (c *Core) doubtAttempts(n *worker.Node) {
	if n.State != worker.Terminating || n.Session != 0 {
		return
	}
	reason := &container.Reason{Code: container.PreviousAttempt,
		Message: fmt.Sprintf("its last attempt is on %s, which is being ended and is not yet known to be gone (%s)", n.ID, n.Cause.Message)}
	for _, it := range c.on(n) {
		if it.reason == nil || *it.reason != *reason {
			c.update(it, "", func() { it.state, it.reason = container.Locked, reason })
		}
	}
}

func (c *Core) applyReport(e Report) Answer {
	n := c.pool.Node(e.Node)
	if n != nil && !e.Reclaim.IsZero() {
		c.reclaim(n, e.Reclaim)
	}
	switch it := c.current(e.Node, e.Attempt); {
	case it == nil:
	case e.Result != nil:
		c.conclude(it, e.Result)
	case it.state == container.Running:
	case !e.Started.IsZero():
		c.bars.nodePassed(c.now, it.node, use)
		it.class.stuck = time.Time{}
		c.output.Measurements.Starts = append(c.output.Measurements.Starts, c.now.Sub(it.spell.since))
		c.update(it, "", func() { it.state, it.reason, it.started = container.Running, nil, c.plausible(it, e.Started) })
	case e.Phase != "":
		c.progress(it, e.Phase, e.Moved)
	}
	if t := c.takeOver; t != nil && e.Result != nil {
		t.unknown = slices.DeleteFunc(t.unknown, func(s stranger) bool { return s == stranger{e.Attempt, e.Node} })
	}
	if n != nil && e.Result != nil {
		c.order(n, Order{Kind: OrderForget, Attempt: e.Attempt})
	}
	return Answer{}
}

// progressPause keeps a long download from filling history.
const progressPause = 5 * time.Second

// progress notes what a start is waiting for, and how many bytes it has moved.
func (c *Core) progress(it *item, phase string, bytes int64) {
	moving := bytes != 0 && bytes != it.bytes
	if moving {
		it.bytes, it.moved = bytes, c.now
	}
	if reason := starting(it.node, phase); *reason != *it.reason && (!moving || c.now.Sub(it.worded) >= progressPause) {
		if c.update(it, "", func() { it.reason = reason }); moving {
			it.worded = c.now
		}
	}
}

// plausible bounds a time from a node's clock by what this one knows.
func (c *Core) plausible(it *item, t time.Time) time.Time {
	switch {
	case t.IsZero():
		return t
	case t.After(c.now):
		return c.now
	default:
		return later(t, later(it.node.Created, it.started))
	}
}

// conclude acts on the result of a container's present attempt.
func (c *Core) conclude(it *item, r *wire.Result) {
	ending := Status{State: container.Failed, Outcome: container.Outcome{Message: r.Message}}
	switch r.Ending {
	case wire.Exited:
		if ending.Outcome.Code = container.OutcomeExit; r.ExitCode != nil && *r.ExitCode == 0 {
			ending.State = container.Complete
		}
	case wire.OutOfMemory:
		ending.Outcome.Code = container.OutcomeOutOfMemory
	case wire.TimedOut:
		ending.Outcome.Code = container.OutcomeTimeout
	case wire.BadImage:
		ending.Outcome.Code = container.OutcomeImageError
	case wire.BadInput:
		ending.Outcome.Code = container.OutcomeInputError
	case wire.BadOutput:
		ending.Outcome.Code = container.OutcomeOutputError
	case wire.DiskFull:
		c.pool.Drain(c.now, it.node, worker.Cause{Code: "disk_full", Message: fmt.Sprintf("its disk filled up under %s", it.id)})
	case wire.ShutDown:
		c.pool.ShuttingDown(c.now, it.node)
	case wire.NodeFailed:
		c.pool.Drain(c.now, it.node, worker.Cause{Code: "node_failed", Message: fmt.Sprintf("it could not run %s: %s", it.id, r.Message)})
		if r.Started.IsZero() {
			c.bars.nodeFailed(c.now, it.node, use)
		}
	default:
	}
	if it.cancelling {
		ending = cancelled()
	}
	if ending.Outcome.Code == "" {
		c.lose(it, fmt.Sprintf("%s reports: %s", it.node.ID, cmp.Or(r.Message, string(r.Ending))), c.needsAfter(it, r))
		return
	}
	ending.ExitCode, ending.Started, ending.Ended = r.ExitCode, c.plausible(it, r.Started), c.plausible(it, r.Ended)
	c.finish(it, ending)
}

// needsAfter returns what the next attempt asks of a node: after a full disk, more of that, if any node can have it.
func (c *Core) needsAfter(it *item, r *wire.Result) container.Needs {
	needs := it.class.Needs
	if r.Ending != wire.DiskFull {
		return needs
	}
	for _, factor := range []container.Bytes{2, 1} {
		more := needs
		more.Disk = factor * max(needs.Disk, r.Disk)
		if slices.ContainsFunc(c.catalog.Offerings, func(o cloud.Offering) bool { return o.Suits(more) && c.largest(o).Holds(more.Resources) }) {
			return more
		}
	}
	return needs
}

// spotTries is how many interruptions a container takes before it runs on demand.
const spotTries = 2

// lose gives up an attempt that is known to be over through its node's fault,
// and puts the container back in its old place in line.
func (c *Core) lose(it *item, why string, needs container.Needs) {
	note, key := fmt.Sprintf("attempt %d was lost: %s", it.attempts, why), it.class.ClassKey
	switch key.Needs = needs; {
	case c.takeOver != nil: // it may have ended well, after the backup
	case !it.node.Reclaimed():
		it.faults++
	default:
		it.interruptions++
		note = fmt.Sprintf("attempt %d was interrupted on %s, which does not count against max_attempts: %s", it.attempts, it.node.ID, it.node.Cause.Message)
		if it.interruptions >= spotTries {
			note, key.Needs.Spot = note+"; it runs on demand from now on", false
		}
	}
	switch {
	case it.cancelling:
		c.finish(it, cancelled())
	case int(it.faults) >= it.group.MaxAttempts:
		c.finish(it, Status{State: container.Failed, Outcome: container.Outcome{Code: container.OutcomeAttemptsExhausted,
			Message: fmt.Sprintf("max_attempts (%d) were lost to faults of nodes; the last: %s", it.group.MaxAttempts, why)}})
	default:
		c.update(it, note, func() {
			c.vacate(it, ChargeLost, c.now)
			it.state, it.reason, it.class = container.Queued, nil, c.classFor(key)
		})
	}
}

func (c *Core) applyRequestUnreadable(e RequestUnreadable) Answer {
	switch it := c.current(e.Node, e.Attempt); {
	case it == nil:
	case it.cancelling:
		c.finish(it, cancelled())
	default:
		c.update(it, "", func() {
			c.vacate(it, ChargeLost, c.now)
			it.state, it.reason = container.Pending, &container.Reason{Code: container.SetAside, Message: e.Err.Error() + "; cancel it and submit it again"}
		})
	}
	return Answer{}
}

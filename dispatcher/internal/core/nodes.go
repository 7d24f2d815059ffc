package core

import (
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/accounting"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

func (c *Core) applyResumed(e Resumed) Answer {
	c.pool.Listen(c.now)
	return Answer{}
}

func (c *Core) applyNodeCommand(e NodeCommand) Answer {
	n := c.pool.Node(e.Node)
	switch {
	case n == nil:
		return Answer{Err: ErrNoSuchNode}
	case n.State == worker.Launching:
		return Answer{Err: fmt.Errorf("%w: it is %s", ErrNodeState, n.State)}
	case n.Doomed() && (e.Verb == HoldNode || e.Verb == ResumeNode):
		return Answer{Err: fmt.Errorf("%w: it is %s (%s)", ErrNodeState, n.State, n.Cause.Message)}
	}
	cause := worker.Cause{Code: "operator", Message: fmt.Sprintf("%s asked to %s it", e.By, e.Verb)}
	switch e.Verb {
	case HoldNode:
		c.pool.Hold(n)
		c.decideOn(n, "hold", cause)
	case ResumeNode:
		c.pool.Resume(c.now, n)
		c.decideOn(n, "resume", cause)
	case DrainNode:
		c.pool.Drain(c.now, n, cause)
	case TerminateNode:
		c.pool.End(c.now, n, cause)
	}
	return Answer{}
}

// reclaim stops the containers of a node that the cloud will take back, so
// that they get their grace and start again elsewhere as early as they can.
func (c *Core) reclaim(n *worker.Node, at time.Time) {
	c.pool.Reclaim(c.now, n, at)
	for _, it := range c.on(n) {
		c.order(n, Order{Kind: OrderStop, Attempt: it.attempt()})
	}
}

// heedPool acts on what has happened in the pool, and on what that leads to.
func (c *Core) heedPool() {
	for notices := c.pool.Notices(); len(notices) > 0; notices = c.pool.Notices() {
		for _, notice := range notices {
			c.heed(notice)
		}
	}
}

func (c *Core) heed(notice worker.Notice) {
	switch n, l := notice.Node, notice.Launch; notice.Kind {
	case worker.LaunchDelivered:
		c.bars.delivered(l)
	case worker.LaunchFailed:
		reason := c.bars.refused(c.now, l, notice.Err, c.heldUnderQuota(l.Request.Offering))
		c.decide(Decision{Action: "launch_failed", Reason: string(reason.Code), Message: reason.Message, Type: l.Request.Offering.Type, Count: l.Request.Count})
	case worker.NodeAdopted:
		c.decideOn(n, "adopt", worker.Cause{Code: "listed", Message: "a listing showed " + n.Instance + " before any reply to its launch did"})
	case worker.NodeReady:
		c.bars.nodePassed(c.now, n, boot)
		c.learnSize(n)
		c.output.Measurements.Boots = append(c.output.Measurements.Boots, c.now.Sub(n.Created))
		c.decideOn(n, "ready", worker.Cause{Code: "joined", Message: fmt.Sprintf("%s reports %s", n.Instance, notice.Text)})
	case worker.BootFailed:
		if c.output.Measurements.FailedBoots++; notice.Err != nil {
			c.bars.refusedLate(c.now, n, notice.Err)
		} else {
			c.bars.nodeFailed(c.now, n, boot)
		}
	case worker.NodeDraining:
		c.decideOn(n, "drain", n.Cause)
	case worker.NodeEnding:
		c.decideOn(n, "terminate", n.Cause)
		c.doubtAttempts(n)
	case worker.NodeGone:
		c.bury(n)
	case worker.NodeDropped:
		c.decideOn(n, "gone", n.Cause)
	case worker.ForeignInstance:
		c.decide(Decision{Action: "ignore", Reason: "foreign", Message: fmt.Sprintf(
			"%s has this cluster's name and another database's identity; berth will not end it", notice.Text)})
	}
}

// heldUnderQuota returns the CPUs of the instances that share a quota with an offering.
func (c *Core) heldUnderQuota(o cloud.Offering) (cpus container.CPUs) {
	for _, n := range c.pool.Nodes() {
		if n.Instance != "" && o.SharesQuota(n.Offering) {
			cpus += n.Offering.Size.CPUs
		}
	}
	return cpus
}

// bury settles a node that is gone: only now may its containers run elsewhere.
func (c *Core) bury(n *worker.Node) {
	cause := n.Cause
	if cost := n.Offering.Cost(c.now.Sub(n.Created)); cost > 0 {
		cause.Message += fmt.Sprintf("; it cost %.4f in all", cost)
	}
	c.decideOn(n, "gone", cause)
	charges := accounting.NodeCharges(&n.Record, c.now)
	c.output.Changes.Charges = append(c.output.Changes.Charges, charges[:]...)
	c.order(n, Order{Kind: OrderHangUp})
	for _, it := range c.on(n) {
		c.lose(it, fmt.Sprintf("%s is gone (%s)", n.ID, n.Cause.Message), it.class.Needs)
	}
	c.bars.gone(c.now, n)
}

func (c *Core) decide(d Decision) {
	c.output.Changes.Decisions = append(c.output.Changes.Decisions, d)
}

func (c *Core) decideOn(n *worker.Node, action string, cause worker.Cause) {
	c.decide(Decision{Action: action, Reason: cause.Code, Message: cause.Message, Node: n.ID, Type: n.Offering.Type})
}

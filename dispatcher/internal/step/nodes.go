package step

import (
	"fmt"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

func (Resumed) apply(c *Core) Answer {
	c.pool.Listen(c.now)
	return Answer{}
}

func (e NodeCommand) apply(c *Core) Answer {
	n := c.pool.Node(e.Node)
	switch {
	case n == nil:
		return Answer{Err: ErrNoSuchNode}
	case n.State == worker.Launching, n.State == worker.Terminating && (e.Verb == HoldNode || e.Verb == ResumeNode):
		return Answer{Err: fmt.Errorf("%w: it is %s", ErrNodeState, n.State)}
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
		reason := c.bars.refused(c.now, l, notice.Err)
		c.decide(Decision{Action: "launch_failed", Reason: string(reason.Code), Message: reason.Message, Type: l.Request.Offering.Type, Count: l.Request.Count})
	case worker.NodeAdopted:
		c.decideOn(n, "adopt", worker.Cause{Code: "listed", Message: "a listing showed " + n.Instance + " before any reply to its launch did"})
	case worker.NodeReady:
		c.bars.nodePassed(c.now, n, boot)
		c.learnSize(n)
		c.decideOn(n, "ready", worker.Cause{Code: "joined", Message: fmt.Sprintf("%s reports %s", n.Instance, n.Size)})
	case worker.BootFailed:
		c.bars.nodeFailed(c.now, n, boot)
	case worker.NodeDraining:
		c.decideOn(n, "drain", n.Cause)
	case worker.NodeEnding:
		c.decideOn(n, "terminate", n.Cause)
		c.doubtAttempts(n)
	case worker.NodeGone:
		c.bury(n)
	case worker.ForeignInstance:
		c.decide(Decision{Action: "ignore", Reason: "foreign", Message: fmt.Sprintf(
			"%s has this cluster's name and another database's identity; berth will not end it", notice.Text)})
	}
}

// bury settles a node that is gone: only now may its containers run elsewhere.
func (c *Core) bury(n *worker.Node) {
	c.decideOn(n, "gone", n.Cause)
	c.order(n, Order{Kind: HangUp})
	for _, it := range c.on(n) {
		c.lose(it, fmt.Sprintf("%s is gone (%s)", n.ID, n.Cause.Message))
	}
	c.bars.gone(c.now, n)
}

// learnSize corrects the model of a type by what a node of it reports.
func (c *Core) learnSize(n *worker.Node) {
	size := TypeSize{Type: n.Offering.Type, Nominal: n.Offering.Size, Real: n.Size}
	if c.sizes[size.Type] != size {
		c.sizes[size.Type] = size
		c.output.Changes.Sizes = append(c.output.Changes.Sizes, size)
	}
}

// usable returns the size that a new node of o is expected to report.
func (c *Core) usable(o cloud.Offering) container.Resources {
	if size, ok := c.sizes[o.Type]; ok && size.Nominal == o.Size {
		return size.Real
	}
	o.Size.Memory -= container.Bytes(float64(o.Size.Memory) * c.config.Pool.MemoryOverhead)
	return o.Size
}

func (c *Core) decide(d Decision) {
	c.output.Changes.Decisions = append(c.output.Changes.Decisions, d)
}

func (c *Core) decideOn(n *worker.Node, action string, cause worker.Cause) {
	c.decide(Decision{Action: action, Reason: cause.Code, Message: cause.Message, Node: n.ID, Type: n.Offering.Type})
}

package capacity

// A node that never joins can say why only on its console. This file reads the
// consoles of a few such nodes, stores them, and passes on what they say as evidence.

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const (
	// Nodes that fail together nearly always fail alike, so a few consoles are enough.
	// These limits apply to each consoleWindow.
	maxConsoles          = 10
	maxConsolesPerLaunch = 3
	consoleWindow        = time.Minute

	// maxTerminationDelay is how long a failed node's termination waits for its console.
	maxTerminationDelay = 3 * time.Second

	// consoleRetryDelay gives the cloud time to save the output of an instance that is shutting down.
	consoleRetryDelay = 20 * time.Second

	// consoleTimeout is when to give up on a read that has had no rate-limit token, or no reply.
	consoleTimeout = 2 * time.Minute

	// consoleDeniedFor is how long berth goes without asking after it was refused permission.
	consoleDeniedFor = time.Hour

	maxConsoleBytes = 32 << 10
)

// consoles is the state of the reads of nodes' consoles.
type consoles struct {
	enabled bool
	pending []*consoleRead
	recent  []consoleGrant // the nodes that count against the limits

	denial      string // why the cloud last refused permission
	deniedUntil time.Time
}

// A consoleGrant records that a node was one of the few whose console is read.
type consoleGrant struct {
	node   container.NodeID
	launch int64
	at     time.Time
}

// A consoleRead is a pending read of one console. It holds copies, since it can outlive the node and its launch.
type consoleRead struct {
	node    worker.Record
	secrets []string // removed from the output before it is stored

	bootFailed bool // false if the node is only overdue
	isRetry    bool
	inFlight   bool
	due        time.Time
}

// EnableConsoles says that the driver is a [cloud.ConsoleReader].
func (c *Calls) EnableConsoles() { c.consoles.enabled = true }

// ReadConsole asks for the console of a node that is overdue, or has failed to
// boot. The backoffs must already have been told, so that there is a failure for
// the evidence to belong to. launch may be nil.
func (c *Calls) ReadConsole(n *worker.Node, launch *worker.Launch) {
	cs := &c.consoles
	now := c.step.Now
	if !cs.enabled {
		return
	}
	if now.Before(cs.deniedUntil) {
		c.reportDenial(&n.Record)
		return
	}

	bootFailed := n.State != worker.Booting
	read := cs.find(n.Instance)
	if read == nil {
		if !cs.grant(now, n) {
			if bootFailed {
				c.storeConsole(model.Console{Node: n.ID, Problem: explain.ConsoleSkipped})
			}
			return
		}
		read = &consoleRead{node: n.Record}
		if launch != nil {
			read.secrets = []string{launch.Secret, launch.Request.Join}
		}
		cs.pending = append(cs.pending, read)
	}
	read.bootFailed = bootFailed
	if !read.inFlight {
		read.isRetry = false
		read.due = now
	}

	// Under a very low overall limit, the read would take the token that the termination needs.
	overall := c.config.Cloud.MaxOpsPerSecond
	tokensAreScarce := overall > 0 && overall < 1
	if bootFailed && !tokensAreScarce {
		c.pool.DelayTermination(n, now.Add(maxTerminationDelay))
	}
}

func (cs *consoles) find(instance string) *consoleRead {
	for _, read := range cs.pending {
		if read.node.Instance == instance {
			return read
		}
	}
	return nil
}

// grant counts a node against the limits, and reports whether they allow its console to be read.
func (cs *consoles) grant(now time.Time, n *worker.Node) bool {
	cs.recent = slices.DeleteFunc(cs.recent, func(g consoleGrant) bool { return now.Sub(g.at) >= consoleWindow })
	sameLaunch := 0
	for _, g := range cs.recent {
		if g.node == n.ID {
			return true // It was overdue, and has now failed.
		}
		if g.launch == n.Launch {
			sameLaunch++
		}
	}
	if len(cs.recent) >= maxConsoles || sameLaunch >= maxConsolesPerLaunch {
		return false
	}
	cs.recent = append(cs.recent, consoleGrant{node: n.ID, launch: n.Launch, at: now})
	return true
}

// sendConsoleReads makes the reads that are due, using only the rate-limit tokens that other calls have left.
func (c *Calls) sendConsoleReads() {
	for _, read := range slices.Clone(c.consoles.pending) {
		if !c.step.WakeIfFuture(read.due.Add(consoleTimeout)) {
			if !read.inFlight && !read.isRetry {
				c.storeConsole(model.Console{Node: read.node.ID, Problem: explain.ConsoleNoCall})
			}
			c.consoles.remove(read)
			continue
		}
		if read.inFlight || c.step.WakeIfFuture(read.due) {
			continue
		}
		if c.step.WakeIfFuture(c.tokens.limiter.Next(c.step.Now, cloud.OpList)) {
			continue
		}

		c.tokens.take(cloud.OpList, 0)
		read.inFlight = true
		request := cloud.ConsoleRequest{Instance: read.node.Instance, Latest: !read.isRetry}
		c.step.Out.Effects.Consoles = append(c.step.Out.Effects.Consoles, request)
	}
}

func (cs *consoles) remove(read *consoleRead) {
	cs.pending = slices.DeleteFunc(cs.pending, func(other *consoleRead) bool { return other == read })
}

// HandleConsoleRead applies the reply to a read of a console.
func (c *Calls) HandleConsoleRead(reply model.ConsoleRead) {
	err := c.tokens.observe(cloud.OpList, 0, reply.Err)
	read := c.consoles.find(reply.Request.Instance)
	if read == nil {
		return
	}
	if n := c.pool.Node(read.node.ID); n != nil {
		c.pool.DelayTermination(n, time.Time{})
	}
	if err != nil && err.Lasting {
		c.handleDenial(err)
		return
	}

	console := model.Console{Node: read.node.ID, Output: explain.CleanLog(reply.Output, maxConsoleBytes, read.secrets)}
	if err != nil {
		console.Problem = explain.ConsoleUnreadable(err)
	} else if console.Output == "" {
		console.Problem = explain.ConsoleEmpty
	}
	c.storeConsole(console)

	if console.Output == "" && !read.isRetry {
		read.isRetry = true
		read.inFlight = false
		read.due = c.step.Now.Add(consoleRetryDelay)
		return
	}
	c.consoles.remove(read)

	// Only the first evidence is kept. So while a node is still booting, a guess
	// must not take the place of an error that it may yet print.
	line, isKnown := explain.FailureLine(console.Output)
	if isKnown || read.bootFailed && line != "" {
		c.addEvidence(&read.node, console)
	}
}

// handleDenial gives up on every read, since the cloud would refuse them all.
func (c *Calls) handleDenial(err *cloud.Error) {
	c.consoles.denial = explain.ConsoleUnreadable(err)
	c.consoles.deniedUntil = c.step.Now.Add(consoleDeniedFor)
	for _, read := range c.consoles.pending {
		c.reportDenial(&read.node)
		if n := c.pool.Node(read.node.ID); n != nil {
			c.pool.DelayTermination(n, time.Time{})
		}
	}
	c.consoles.pending = nil
}

func (c *Calls) reportDenial(n *worker.Record) {
	console := model.Console{Node: n.ID, Problem: c.consoles.denial}
	c.storeConsole(console)
	c.addEvidence(n, console)
}

func (c *Calls) addEvidence(n *worker.Record, console model.Console) {
	c.backoffs.AddEvidence(n, fmt.Sprintf("%s (%s): %s", n.ID, n.Instance, explain.ConsoleEvidence(console)))
}

func (c *Calls) storeConsole(console model.Console) {
	c.step.Out.Changes.Consoles = append(c.step.Out.Changes.Consoles, console)
}

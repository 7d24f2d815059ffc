package core

import (
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// searchTime is how long an agent may take to find the leader among several dispatchers.
const searchTime = 3 * time.Second

func (c *Core) applyPeersChanged(e PeersChanged) Answer {
	if c.join.Peers = e; len(e) > 1 {
		c.pool.Listen(c.now.Add(searchTime))
	}
	return Answer{}
}

func (c *Core) apply(event Event) Answer {
	switch e := event.(type) {
	case Submit:
		return c.applySubmit(e)
	case Change:
		return c.applyChange(e)
	case NodeCommand:
		return c.applyNodeCommand(e)
	case Hello:
		return c.applyHello(e)
	case Report:
		return c.applyReport(e)
	case RequestUnreadable:
		return c.applyRequestUnreadable(e)
	case Disconnected:
		return c.applyDisconnected(e)
	case Resumed:
		return c.applyResumed(e)
	case PeersChanged:
		return c.applyPeersChanged(e)
	case Launched:
		return c.applyLaunched(e)
	case Terminated:
		return c.applyTerminated(e)
	case Listed:
		return c.applyListed(e)
	case LookedUp:
		return c.applyLookedUp(e)
	case DependenciesChecked:
		return c.applyDependenciesChecked(e)
	case EventLogWritten:
		return c.applyEventLogWritten(e)
	case Purge:
		return c.applyPurge(e)
	}
	return Answer{}
}

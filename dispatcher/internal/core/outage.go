package core

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/worker"
)

// resume takes an outage of the dispatcher out of every clock that judges a node.
func (c *Core) resume(e model.Resumed) {
	c.pool.ExcludeOutage(e.Since, c.step.Now)
	c.monitor.ExcludeOutage(e.Since)
	c.outageEnded = c.step.Now
}

// loadPool replaces the pool. A load ends an outage, which began at the step before it.
func (c *Core) loadPool(stored *model.Stored, previousStep time.Time) {
	previous := c.pool
	c.pool = worker.NewPool(c.step.Now, c.config, stored.Pool)
	if previous != nil {
		c.pool.InheritWaits(previous, previousStep)
	}
	if !stored.LastStep.IsZero() {
		c.outageEnded = c.step.Now
	}
}

// mayHaveWaitedToJoin reports whether a node that has just joined may have been ready long
// before, and was held up by an outage. Its time would then spoil the forecast of boots.
func (c *Core) mayHaveWaitedToJoin(node *worker.Node) bool {
	const soonAfterOutage = 10 * time.Second
	return node.Created.Before(c.outageEnded) && c.step.Now.Sub(c.outageEnded) < soonAfterOutage
}

package core

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// findInQueue says where a container stood after the last pass, and when it should start. It changes nothing.
func (c *Core) findInQueue(id container.ID) model.QueuePlace {
	place := c.work.Queues.Find(id)
	if place.Reason.Code == container.NodeBooting {
		place.ExpectedStart = c.expectedEndOfBoot(place.Reason)
	}
	if place.ExpectedStart.Before(c.step.Now) {
		place.ExpectedStart = time.Time{} // The estimate has proved wrong, and there is no better one.
	}
	return place
}

// expectedEndOfBoot returns when the nodes that a reason speaks of should be ready, or zero
// if no boot has been timed. A container is not tied to one of them, so this is the time of the last.
func (c *Core) expectedEndOfBoot(awaited container.Reason) time.Time {
	if _, anyBooted := c.forecaster.LongestBoot(); !anyBooted {
		return time.Time{}
	}
	var end time.Time
	for _, node := range c.pool.Unsettled() {
		isComing := node.State == worker.Booting && !c.backoffs.IsUnreliable(node)
		if isComing && explain.NodeBooting(node.Offering) == awaited {
			end = step.Later(end, node.Created.Add(c.forecaster.BootTime()))
		}
	}
	return end
}

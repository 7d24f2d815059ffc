package core

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// newForecast joins what the forecaster knows about kinds with what the workload knows about containers.
func (c *Core) newForecast() *scheduler.Forecast {
	return &scheduler.Forecast{
		Runtime: func(waiting []container.ID) (time.Duration, int) {
			kind, count := c.work.KindOf(waiting)
			return c.forecaster.Runtime(kind), count
		},
		Dependants: func(by time.Time) container.CPUs {
			return c.work.Dependants(func(parent container.ID) bool { return c.forecaster.MayEndBy(parent, by) })
		},
		QueuedAt:  c.work.QueuedAt,
		Endings:   c.forecaster.Endings,
		Arrivals:  c.forecaster.Arrivals,
		Followers: c.forecaster.Followers,
		KeepIdle:  c.forecaster.KeepIdle,
	}
}

// Learned returns what the core has learned about runtimes and boot times.
func (c *Core) Learned() model.Learned { return c.forecaster.Learned() }

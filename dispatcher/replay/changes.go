package replay

import (
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// Changes is like [Settings], but has only those that differ from the given
// settings. The others are nil, and are left out of its JSON.
type Changes struct {
	Cloud struct {
		MaxOpsPerSecond *float64           `json:"max_ops_per_second,omitzero"`
		RateLimits      *config.RateLimits `json:"rate_limits,omitzero"`
	} `json:"cloud,omitzero"`
	Pool struct {
		MaxNodes       *int                `json:"max_nodes,omitzero"`
		MaxCPUs        *container.CPUs     `json:"max_cpus,omitzero"`
		MaxCostPerHour *float64            `json:"max_cost_per_hour,omitzero"`
		IdleTimeout    *container.Duration `json:"idle_timeout,omitzero"`
	} `json:"pool,omitzero"`
}

func changesBetween(given, tuned *config.Config) Changes {
	var c Changes
	c.Cloud.MaxOpsPerSecond = ifChanged(given.Cloud.MaxOpsPerSecond, tuned.Cloud.MaxOpsPerSecond)
	c.Cloud.RateLimits = ifChanged(given.Cloud.RateLimits, tuned.Cloud.RateLimits)
	c.Pool.MaxNodes = ifChanged(given.Pool.MaxNodes, tuned.Pool.MaxNodes)
	c.Pool.MaxCPUs = ifChanged(given.Pool.MaxCPUs, tuned.Pool.MaxCPUs)
	c.Pool.MaxCostPerHour = ifChanged(given.Pool.MaxCostPerHour, tuned.Pool.MaxCostPerHour)
	c.Pool.IdleTimeout = ifChanged(given.Pool.IdleTimeout, tuned.Pool.IdleTimeout)

	// Writing the default value is a change too, because it takes the choice away from the strategy.
	if tuned.Pool.KeepsIdleTimeout() && !given.Pool.KeepsIdleTimeout() {
		c.Pool.IdleTimeout = new(tuned.Pool.IdleTimeout)
	}
	return c
}

func ifChanged[T comparable](given, tuned T) *T {
	if given == tuned {
		return nil
	}
	return &tuned
}

package replay

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// The limits that a sweep turns.
const (
	maxNodes     = "pool.max_nodes"
	maxCPUs      = "pool.max_cpus"
	maxCost      = "pool.max_cost_per_hour"
	maxOps       = "cloud.max_ops_per_second"
	rateLimits   = "cloud.rate_limits"
	accountQuota = "the account's vCPU quota"
	accountRates = "the account's API rates"
)

// most is how many times its given value a limit is tried at, before it is lifted.
const most = 64

// A knob is something that a sweep turns.
type knob struct {
	name     string
	values   []value // from the tightest
	cheapest bool    // choose the cheapest value that is good enough, and not the first
}

type value struct {
	label   string
	apply   func(*Scenario)
	forShow bool // it is tighter than was given, and is never advised
}

// ladder returns values from half of what was given, doubling until they reach so many times it.
func ladder(most float64, at func(factor float64) value) (values []value) {
	for factor := 0.5; factor < 2*most; factor *= 2 {
		v := at(factor)
		v.forShow = factor < 1
		values = append(values, v)
	}
	return values
}

// liftable returns the knob of a limit that 0 lifts.
func liftable[T container.CPUs | float64](name string, given T, set func(*Scenario, T)) knob {
	return knob{name: name, values: append(ladder(most, func(factor float64) value {
		limit := cmp.Or(T(float64(given)*factor), given)
		return value{label: fmt.Sprint(limit), apply: func(t *Scenario) { set(t, limit) }}
	}), value{label: "none", apply: func(t *Scenario) { set(t, 0) }})}
}

// quota returns the cloud's own, or else the first that a fault sets.
func (s *Scenario) quota() container.CPUs {
	quota := s.cloud.Quota
	for i := range s.faults {
		quota = cmp.Or(quota, s.faults[i].Quota)
	}
	return quota
}

// limits returns the knobs of the limits that are set. The last value of each lifts it.
func (s *Scenario) limits() []knob {
	knobs := []knob{s.maxNodesKnob()}
	if given := s.settings.Pool.MaxCPUs; given > 0 {
		knobs = append(knobs, liftable(maxCPUs, given, func(t *Scenario, cpus container.CPUs) { t.settings.Pool.MaxCPUs = cpus }))
	}
	if given := s.settings.Pool.MaxCostPerHour; given > 0 {
		knobs = append(knobs, liftable(maxCost, given, func(t *Scenario, cost float64) { t.settings.Pool.MaxCostPerHour = cost }))
	}
	if given := s.quota(); given > 0 {
		knobs = append(knobs, liftable(accountQuota, given, func(t *Scenario, quota container.CPUs) {
			if t.cloud.Quota, t.faults = s.cloud.Quota, s.faults; quota != given { // the scenario's own changes would undo it
				t.cloud.Quota, t.faults = quota, slices.DeleteFunc(slices.Clone(s.faults), func(f fault) bool { return f.Kind == newQuota })
			}
		}))
	}
	if given := s.cloud; given.MaxOpsPerSecond > 0 || given.RateLimits != (config.RateLimits{}) {
		knobs = append(knobs, knob{name: accountRates, values: ladder(most, func(factor float64) value {
			return value{label: fmt.Sprintf("×%g", factor), apply: func(t *Scenario) {
				t.cloud.MaxOpsPerSecond, t.cloud.RateLimits = given.MaxOpsPerSecond*factor, scaled(given.RateLimits, factor)
			}}
		})})
	}
	if given := s.settings.Cloud.MaxOpsPerSecond; given > 0 {
		knobs = append(knobs, liftable(maxOps, given, func(t *Scenario, ops float64) { t.settings.Cloud.MaxOpsPerSecond = ops }))
	}
	return append(knobs, knob{name: rateLimits, values: ladder(most*most, func(factor float64) value {
		return value{label: fmt.Sprintf("×%g", factor), apply: func(t *Scenario) { t.settings.Cloud.RateLimits = scaled(s.settings.Cloud.RateLimits, factor) }}
	})})
}

// maxNodesKnob goes up to a node for each container.
func (s *Scenario) maxNodesKnob() knob {
	given := float64(max(1, s.settings.Pool.MaxNodes))
	return knob{name: maxNodes, values: ladder(max(1, float64(s.containers())/given), func(factor float64) value {
		n := max(int(math.Ceil(given*factor)), s.settings.Pool.MinIdle)
		return value{label: fmt.Sprint(n), apply: func(t *Scenario) { t.settings.Pool.MaxNodes = n }}
	})}
}

func scaled(limits config.RateLimits, factor float64) config.RateLimits {
	for _, b := range bucketsOf(&limits) {
		b.Rate, b.Burst = b.Rate*factor, int(min(math.Ceil(float64(b.Burst)*factor), math.MaxInt32))
	}
	return limits
}

func (s *Scenario) idleTimeouts() knob {
	timeouts := []time.Duration{30 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Duration(s.settings.Pool.IdleTimeout)}
	slices.Sort(timeouts)
	k := knob{name: "pool.idle_timeout", cheapest: true}
	for _, d := range slices.Compact(timeouts) {
		timeout := container.Duration(d)
		k.values = append(k.values, value{label: timeout.String(), apply: func(t *Scenario) { t.settings.Pool.IdleTimeout = timeout }})
	}
	return k
}

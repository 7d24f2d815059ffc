package replay

// This file validates a scenario file. Each check returns nil or a problem that
// names a field, and cmp.Or picks the first problem from a list of checks.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// check checks everything but the settings.
func (f *scenarioFile) check() *document.Error {
	return cmp.Or(
		under("cloud", f.Cloud.check()),
		checkEach("pool", f.Pool, f.checkInitialNodes),
		checkWorkload(f.Workload),
		checkEach("faults", f.Faults, f.checkFault),
	)
}

func checkSettings(c *config.Config) *document.Error {
	problem, _ := errors.AsType[*document.Error](c.Check())
	return problem
}

func (m *cloudModel) check() *document.Error {
	for _, b := range bucketsOf(&m.RateLimits) {
		if b.isSet() && (b.Rate <= 0 || b.Burst <= 0) {
			return document.Errorf("rate_limits."+b.name, "give a rate and a burst, both more than 0")
		}
	}
	return cmp.Or(
		require(m.MaxOpsPerSecond >= 0, "max_ops_per_second", "must be 0 or more"),
		checkDuration("boot_time", m.BootTime),
		checkDuration("boot_jitter", m.BootJitter),
		checkDuration("call_time", m.CallTime),
		checkDuration("list_delay", m.ListDelay),
		checkDuration("shutdown_time", m.ShutdownTime),
	)
}

func (f *scenarioFile) checkInitialNodes(nodes *initialNodes) *document.Error {
	return cmp.Or(
		f.checkTypeExists(nodes.Type),
		require(nodes.Count <= f.Settings.Pool.MaxNodes, "count", "is over settings.pool.max_nodes; raise that limit"),
	)
}

func (f *scenarioFile) checkFault(fault *fault) *document.Error {
	if problem := fault.check(); problem != nil {
		return problem
	}
	if fault.Type == "" {
		return nil
	}
	return f.checkTypeExists(fault.Type)
}

func (f *scenarioFile) checkTypeExists(name string) *document.Error {
	known := slices.ContainsFunc(f.Settings.InstanceTypes, func(t config.InstanceType) bool { return t.Covers(name) })
	return require(known, "type", fmt.Sprintf("%q is not one of settings.instance_types", name))
}

// require returns a problem with a field unless ok is true.
func require(ok bool, field, problem string) *document.Error {
	if ok {
		return nil
	}
	return &document.Error{Field: field, Problem: problem}
}

func checkDuration(field string, d container.Duration) *document.Error {
	return require(d <= maxDuration, field, "must be a year at most")
}

// under puts the name of a parent field before that of a problem, which may be nil.
func under(parent string, problem *document.Error) *document.Error {
	if problem == nil {
		return nil
	}
	return problem.Under(parent)
}

// checkEach checks the items of a list in order, and returns the first problem.
func checkEach[T any](field string, items []T, check func(*T) *document.Error) *document.Error {
	for i := range items {
		if problem := check(&items[i]); problem != nil {
			return problem.Under(fmt.Sprintf("%s[%d]", field, i))
		}
	}
	return nil
}

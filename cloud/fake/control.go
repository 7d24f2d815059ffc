package fake

import (
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// The methods in this file let a test change and inspect the cloud directly. They
// are not API calls, so they take no tokens, never fail, and are not recorded.

// Grant creates the instances of req, ignoring the quota. A test uses it to start
// with a running pool, or to create an orphaned instance.
func (c *Cloud) Grant(req cloud.LaunchRequest) []cloud.Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.options.Now()
	c.addMachines(now, req)
	return c.instancesOf(now, req.Token)
}

// Kill terminates an instance at once, as a hardware fault would. Listings give note as the reason.
func (c *Cloud) Kill(id, note string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.options.Now()
	m := c.byID[id]
	if m == nil || m.state(now) == cloud.Terminated {
		return
	}
	m.Ends = now
	m.Note = note
	c.changed = append(c.changed, m)
}

// Stop switches an instance off without terminating it. Listings show it as [cloud.Defunct].
func (c *Cloud) Stop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.byID[id]; m != nil {
		m.Stopped = true
	}
}

// SetQuota changes [Options.Quota].
func (c *Cloud) SetQuota(quota container.CPUs) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.options.Quota = quota
}

// Machines returns every machine ever launched, in order of launch.
func (c *Cloud) Machines() []Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return copyMachines(c.machines)
}

// News returns the machines that were launched, killed or told to terminate since
// the previous call of News, in order of launch. The simulator uses it to start
// and stop its agents without scanning every machine.
func (c *Cloud) News() []Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortFunc(c.changed, byLaunchOrder)
	machines := copyMachines(slices.Compact(c.changed))
	c.changed = nil
	return machines
}

// Calls returns every call of op so far, in order.
func (c *Cloud) Calls(op cloud.Op) []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.calls), func(call Call) bool { return call.Op != op })
}

func copyMachines(originals []*Machine) []Machine {
	machines := make([]Machine, len(originals))
	for i, m := range originals {
		machines[i] = *m
	}
	return machines
}

package replay

// This file makes a scenario's faults happen during a run. All chance comes
// from the run's one random source, so the order of the draws is part of what
// makes a seed repeatable.

import (
	"cmp"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// defaultSpotNotice is the warning that EC2 gives before it takes a spot instance back.
	defaultSpotNotice = 2 * time.Minute

	// neverBoots is a boot time that is longer than any run.
	neverBoots = 100 * time.Duration(maxDuration)
)

// drawHit decides, at random if the fault has a chance, whether it hits one call or node of an offering.
func (r *run) drawHit(f *fault, o *cloud.Offering) bool {
	if !f.appliesTo(o) {
		return false
	}
	return f.Chance == nil || r.random.Float64() < *f.Chance
}

// injectCallFault is called for each cloud call. It returns the error of the first fault that hits the call, or nil.
func (r *run) injectCallFault(call fake.Call) error {
	for i := range r.faults {
		f := &r.faults[i]
		err := f.callError()
		if err == nil || f.op() != call.Op || !f.isActiveAt(call.At.Sub(sim.Epoch())) {
			continue
		}
		hit := r.drawHit(f, &call.Offering)
		if hit {
			return err
		}
	}
	return nil
}

// bootMachine is called once for each new machine. It decides whether the
// machine is broken, and returns how long it takes to boot.
func (r *run) bootMachine(m fake.Machine) time.Duration {
	failsToBoot := r.drawLaunchFault(faultBootFailure, &m)
	if failsToBoot {
		return neverBoots
	}
	r.brokenMachines[m.ID] = r.drawLaunchFault(faultBrokenNode, &m)

	if len(r.bootTimes) > 0 {
		bootTime := r.bootTimes[r.boots%len(r.bootTimes)]
		r.boots++
		return bootTime
	}
	jitter := time.Duration(r.random.Int64N(int64(r.cloud.BootJitter) + 1))
	return time.Duration(r.cloud.BootTime) + jitter
}

// pullImage is called for each try to pull an image. One that no fault hits takes no time.
func (r *run) pullImage(m fake.Machine, _ string) sim.PullOutcome {
	for i := range r.faults {
		f := &r.faults[i]
		if !f.hitsPulls() || !f.isActiveAt(r.now()) {
			continue
		}
		hit := r.drawHit(f, &m.Request.Offering)
		if hit && f.Kind == faultRegistryError {
			return sim.PullOutcome{Failure: wire.PullRateLimited, Error: "toomanyrequests: the scenario limits pulls"}
		}
		if hit {
			return sim.PullOutcome{Failure: wire.PullUnreachable, Error: "the scenario leaves no route to the registry"}
		}
	}
	return sim.PullOutcome{}
}

// drawLaunchFault decides whether some fault of the given kind hits a new machine.
func (r *run) drawLaunchFault(kind faultKind, m *fake.Machine) bool {
	for i := range r.faults {
		f := &r.faults[i]
		if f.Kind != kind || !f.isActiveAt(m.Launched.Sub(sim.Epoch())) {
			continue
		}
		hit := r.drawHit(f, &m.Request.Offering)
		if hit {
			return true
		}
	}
	return false
}

func (r *run) scheduleFaults() {
	for i := range r.faults {
		f := &r.faults[i]
		r.schedule(time.Duration(f.At), func() { r.beginFault(f) })
		r.expectEventAt(time.Duration(f.At + f.For))
	}
}

// beginFault does what a fault does at the moment when it begins.
func (r *run) beginFault(f *fault) {
	length := time.Duration(f.For)
	switch f.Kind {
	case faultNodeLoss:
		for _, id := range r.drawMachines(f) {
			r.world.Kill(id)
		}
	case faultSpotNotice:
		spotOnly := *f
		spotOnly.Spot = new(true)
		for _, id := range r.drawMachines(&spotOnly) {
			r.world.Reclaim(id, cmp.Or(length, defaultSpotNotice))
		}
	case faultCutOff:
		for _, id := range r.drawMachines(f) {
			r.world.CutOff(id, length)
		}
	case faultQuota:
		r.updateQuota()
		if length > 0 {
			r.schedule(r.now()+length, r.updateQuota)
		}
	case faultDispatcherDown:
		r.beginOutage()
		r.schedule(r.now()+length, r.endOutage)
	default:
		// The other kinds act through injectCallFault, bootMachine and pullImage.
	}
}

// drawMachines chooses at random the running machines that a fault hits, and returns their ids.
func (r *run) drawMachines(f *fault) []string {
	var ids []string
	for _, m := range r.world.Cloud.Machines() {
		if !m.Ends.IsZero() {
			continue
		}
		hit := r.drawHit(f, &m.Request.Offering)
		if hit {
			ids = append(ids, m.ID)
		}
	}

	r.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	if f.Count > 0 && f.Count < len(ids) {
		return ids[:f.Count]
	}
	return ids
}

// updateQuota sets the cloud's quota to that of the active quota fault that
// began last, or to the scenario's normal quota if none is active.
func (r *run) updateQuota() {
	quota := r.cloud.Quota
	var latest container.Duration
	for _, f := range r.faults {
		if f.Kind == faultQuota && f.isActiveAt(r.now()) && f.At >= latest {
			quota = f.Quota
			latest = f.At
		}
	}
	r.world.Cloud.SetQuota(quota)
}

func (r *run) beginOutage() {
	r.world.Crash()
	r.outages++
	r.waits.beginOutage(r.now())
}

// endOutage restarts the dispatcher, unless another outage is still in force.
func (r *run) endOutage() {
	r.outages--
	if r.outages > 0 {
		return
	}
	r.world.Start()
	for _, call := range r.deferredCalls {
		call()
	}
	r.deferredCalls = nil
}

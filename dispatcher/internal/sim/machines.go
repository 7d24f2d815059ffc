package sim

// This file boots and powers off the cloud's machines, and injects their faults.

import (
	"cmp"
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// InitialNodes describes identical nodes that are already up when a world begins.
type InitialNodes struct {
	Offering cloud.Offering
	Count    int
	// BootTime is how long ago they were launched. They join as the world begins,
	// and the dispatcher takes this for the time that a boot takes.
	BootTime time.Duration
}

// addInitialNodes puts [Options.Pool] in the cloud, in the empty store and in
// stored, as if an earlier dispatcher had launched those nodes.
func (w *World) addInitialNodes(stored *model.Stored) {
	settings := w.options.Config
	pool := worker.NewPool(w.now, settings, stored.Pool)
	for i, nodes := range w.options.Pool {
		secret := fmt.Sprint("starting-", i)
		join := wire.Join{URL: settings.AdvertiseURL, Secret: secret}
		request := cloud.LaunchRequest{Token: secret, Offering: nodes.Offering, Count: nodes.Count, Join: join.Encode()}
		launch := pool.Launch(w.now.Add(-nodes.BootTime), request, secret)
		pool.Launched(w.now, launch.ID(), w.Cloud.Grant(launch.Request), nil)
		stored.Pool.LastLaunch = launch.ID()
	}
	for _, m := range w.Cloud.News() {
		w.boot(m, 0)
	}

	changes := pool.Flush()
	w.stopIfError(w.store.Commit(w.ctx, &model.Changes{At: w.now, Changes: changes}))
	stored.Pool.Launches = changes.Launches
	stored.Pool.Nodes = changes.Nodes
	stored.Pool.LastNode = changes.Nodes[len(changes.Nodes)-1].ID
}

// syncMachines boots the machines that the cloud has launched since the last
// call, and schedules the power-off of those that it is terminating.
func (w *World) syncMachines() {
	for _, m := range w.Cloud.News() {
		if w.agentByMachine[m.ID] == nil {
			w.boot(m, w.options.BootTime(m))
		}
		a := w.agentByMachine[m.ID]
		if !m.Ends.Equal(a.machine.Ends) {
			a.machine = m
			w.after(m.Ends.Sub(w.now), a.powerOff)
		}
	}
}

// reportedSize returns the size that a machine's agent reports.
func (w *World) reportedSize(o cloud.Offering) container.Resources {
	for _, known := range w.options.Sizes {
		if known.AppliesTo(o) {
			known.Real.Disk = cmp.Or(known.Real.Disk, o.Size.Disk)
			return known.Real
		}
	}
	// A real machine reports less memory than its type advertises.
	size := o.Size
	size.Memory -= container.Bytes(float64(size.Memory) * w.options.Config.Pool.MemoryOverhead)
	return size
}

func (w *World) boot(m fake.Machine, bootTime time.Duration) {
	a := &agent{world: w, machine: m, size: w.reportedSize(m.Request.Offering), images: map[string]bool{}}
	w.agents = append(w.agents, a)
	w.agentByMachine[m.ID] = a
	w.after(bootTime, a.connect)
}

// Kill makes a machine vanish without notice.
func (w *World) Kill(machine string) {
	w.Cloud.Kill(machine, "")
	w.syncMachines()
}

// Reclaim gives a machine a spot interruption notice, and kills it when the notice runs out.
func (w *World) Reclaim(machine string, notice time.Duration) {
	a := w.agentByMachine[machine]
	if a == nil {
		return
	}
	a.reclaimAt = w.now.Add(notice)
	a.reportReclaim()
	w.after(notice, func() { w.Kill(machine) })
}

// CutOff takes a machine off the network for a while. Its containers keep
// running. It does nothing to a machine that is already cut off.
func (w *World) CutOff(machine string, d time.Duration) {
	a := w.agentByMachine[machine]
	if a == nil || a.cutOff {
		return
	}
	a.cutOff = true
	a.disconnect()
	w.after(d, func() { a.cutOff = false })
}

func (w *World) disconnectAgents() {
	for _, a := range w.agents {
		a.disconnect()
	}
}

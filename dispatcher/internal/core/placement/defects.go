package placement

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

const (
	// A probe is one node that is launched to learn whether a defect has been fixed.
	// The first is made at once, since one bad node says little. The wait
	// for each later one is probeDelayFactor times longer than the last.
	firstProbeDelay  = 15 * time.Second
	probeDelayFactor = 4
	maxProbeDelay    = time.Hour

	// probeResultTimeout is how long the next probe waits for a node to say whether it has a folder.
	probeResultTimeout = time.Minute
)

// Defects keeps what new nodes have been found to lack: a capability of the agent, or a mount.
//
// None of it is stored. A restart or a reload of the settings may well be the fix, so each begins afresh.
type Defects struct {
	step *step.State
	// since is when this dispatcher, with these settings, began to launch nodes.
	since time.Time
	all   []*defect
}

type defect struct {
	scheduler.Defect
	fix   string
	since time.Time

	// seen is when a node last showed the defect, and nodeLaunched is when that node was launched.
	seen         time.Time
	nodeLaunched time.Time

	// delay is the time from seen to the next probe.
	delay time.Duration
	// probeResultDue is when to stop waiting for the result of a container that was sent to a probe.
	probeResultDue time.Time
}

// NewDefects returns an empty list.
func NewDefects(s *step.State) *Defects { return &Defects{step: s} }

// Begin says that the nodes launched from now on are this dispatcher's. Only the first call counts.
func (ds *Defects) Begin() {
	if ds.since.IsZero() {
		ds.since = ds.step.Now
	}
}

// NodeJoined takes account of the agent that a new node runs.
func (ds *Defects) NodeJoined(n *worker.Node) {
	if n.Created.Before(ds.since) {
		return // It got its program from an earlier dispatcher.
	}
	if n.Lacks() == 0 {
		ds.all = slices.DeleteFunc(ds.all, func(d *defect) bool { return d.Lacks != 0 && d.isTestedBy(n) })
		return
	}
	ds.add(n, scheduler.Defect{Lacks: n.Lacks(), Reason: explain.NewAgentsTooOld(n)}, explain.FixOldAgents(n))
}

// MountMissing takes account of a node that has found a mount's folder missing.
func (ds *Defects) MountMissing(n *worker.Node, name string, folder wire.MissingFolder) {
	found := scheduler.Defect{Mount: container.MountNames(name), Reason: explain.NodesLackMount(n, name, folder)}
	ds.add(n, found, explain.FixMissingMount(name, folder.Path))
}

// MountsPresent takes account of a node that has shown that it has some mounts.
func (ds *Defects) MountsPresent(n *worker.Node, names container.MountNames) {
	ds.all = slices.DeleteFunc(ds.all, func(d *defect) bool { return d.Mount.Overlaps(names) && d.isTestedBy(n) })
}

// AttemptBegan delays the next probe if this attempt will show whether a missing mount is back.
func (ds *Defects) AttemptBegan(n *worker.Node, needs *container.Needs) {
	for _, d := range ds.all {
		if d.Mount.Overlaps(needs.Mounts) && d.isTestedBy(n) {
			d.probeResultDue = ds.step.Now.Add(probeResultTimeout)
		}
	}
}

// isTestedBy reports whether a node can show that the defect is fixed. One that is older
// than the node which showed the defect cannot, since it says nothing about new nodes.
func (d *defect) isTestedBy(n *worker.Node) bool {
	return n.Offering.Arch == d.Arch && !n.Created.Before(d.nodeLaunched)
}

// add records that a node has shown a defect, and lengthens the wait for the next probe if that node was one.
func (ds *Defects) add(n *worker.Node, found scheduler.Defect, fix string) {
	now := ds.step.Now
	found.Arch = n.Offering.Arch
	next := &defect{Defect: found, fix: fix, since: now, nodeLaunched: n.Created, seen: now}

	i := slices.IndexFunc(ds.all, func(d *defect) bool { return d.Arch == found.Arch && d.Mount == found.Mount })
	if i < 0 {
		ds.all = append(ds.all, next)
		return
	}
	previous := ds.all[i]
	previous.probeResultDue = time.Time{}

	// A hundred nodes that were launched together are one failure, and not a hundred.
	if !n.Created.Before(previous.seen) {
		next.since = previous.since
		next.delay = min(maxProbeDelay, max(firstProbeDelay, probeDelayFactor*previous.delay))
		ds.all[i] = next
	}
}

// Snapshot returns the defects for a pass, and asks for another when a probe will be due.
func (ds *Defects) Snapshot() []scheduler.Defect {
	// If no probe has been made long after one was due, no work has needed it.
	isStale := func(d *defect) bool { return ds.step.Now.After(d.seen.Add(d.delay + maxProbeDelay)) }
	ds.all = slices.DeleteFunc(ds.all, isStale)

	var snapshot []scheduler.Defect
	for _, d := range ds.all {
		d.Probe = !ds.step.WakeIfFuture(step.Later(d.seen.Add(d.delay), d.probeResultDue))
		snapshot = append(snapshot, d.Defect)
	}
	return snapshot
}

// Describe returns the fix for the defect that has the given reason, and when that was first seen.
func (ds *Defects) Describe(reason container.Reason) (fix string, since time.Time, ok bool) {
	for _, d := range ds.all {
		if d.Reason == reason {
			return d.fix, d.since, true
		}
	}
	return "", time.Time{}, false
}

// AwaitsProbeResult reports whether a container is on its way to showing whether a defect is fixed.
func (ds *Defects) AwaitsProbeResult() bool {
	return slices.ContainsFunc(ds.all, func(d *defect) bool { return ds.step.Now.Before(d.probeResultDue) })
}

package diagnosis

// This file finds the queues that are stalled.
//
// A stall begins when work that berth means to run has been held up by the cloud
// for stall_after, with no container of its class starting. A launch, a probe or
// a booting node is not progress. So the stall lasts until work does start, or
// leaves the queue, however the reasons change on the way.

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/internal/fit"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// recoveryFactor times stall_after is how long a stalled queue must keep starting
// containers before its stall ends, if some of it is still waiting on the cloud.
// Otherwise each container that finished would page "recovered", and then "stalled" again.
const recoveryFactor = 5

// A blockage is a period in which a class waits on the cloud. It becomes a stall if nothing starts for stall_after.
type blockage struct {
	cause     container.Reason
	diagnosis *model.Diagnosis // nil if no launch or node has failed

	// since is when the class last made progress, or began to wait if it has made none.
	// It stops moving once the blockage is a stall, and is then the stall's start.
	since    time.Time
	lastSeen time.Time // the last step in which some container had the cause
	stalled  bool
	// otherCauseSince is since when the queue has had only other faults than cause, or zero.
	otherCauseSince time.Time

	// lastStart is the class's latest start in this period, and movingSince is
	// when the starts began to come at intervals shorter than stall_after.
	lastStart, movingSince time.Time

	// These are the work that it affects in this step.
	containers int
	cpus       container.CPUs
}

// awaitsStart reports whether the blockage is a stall that only a start can end: no container has started since
// its cause was last seen.
func (b *blockage) awaitsStart() bool { return b.stalled && b.lastStart.Before(b.lastSeen) }

// blocksEveryNode reports whether no new node can be had for the class at all.
func (b *blockage) blocksEveryNode() bool {
	return b.diagnosis != nil && b.diagnosis.NoAlternative && b.diagnosis.Unresolved
}

// isFault reports whether a reason says that launches or boots are failing.
func isFault(code container.ReasonCode) bool {
	switch code {
	case container.CloudThrottled, container.CloudQuota, container.CloudCapacity, container.CloudError, container.BootFailing:
		return true
	default:
		return false
	}
}

// isSymptom reports whether a reason can be a mere consequence of a fault:
// retrying a failed launch waits for the rate limit, and then for the cloud's reply.
func isSymptom(code container.ReasonCode) bool {
	return code == container.Launching || code == container.RateLimited
}

// ContainerStarted records progress for a class.
func (m *Monitor) ContainerStarted(class model.ClassID) {
	delete(m.stuckStarts, class)
	b := m.blocked[class]
	if b == nil {
		return
	}
	now := m.Step.Now
	if now.Sub(b.lastStart) >= m.stallAfter {
		b.movingSince = now
	}
	b.lastStart = now

	// Starts on the old nodes come and go with the work that is running there.
	// However steady they are, they are no recovery unless the pool can grow again.
	isSteady := now.Sub(b.movingSince) >= recoveryFactor*m.stallAfter
	if b.stalled && isSteady && !b.blocksEveryNode() && m.hasBusyNodeLaunchedAfter(b.since) {
		b.stalled = false
	}
	if !b.stalled {
		b.since = now
	}
}

func (m *Monitor) hasBusyNodeLaunchedAfter(t time.Time) bool {
	return slices.ContainsFunc(m.Pool.Nodes(), func(n *worker.Node) bool { return n.State == worker.Busy && n.Created.After(t) })
}

// findStalledQueues updates the blockage of every class, and reports one stall for each cause.
func (m *Monitor) findStalledQueues() {
	// There can be 100,000 classes, and usually none of them waits on the cloud.
	waitsOnCloud := func(r container.Reason) bool { return isFault(r.Code) || isSymptom(r.Code) }
	if len(m.blocked) == 0 && !slices.ContainsFunc(m.Step.Out.Summary.Examples, waitsOnCloud) {
		return
	}

	blocked := make(map[model.ClassID]*blockage, len(m.blocked))
	var all []*blockage
	for q := range m.Work.AllQueues() {
		cause, containers := rootCause(q)
		if cause.Code == "" && len(m.blocked) == 0 {
			continue
		}
		if b := m.updateBlockage(q, cause, containers); b != nil {
			blocked[q.Class] = b
			all = append(all, b)
		}
	}

	// Work that has left its queue for a node has still not started. If that node is broken, it will be back.
	if len(m.stored.Stalls) > 0 {
		for c := range m.Work.Starting() {
			if b := m.blocked[c.Class]; b != nil && b.awaitsStart() && blocked[c.Class] == nil {
				blocked[c.Class] = b
				all = append(all, b)
			}
		}
	}
	m.blocked = blocked
	m.reportBlockages(all)
	m.warnOfSlowedQueues(all)
}

// rootCause returns the reason, if any, for which a queue waits on the cloud, and
// how many of its containers do so. The containers at the back are furthest from
// starting, so their reason is preferred. A fault is preferred to a symptom.
func rootCause(q *model.Queue) (cause container.Reason, containers int) {
	for i, r := range slices.Backward(q.Reasons) {
		code := r.Reason.Code
		if !isFault(code) && !isSymptom(code) {
			continue
		}
		from, _ := slices.BinarySearch(q.Waiting, r.From)
		to := len(q.Waiting)
		if i+1 < len(q.Reasons) {
			to, _ = slices.BinarySearch(q.Waiting, q.Reasons[i+1].From)
		}
		containers += to - from

		isBetter := cause.Code == "" || isFault(code) && !isFault(cause.Code)
		if from < to && isBetter {
			cause = r.Reason
		}
	}
	return cause, containers
}

// updateBlockage returns a queue's blockage, or nil if it has none. cause and containers are from [rootCause].
func (m *Monitor) updateBlockage(q *model.Queue, cause container.Reason, containers int) *blockage {
	b := m.blocked[q.Class]
	causeIsGone := b != nil && cause.Code != b.cause.Code && !isFault(cause.Code)
	if causeIsGone {
		switch {
		case b.awaitsStart() && isLocked(q):
			// A node may be on its way, but nothing has started yet. So the stall goes on.
			if cause.Code == "" {
				b.otherCauseSince = time.Time{} // Any other fault has been avoided.
			}
			b.setAffected(len(q.Waiting), q)
			return b
		case cause.Code == container.Launching && b.diagnosis == nil:
			cause = b.cause // This is the retry of a launch that was throttled or had to wait.
		case isFault(b.cause.Code):
			b = nil // The fault has passed. Any wait from now on is timed afresh.
		}
	}
	if cause.Code == "" {
		return nil
	}

	if b != nil && m.keepsCause(b, cause.Code) {
		b.setAffected(containers, q)
		return b
	}

	var diagnosis *model.Diagnosis
	if isFault(cause.Code) && cause.Code != container.CloudThrottled {
		diagnosis = m.Faults.Diagnose(q.Needs)
	}
	if cause.Code == container.CloudQuota && m.hasBusyNodeFor(q.Needs) {
		return nil // The quota acts as a limit on the pool, and the queue still moves.
	}

	if b == nil {
		b = &blockage{since: m.Step.Now}
	}
	if diagnosis != nil && diagnosis.Stage != model.LaunchStage && diagnosis.Since.Before(b.since) && b.diagnosis == nil {
		// A boot is seen to fail only minutes after its launch, and the work has waited all that time.
		b.since = step.Later(diagnosis.Since, step.Later(q.LastStart, m.Work.QueuedAt(q.Waiting[0])))
	}
	b.cause = cause
	b.diagnosis = diagnosis
	b.lastSeen = m.Step.Now
	b.setAffected(containers, q)
	b.stalled = b.stalled || m.hasStalled(b, q)
	return b
}

// keepsCause reports whether a stall should keep its cause although its queue now has another fault.
// When several faults take turns, each change would otherwise be announced as a new stall.
func (m *Monitor) keepsCause(b *blockage, current container.ReasonCode) bool {
	if !b.stalled || current == b.cause.Code || !isFault(b.cause.Code) {
		b.otherCauseSince = time.Time{}
		return false
	}
	if b.otherCauseSince.IsZero() {
		b.otherCauseSince = m.Step.Now
	}
	return m.Step.WakeIfFuture(b.otherCauseSince.Add(m.stallAfter))
}

func (b *blockage) setAffected(containers int, q *model.Queue) {
	b.containers = containers
	b.cpus = container.CPUs(containers) * q.Needs.CPUs
	if b.diagnosis != nil {
		b.cpus = container.CPUs(containers) * model.CPUsTaken(q.Needs, &b.diagnosis.Smallest)
	}
}

// hasStalled reports whether a blockage has now become a stall.
func (m *Monitor) hasStalled(b *blockage, q *model.Queue) bool {
	// If the first nodes for the work are booting as usual, it is about to make progress.
	launchesFail := b.diagnosis == nil || b.diagnosis.Stage == model.LaunchStage
	if launchesFail && q.Reasons[0].Reason.Code == container.NodeBooting && b.lastStart.IsZero() {
		return false
	}

	// New work joins a stall that has been reported, so that the stall does not end when the first work leaves.
	joinsStall := b.diagnosis != nil && b.diagnosis.NoAlternative && b.lastStart.IsZero() && hasStall(m.stored.Stalls, b.cause.Code)
	return joinsStall || !m.Step.WakeIfFuture(b.since.Add(m.stallAfter))
}

// isLocked reports whether berth means to run the front of a queue as soon as it has room for it.
func isLocked(q *model.Queue) bool {
	return model.StateFor(q.Reasons[0].Reason.Code) == container.Locked
}

// hasBusyNodeFor reports whether some busy node is large enough for a container.
func (m *Monitor) hasBusyNodeFor(needs *container.Needs) bool {
	return slices.ContainsFunc(m.Pool.Nodes(), func(n *worker.Node) bool {
		o := &n.Offering
		node := fit.Node{Type: o.Type, Arch: o.Arch, Zone: o.Zone, Spot: o.Spot, Room: n.Size}
		node.Lacks = n.Lacks()
		node.MissingMounts = n.MissingMounts
		return n.State == worker.Busy && fit.Check(needs, &node) == fit.None
	})
}

// reportBlockages adds one stall for each cause that has stalled some class. It
// is described by the class that has waited longest, and counts all that have its cause.
func (m *Monitor) reportBlockages(all []*blockage) {
	var oldest []*blockage
	for _, b := range all {
		if !b.stalled {
			continue
		}
		i := slices.IndexFunc(oldest, func(other *blockage) bool { return other.cause.Code == b.cause.Code })
		if i < 0 {
			oldest = append(oldest, b)
		} else if b.since.Before(oldest[i].since) {
			oldest[i] = b
		}
	}

	for _, example := range oldest {
		facts := model.StallFacts{Reason: example.cause, Diagnosis: example.diagnosis, RateLimit: m.Launches.RateLimit()}
		for _, b := range all {
			if b.cause.Code == example.cause.Code {
				facts.Containers += b.containers
				facts.CPUs += b.cpus
			}
		}
		stall := explain.QueueStall(&facts, m.Config, m.Advisor)
		if example.lastSeen.Before(m.Step.Now) {
			stall = m.asLastReported(stall)
		}
		stall.Since = example.since
		m.report(stall)
	}
}

// asLastReported keeps the words of a stall whose cause is not to be seen at
// present. After a restart, they are all that is known of it.
func (m *Monitor) asLastReported(stall model.Stall) model.Stall {
	if i := slices.IndexFunc(m.stored.Stalls, func(s model.Stall) bool { return s.Code == stall.Code }); i >= 0 {
		return m.stored.Stalls[i]
	}
	return stall
}

// resumeStoredStalls gives the stored stalls back to the queues that they were
// about, so that a restart neither hides a stall nor announces it again.
func (m *Monitor) resumeStoredStalls() {
	for q := range m.Work.AllQueues() {
		for _, stall := range m.stored.Stalls {
			concernsQueues := isFault(stall.Code) || isSymptom(stall.Code)
			hasCause := func(r model.ReasonRange) bool {
				return r.Reason.Code == stall.Code || isSymptom(r.Reason.Code) || r.Reason.Code == container.NodeBooting
			}
			if concernsQueues && slices.ContainsFunc(q.Reasons, hasCause) {
				m.blocked[q.Class] = &blockage{cause: stall.Reason, since: stall.Since, lastSeen: stall.Since, stalled: true}
			}
		}
	}
}

package worker

// This file brings the nodes into agreement with what the cloud says about
// their instances, in a listing or in the reply to a launch.

import (
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// A terminating node counts as gone when listings have lacked it for
// missingSyncIntervals times cloud.sync_interval, but at most for maxMissingGrace.
const (
	missingSyncIntervals = 5
	maxMissingGrace      = time.Minute
)

// observeListedInstance handles one instance in a listing.
func (p *Pool) observeListedInstance(now time.Time, instance *cloud.Instance) {
	_, wasKnown := p.byInstance[instance.ID]
	n := p.observeInstance(now, instance)
	if n == nil {
		return
	}

	n.lastListing = p.listing.number
	n.missingSince = time.Time{}
	if !n.termination.acceptedAt.IsZero() {
		// The instance is still there, so the wait in PresumedGone starts again.
		n.termination.acceptedAt = now
	}
	if !wasKnown && n.State == Booting {
		p.notify(Notice{Kind: NodeAdopted, Node: n})
	}
}

// observeInstance acts on what the cloud says about an instance. It returns the
// instance's node, or nil if the instance is of no concern to the pool.
func (p *Pool) observeInstance(now time.Time, instance *cloud.Instance) *Node {
	n := p.byInstance[instance.ID]
	if n == nil {
		n = p.nodeForUnknownInstance(now, instance)
	}
	if n == nil || instance.State == cloud.Alive || n.State == Terminated {
		return n
	}

	// A node that berth is already terminating keeps its own cause.
	cause := instanceEndedCause(instance)
	if n.State == Booting {
		p.failBoot(now, n, cause, instance.Refusal)
	} else {
		p.StartTermination(now, n, cause)
	}

	if instance.State == cloud.Ending {
		// The cloud is terminating it, so there is no need to ask unless that stalls.
		n.termination.due = now.Add(repeatTerminationAfter)
	}
	if instance.State == cloud.Terminated {
		p.markGone(now, n)
	}
	return n
}

// nodeForUnknownInstance finds a node for an instance that has none.
//
// If the instance's launch is still pending, it is one of that launch's nodes.
// Any other running instance of this cluster is an orphan, and gets a new node
// whose only purpose is to terminate it. The result is nil for an instance that
// is already going away, or that belongs to someone else.
func (p *Pool) nodeForUnknownInstance(now time.Time, instance *cloud.Instance) *Node {
	ours := instance.Tags.Cluster == p.cluster && instance.Tags.Identity == p.identity
	l := p.findLaunch(instance.Tags.Launch)
	if ours && l != nil && l.isPending() {
		return p.attachInstance(now, l, instance.ID)
	}

	if instance.State == cloud.Ending || instance.State == cloud.Terminated {
		return nil
	}
	if !ours {
		p.reportForeignOnce(instance.ID)
		return nil
	}

	orphan := p.addNode(now, Record{Instance: instance.ID, Offering: cloud.Offering{Type: instance.Type}})
	p.byInstance[instance.ID] = orphan
	p.StartTermination(now, orphan, orphanedCause())
	return orphan
}

func (p *Pool) reportForeignOnce(instance string) {
	if !p.listing.reportedForeign[instance] {
		p.listing.reportedForeign[instance] = true
		p.notify(Notice{Kind: ForeignInstance, Text: instance})
	}
}

// checkMissingInstances handles the instances that a completed listing lacked.
//
// Listings are eventually consistent, so absence alone proves little. It counts
// only for a node that is terminating and whose agent is not connected, and only
// when it has lasted for a grace period.
func (p *Pool) checkMissingInstances(now time.Time) {
	for _, n := range p.Unsettled() {
		if n.State != Terminating || n.isConnected() {
			continue
		}
		missing := n.lastListing != p.listing.number && p.listing.covers(n)
		if !missing {
			continue
		}

		if n.missingSince.IsZero() {
			n.missingSince = now
		} else if now.Sub(n.missingSince) >= p.missingGrace(n) {
			p.markGone(now, n)
		}
	}
}

// missingGrace returns how long listings must lack a terminating node before it counts as gone.
func (p *Pool) missingGrace(n *Node) time.Duration {
	grace := missingSyncIntervals * min(time.Duration(p.cloudConfig.SyncInterval), maxMissingGrace)
	if len(n.Containers) > 0 {
		// A mistake here would run a container twice at once, so wait longer.
		grace = max(grace, time.Duration(p.poolConfig.LostTimeout))
	}
	return min(grace, maxMissingGrace)
}

// PresumedGone returns the time from which a terminating node need not count
// against the pool's limits, or zero if there is no such time yet.
//
// That is some time after the cloud accepted its termination, if no listing has
// shown it since. Without this, a pool at its limit could launch nothing while
// listings were failing. The node's containers still wait until it is really gone.
func (p *Pool) PresumedGone(n *Node) time.Time {
	if n.termination.acceptedAt.IsZero() || n.isConnected() {
		return time.Time{}
	}
	// Twice the grace period gives working listings the time to decide first.
	return n.termination.acceptedAt.Add(2 * p.missingGrace(n))
}

package worker

// This file keeps the dispatcher's own outages from counting against its nodes.
//
// A node's timeout runs only while its agent could have reached the dispatcher.
// Starting every timeout afresh after each outage would be simpler. But then a dead
// node would never be found while the database kept coming and going. So each node
// adds up the time that it has used between outages, in Node.timeoutUsed.

import "time"

// maxReconnectTime is twice the longest that an agent waits between two tries to connect.
const maxReconnectTime = 2 * time.Second

// reconnectTime is how long a healthy agent may take to be back after an outage.
// Agents try more often if pool.lost_timeout is short.
func (p *Pool) reconnectTime() time.Duration {
	return min(maxReconnectTime, time.Duration(p.poolConfig.LostTimeout)/2)
}

// ExcludeOutage takes the time from began until now out of every node's timeout,
// because no agent could reach the dispatcher then.
func (p *Pool) ExcludeOutage(began, now time.Time) {
	for _, n := range p.Unsettled() {
		n.timeoutUsed = p.waitedUntil(n, began)
	}
	p.deadlinesFrom = p.timeoutStart(now)
}

// InheritWaits is [Pool.ExcludeOutage] for a pool that was loaded after an outage. It
// carries over the time that each node had used in the previous pool when the outage began.
func (p *Pool) InheritWaits(previous *Pool, began time.Time) {
	for _, n := range p.nodes {
		if old := previous.Node(n.ID); old != nil {
			n.timeoutUsed = previous.waitedUntil(old, began)
		}
	}
}

// waitedUntil returns how much of its timeout a node had used by a time.
func (p *Pool) waitedUntil(n *Node, t time.Time) time.Duration {
	if n.isConnected() {
		return 0
	}
	since := n.Heard
	if n.Joined.IsZero() {
		since = n.Created
	}
	// The moments just after the last outage do not count, because even a healthy agent needs
	// them to reconnect. Many short gaps between outages would otherwise add up to a timeout.
	backBy := p.deadlinesFrom.Add(p.reconnectTime())
	if since.Before(backBy) {
		since = backBy
	}
	return n.timeoutUsed + max(0, t.Sub(since))
}

// deadline returns the end of a node's timeout that began at start.
func (p *Pool) deadline(n *Node, start time.Time, timeout time.Duration) time.Time {
	// However much it has used, a node has time to reconnect after an outage.
	minRemaining := min(timeout, p.reconnectTime())
	remaining := max(timeout-n.timeoutUsed, minRemaining)
	return p.timeoutStart(start).Add(remaining)
}

// WasKeptWaiting reports whether a node that has not joined is older than
// pool.boot_timeout only because of the dispatcher's outages. If its instance has
// ended, it has probably given up on the dispatcher, and is no sign of a bad image or zone.
func (p *Pool) WasKeptWaiting(now time.Time, n *Node) bool {
	isOld := now.Sub(n.Created) > time.Duration(p.poolConfig.BootTimeout)
	return isOld && now.Before(p.joinDeadline(n))
}

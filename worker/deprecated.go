package worker

import (
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// Doomed is the former name of [Node.WillTerminate].
//
// Deprecated: Use WillTerminate.
func (n *Node) Doomed() bool { return n.WillTerminate() }

// Doubt is the former name of [Pool.LaunchError].
//
// Deprecated: Use LaunchError.
func (p *Pool) Doubt(n *Node) *cloud.Error { return p.LaunchError(n) }

// End is the former name of [Pool.StartTermination].
//
// Deprecated: Use StartTermination.
func (p *Pool) End(now time.Time, n *Node, cause Cause) { p.StartTermination(now, n, cause) }

// SetAside is the former name of [Pool.Quarantine].
//
// Deprecated: Use Quarantine.
func (p *Pool) SetAside(now time.Time, damaged []container.NodeID) { p.Quarantine(now, damaged) }

// Listen is the former name of [Pool.RestartDeadlines].
//
// Deprecated: Use RestartDeadlines.
func (p *Pool) Listen(now time.Time) { p.RestartDeadlines(now) }

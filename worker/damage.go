package worker

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// Quarantine retires the damaged nodes, and those that still need a launch which
// could not be read. The caller has assigned the stored containers, which run on.
// An instance that turns up for a node which had none is a stray.
func (p *Pool) Quarantine(now time.Time, damaged []container.NodeID) {
	for _, n := range p.nodes {
		l := p.launch(n.Launch)
		cause := Cause{string(container.SetAside), "its stored record cannot be read"}
		switch {
		case slices.Contains(damaged, n.ID):
		case l == nil && (n.State == Launching || n.State == Booting):
			cause.Message = "the stored record of its launch cannot be read"
		default:
			continue
		}
		if n.State != Launching {
			p.Drain(now, n, cause)
			continue
		}
		if l != nil {
			l.unfilled = slices.DeleteFunc(l.unfilled, func(other *Node) bool { return other == n })
		}
		n.Cause = cause
		p.setState(now, n, Terminated)
		p.notify(Notice{Kind: NodeDropped, Node: n})
	}
	p.forget()
}

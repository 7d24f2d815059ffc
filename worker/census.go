package worker

import "time"

// A census is what the pool knows of its nodes as a whole. Most of a large pool
// is settled at any time, and the census spares each step a walk through those.
type census struct {
	current   bool
	unsettled []*Node
	inService int
	silent    int // of those in service
	price     float64
}

// settled reports whether n is idle or busy, with its agent connected. No deadline runs for such a node.
func (n *Node) settled() bool { return n.Session != 0 && (n.State == Busy || n.State == Idle) }

// count returns the census, and takes it anew if a node has come, gone, or changed in more than its load.
func (p *Pool) count() *census {
	c := &p.census
	if c.current {
		return c
	}
	*c = census{current: true} // with a new slice, since a caller may be walking the old
	for _, n := range p.nodes {
		if c.price += n.Offering.Price; !n.settled() {
			c.unsettled = append(c.unsettled, n)
		}
		if n.InService() {
			if c.inService++; n.Session == 0 {
				c.silent++
			}
		}
	}
	return c
}

// Unsettled returns the nodes that are not settled, in order of id. The caller must not change the slice.
func (p *Pool) Unsettled() []*Node { return p.count().unsettled }

// Price returns what the pool costs an hour.
func (p *Pool) Price() float64 { return p.count().price }

// States returns how many nodes are in each state but Terminated.
func (p *Pool) States() map[State]int {
	states := map[State]int{Launching: 0, Booting: 0, Idle: p.idle, Busy: len(p.nodes) - p.idle, Draining: 0, Terminating: 0}
	for _, n := range p.Unsettled() {
		if n.State != Idle && n.State != Busy {
			states[n.State]++
			states[Busy]--
		}
	}
	return states
}

func (p *Pool) silentTogether() bool {
	c := p.count()
	return c.silent >= massSilence && 2*c.silent > c.inService
}

// MassSilence returns how many nodes are silent, and since when, if that is most of the pool. The fault is then hardly theirs.
func (p *Pool) MassSilence() (silent int, since time.Time) {
	if !p.silentTogether() {
		return 0, since
	}
	for _, n := range p.Unsettled() {
		if n.InService() && n.Session == 0 {
			silent, since = silent+1, earliest(since, p.SilentSince(n))
		}
	}
	return silent, since
}

package worker

// A summary caches facts about the pool as a whole.
//
// In a large pool nearly every node is settled: it is idle or busy, and its
// agent is connected. Only the other nodes have deadlines or need cloud calls.
// The summary lists them, so that a step does not have to scan every node.
type summary struct {
	valid bool

	unsettled []*Node // in order of id
	inService int
	silent    int // how many of those in service have no connection
	price     float64
}

// invalidateSummary must be called when a node is added or removed, or changes
// its session or state. A settled node that goes between idle and busy is the exception.
func (p *Pool) invalidateSummary() { p.cachedSummary.valid = false }

// summary returns the summary, which it first rebuilds if it is out of date.
func (p *Pool) summary() *summary {
	s := &p.cachedSummary
	if s.valid {
		return s
	}

	// The old slice is not reused, because a caller may still be ranging over it.
	*s = summary{valid: true}
	for _, n := range p.nodes {
		if n.State != Launching {
			s.price += n.Offering.Price
		}
		if !n.isSettled() {
			s.unsettled = append(s.unsettled, n)
		}
		if n.InService() {
			s.inService++
			if !n.isConnected() {
				s.silent++
			}
		}
	}
	return s
}

// Unsettled returns, in order of id, the nodes that are launching, booting,
// draining, terminating or silent. The caller must not change the slice.
func (p *Pool) Unsettled() []*Node { return p.summary().unsettled }

// Price returns what all the nodes cost an hour. A launching node costs nothing
// yet, and never will if the cloud refuses it.
func (p *Pool) Price() float64 { return p.summary().price }

// States returns how many nodes are in each state except Terminated.
func (p *Pool) States() map[State]int {
	// Count every node that is not idle as busy, and then correct that from the short list of unsettled nodes.
	states := map[State]int{
		Launching:   0,
		Booting:     0,
		Idle:        p.idleCount,
		Busy:        len(p.nodes) - p.idleCount,
		Draining:    0,
		Terminating: 0,
	}
	for _, n := range p.Unsettled() {
		if n.State != Idle && n.State != Busy {
			states[n.State]++
			states[Busy]--
		}
	}
	return states
}

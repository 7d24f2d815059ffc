package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// A planner is the working state of one pass.
type planner struct {
	*Snapshot
	plan Plan

	classes []class  // as Snapshot.Classes
	owners  []*owner // by rank
	ranked  []*class // by rank, as the pass began
	ready   []*node  // at first, none that is spent
	coming  []*node
	room    room // what the limits leave for new nodes
	leaving room // what the nodes that are being ended will give back
	closed  room // less what the nodes hold that are not the scheduler's to end

	modest     float64          // see Snapshot.modestPrice
	slab       []node           // the latest that were gathered, so that they are allocated together
	gathered   bool             // ready has the spent nodes too
	barUse     map[*Backoff]int // instances planned under each bar
	open       *shelf           // the ready nodes that placement may use
	reserved   reservation
	passedOver []*node
}

// A class is a [Class] as the pass uses it up, from the front.
type class struct {
	*Class
	index   int
	owner   *owner
	started int // given a slot in this pass
	covered int // provided for in some other way, which waits accounts for
	waits   []Wait
	behind  bool    // see owner.saveUp
	shuns   []*node // those that are too dear for it
	priced  bool
	worth   float64 // see planner.worthOf
}

// An owner is one party to the fair share.
type owner struct {
	name    string
	count   int // of its classes
	weight  float64
	limit   container.CPUs // 0: none
	use     container.CPUs // on nodes, or promised in this pass
	recent  float64        // its mean use of late
	classes []*class       // those that placement has yet to finish with, by rank
}

// A node is a [Node] as the pass fills it.
type node struct {
	*Node
	free  container.Resources
	slots int // how many more containers it may take
	given int // containers placed on it, or counted on it, in this pass
}

func newPlanner(s *Snapshot) *planner {
	p := &planner{Snapshot: s, room: roomOf(s.Pool), modest: s.modestPrice(), barUse: map[*Backoff]int{}}
	p.rankClasses()
	p.gatherNodes()
	return p
}

func (p *planner) gatherNodes() {
	for i := range p.Nodes {
		n := &p.Nodes[i]
		p.room.add(-1, &n.Offering)
		switch n.Phase {
		case Ready:
			if !p.spent(n) {
				p.ready = append(p.ready, p.node(n))
			}
		case Coming:
			p.coming = append(p.coming, p.node(n))
		case Leaving:
			p.leaving.add(1, &n.Offering)
		case Closed:
			p.closed.add(-1, &n.Offering)
		}
	}
}

func (p *planner) node(n *Node) *node {
	if len(p.slab) == cap(p.slab) {
		p.slab = make([]node, 0, max(8, 2*cap(p.slab)))
	}
	p.slab = append(p.slab, node{Node: n, free: n.Size.Plus(-1, n.Used), slots: p.slotsPerNode() - n.Containers})
	return &p.slab[len(p.slab)-1]
}

// spent reports whether a ready node is busy, is not dear, and has no CPU that
// anyone waits for. Most of a large pool is so, and only a reservation has any use for such a node.
func (p *planner) spent(n *Node) bool {
	return n.Containers > 0 && (len(p.ranked) == 0 || n.Used.CPUs >= n.Size.CPUs) && n.Offering.Price <= p.modest
}

// gatherSpentNodes completes p.ready.
func (p *planner) gatherSpentNodes() {
	if p.gathered {
		return
	}
	p.gathered = true
	rest := p.ready
	p.ready = make([]*node, 0, len(p.Nodes))
	for i := range p.Nodes {
		switch n := &p.Nodes[i]; {
		case len(rest) > 0 && rest[0].Node == n:
			p.ready, rest = append(p.ready, rest[0]), rest[1:]
		case n.Phase == Ready:
			p.ready = append(p.ready, p.node(n))
		}
	}
}

func (p *planner) slotsPerNode() int { return cmp.Or(p.Pool.MaxContainersPerNode, math.MaxInt32) }

// rankClasses orders owners by their present and recent use, and each owner's
// classes by priority, then arrival.
func (p *planner) rankClasses() {
	p.classes = make([]class, len(p.Classes))
	var last *owner // neighbours often have the same
	byName := map[string]*owner{}
	for i := range p.Classes {
		c := &p.classes[i]
		if c.Class, c.index = &p.Classes[i], i; len(c.Waiting) == 0 {
			continue
		}
		if last == nil || last.name != c.Owner {
			last = p.ownerNamed(c.Owner, byName)
		}
		c.owner = last
		last.count++
	}
	room := make([]*class, len(p.classes))
	for _, o := range p.owners {
		o.classes, room = room[:0:o.count], room[o.count:]
	}
	for i := range p.classes {
		if c := &p.classes[i]; c.owner != nil {
			c.owner.classes = append(c.owner.classes, c)
		}
	}
	for _, o := range p.owners {
		slices.SortFunc(o.classes, compareClasses)
		o.saveUp()
	}
	slices.SortFunc(p.owners, compareOwners)
	p.ranked = make([]*class, 0, len(p.classes))
	for _, o := range p.owners {
		p.ranked = append(p.ranked, o.classes...)
	}
}

func (p *planner) ownerNamed(name string, known map[string]*owner) *owner {
	if known[name] == nil {
		settings := p.Owners[name]
		o := &owner{name: name, weight: cmp.Or(settings.Weight, 1), limit: settings.MaxCPUs, use: p.Use[name]}
		if p.Recent != nil {
			o.recent = p.Recent(name)
		}
		known[name], p.owners = o, append(p.owners, o)
	}
	return known[name]
}

// saveUp keeps what is left of an owner's limit for the first class that it is
// too little for, which smaller work would otherwise starve.
func (o *owner) saveUp() {
	if o.limit == 0 {
		return
	}
	saving := false
	for _, c := range o.classes {
		c.behind = saving
		saving = saving || c.Needs.CPUs <= o.limit && c.allowed(o.use) == 0
	}
}

func compareClasses(a, b *class) int {
	if a.Priority != b.Priority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	return cmp.Compare(a.next(), b.next())
}

func compareOwners(a, b *owner) int {
	return cmp.Or(
		cmp.Compare((a.recent+float64(a.use))/a.weight, (b.recent+float64(b.use))/b.weight),
		cmp.Compare(a.classes[0].next(), b.classes[0].next()),
	)
}

// next returns the first container of the class that has no slot yet.
func (c *class) next() container.ID { return c.Waiting[c.started] }

// rest returns how many containers have neither a slot nor a wait yet.
func (c *class) rest() int { return len(c.Waiting) - c.started - c.covered }

// wanted returns how many of the rest are within the owner's limit.
func (c *class) wanted() int { return min(c.rest(), c.allowed(c.owner.use)) }

func (c *class) allowed(use container.CPUs) int {
	if c.owner.limit == 0 {
		return math.MaxInt
	}
	if c.behind {
		return 0
	}
	return int(max(0, c.owner.limit-use) / max(1, c.Needs.CPUs))
}

// cover undertakes to provide for n more containers.
func (c *class) cover(n int) {
	c.covered += n
	c.owner.use += container.CPUs(n) * c.Needs.CPUs
}

func (c *class) waitsFor(code container.ReasonCode) bool {
	return slices.ContainsFunc(c.waits, func(w Wait) bool { return w.Reason.Code == code })
}

// wait gives n of the covered containers their reason.
func (c *class) wait(n int, reason container.Reason) {
	if n == 0 {
		return
	}
	for i := range c.waits {
		if c.waits[i].Reason == reason {
			c.waits[i].Count += n
			return
		}
	}
	c.waits = append(c.waits, Wait{Count: n, Reason: reason})
}

// fits returns how many of the class the node still has room for. It is the one
// test of fit, for nodes that are ready, on their way, or only planned.
func (n *node) fits(c *class) int {
	if !n.free.Holds(c.Needs.Resources) || !n.Offering.Suits(c.Needs) {
		return 0
	}
	return max(0, min(n.slots, n.free.Fits(c.Needs.Resources)))
}

func (n *node) give(count int, c *class) {
	n.free = n.free.Plus(-count, c.Needs.Resources)
	n.slots -= count
	n.given += count
}

func (n *node) full() bool { return n.slots <= 0 || n.free.CPUs <= 0 || n.free.Memory <= 0 }

func (n *node) idle() bool { return n.Containers == 0 && n.given == 0 }

// tighter orders nodes for best fit. GPUs count first, so that work which needs
// none leaves those nodes for last.
func tighter(a, b *node) int {
	switch {
	case a.free.GPUs != b.free.GPUs:
		return cmp.Compare(a.free.GPUs, b.free.GPUs)
	case a.free.CPUs != b.free.CPUs:
		return cmp.Compare(a.free.CPUs, b.free.CPUs)
	}
	return cmp.Or(
		cmp.Compare(a.free.Memory, b.free.Memory),
		cmp.Compare(a.Offering.Price, b.Offering.Price),
		cmp.Compare(a.ID, b.ID),
	)
}

func (p *planner) wakeAt(t time.Time) {
	if p.plan.Wake.IsZero() || t.Before(p.plan.Wake) {
		p.plan.Wake = t
	}
}

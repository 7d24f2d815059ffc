package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// lookahead is how many classes that do not fit are passed, in filling one
// node, before it counts as full. It bounds a pass over very many classes.
const lookahead = 64

// A share is a number of containers of one class.
type share struct {
	class *class
	count int
}

// A batch is like nodes, each with the same load.
type batch struct {
	offer    *Offer
	offering *cloud.Offering // the offer, with a volume for the load
	nodes    int
	load     []share
	worth    float64 // of one node's load
}

// A packing is new nodes for a backlog, best-ranked work first.
type packing struct {
	batches  []batch
	worth    float64 // of the work that it starts
	price    float64
	complete bool // it leaves nothing out
}

// A thrift is what a packing is most sparing of.
type thrift int

const (
	ofNodes thrift = iota // and of money, as far as the nodes suffice
	ofMoney
	ofCPUs
)

// byPrice adds a trace of size, so that free nodes still differ.
func byPrice(o *Offer) float64 { return o.Price + 1e-12*float64(o.Size.CPUs) }

func (o *Offer) holds(needs container.Needs) bool {
	return o.Usable.Holds(needs.Resources) && o.Suits(needs)
}

// sizedFor returns what has to be bought of the offer for so much disk.
func (o *Offer) sizedFor(disk container.Bytes) *cloud.Offering {
	if disk <= o.Size.Disk {
		return &o.Offering
	}
	return new(o.WithDisk(disk))
}

func (o *Offer) barred() bool { return o.Bar != nil && o.Bar.Allow == 0 }

// worthOf puts work of different shapes on one scale: the least that one
// container of the class costs an hour, on a node that is full of its like.
// It is 0 for a class that nothing holds.
func (p *planner) worthOf(c *class) float64 {
	if !c.priced {
		c.priced = true
		for i := range p.Offers {
			if o := &p.Offers[i]; o.holds(c.Needs) {
				each := byPrice(o) / float64(min(o.Usable.Fits(c.Needs.Resources), p.slotsPerNode()))
				c.worth = min(each, cmp.Or(c.worth, each))
			}
		}
	}
	return c.worth
}

func (p *planner) satisfiable(c *class) bool { return p.worthOf(c) > 0 }

// A packer plans nodes for a backlog, one batch at a time.
type packer struct {
	*planner
	backlog []share // what is left, by rank
	left    float64 // its worth
	within  room
	supply  supply
	thrift  thrift
	planned map[*Backoff]int
	packing packing
}

// pack chooses nodes for the backlog as a whole: first to start the most work
// within the room, then the cheapest, then the smaller type.
//
// It fills one node of each offer, starting with the best-ranked class, takes
// the best of them as often as that load repeats, and goes on with the rest.
// Such steps can overpay for the last few containers, so at each one it also
// considers finishing with a single node.
func (p *planner) pack(backlog []share, within room, from supply, sparing thrift) packing {
	k := packer{planner: p, backlog: slices.Clone(backlog), within: within, supply: from, thrift: sparing,
		planned: map[*Backoff]int{}, packing: packing{complete: true}}
	for _, s := range backlog {
		k.left += float64(s.count) * p.worthOf(s.class)
	}
	var shortcut packing
	for len(k.backlog) > 0 && k.within.nodes > 0 {
		best, last := k.candidates()
		if last != nil {
			if ending := k.packing.with(*last); shortcut.batches == nil || ending.beats(shortcut) {
				shortcut = ending
			}
		}
		if best == nil {
			k.skip()
		} else {
			k.take(*best)
		}
	}
	k.packing.complete = k.packing.complete && len(k.backlog) == 0
	if shortcut.beats(k.packing) {
		return shortcut
	}
	return k.packing
}

func (k packing) with(b batch) packing {
	k.batches = append(slices.Clip(k.batches), b)
	k.worth += float64(b.nodes) * b.worth
	k.price += float64(b.nodes) * b.offering.Price
	return k
}

func (k packing) beats(other packing) bool {
	return cmp.Or(compareNearly(k.worth, other.worth), compareNearly(other.price, k.price)) > 0
}

// compareNearly treats as equal what differs only by rounding.
func compareNearly(a, b float64) int {
	if math.Abs(a-b) <= 1e-6*max(math.Abs(a), math.Abs(b)) {
		return 0
	}
	return cmp.Compare(a, b)
}

func (k *packer) available(o *Offer, sized *cloud.Offering) int {
	return min(k.within.fits(sized), k.supply(o, k.planned[o.Bar]))
}

// candidates returns the best next node, and the cheapest that would take all
// that is left. Either may be nil.
func (k *packer) candidates() (best, last *batch) {
	for i := range k.Offers {
		o := &k.Offers[i]
		if first := k.backlog[0].class; !o.holds(first.Needs) || k.available(o, o.sizedFor(first.Needs.Disk)) <= 0 {
			continue
		}
		b := k.fill(o)
		if best == nil || k.compare(b, best) < 0 {
			best = b
		}
		if slices.Equal(b.load, k.backlog) && (last == nil || byPrice(o) < byPrice(last.offer)) {
			last = b
		}
	}
	return best, last
}

// newNode returns an empty node of an offer, with at most so much disk if it has a volume.
func (p *planner) newNode(o *Offer, disk container.Bytes) *node {
	n := &node{Node: &Node{Offering: o.Offering}, free: o.Usable, slots: p.slotsPerNode()}
	if o.Volume.Size > 0 {
		n.free.Disk = disk
	}
	return n
}

// fill loads one new node of an offer from the front of the backlog.
func (k *packer) fill(o *Offer) *batch {
	b, n := &batch{offer: o, nodes: 1}, k.newNode(o, max(min(o.Usable.Disk, o.MostDisk(k.within.cost)), k.backlog[0].class.Needs.Disk))
	disk := n.free.Disk
	for i, s := range k.backlog {
		if n.full() || i-len(b.load) > lookahead {
			break
		}
		if count := min(s.count, n.fits(s.class)); count > 0 {
			n.give(count, s.class)
			b.load = append(b.load, share{s.class, count})
			b.worth += float64(count) * s.class.worth
		}
	}
	b.offering = o.sizedFor(disk - n.free.Disk)
	return b
}

// compare orders candidates, the best first.
func (k *packer) compare(a, b *batch) int {
	x, y := a.offer, b.offer
	return cmp.Or(
		compareNearly(k.yield(b), k.yield(a)),
		compareNearly(b.worth/byPrice(y), a.worth/byPrice(x)),
		cmp.Compare(x.Size.CPUs, y.Size.CPUs),
		cmp.Compare(x.Size.Memory, y.Size.Memory),
	)
}

// yield is how well a candidate uses what the packing is sparing of.
func (k *packer) yield(b *batch) float64 {
	switch o := b.offer; {
	case k.thrift == ofCPUs:
		return b.worth / float64(o.Size.CPUs)
	case k.thrift == ofMoney:
		return b.worth / byPrice(o)
	case o.Price > k.Pool.MaxPriceFactor*b.worth:
		return 0 // so dear a node is not worth its room
	default:
		// A node that takes its even part of the backlog keeps pace with
		// pool.max_nodes, and taking more gains nothing.
		return min(b.worth, k.left/float64(k.within.nodes))
	}
}

// take adds as many nodes like b as the backlog fills.
func (k *packer) take(b batch) {
	b.nodes = max(1, k.available(b.offer, b.offering)) // candidates found room for one, whatever rounding says now
	places := make([]int, len(b.load))                 // of each share, in the backlog
	at := 0
	for i, s := range b.load {
		for k.backlog[at].class != s.class {
			at++
		}
		places[i], b.nodes = at, min(b.nodes, k.backlog[at].count/s.count)
	}
	for i, s := range b.load {
		k.backlog[places[i]].count -= b.nodes * s.count
	}
	k.closeUp(at + 1)
	k.left -= float64(b.nodes) * b.worth
	k.within.add(-b.nodes, b.offering)
	k.planned[b.offer.Bar] += b.nodes
	k.packing = k.packing.with(b)
}

// closeUp drops the finished shares among the first n, without moving the rest.
func (k *packer) closeUp(n int) {
	kept := slices.DeleteFunc(k.backlog[:n], func(s share) bool { return s.count == 0 })
	copy(k.backlog[n-len(kept):], kept)
	k.backlog = k.backlog[n-len(kept):]
}

// skip gives up on the first class, for which no node is available.
func (k *packer) skip() {
	k.left -= float64(k.backlog[0].count) * k.backlog[0].class.worth
	k.backlog, k.packing.complete = k.backlog[1:], false
}

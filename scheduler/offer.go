package scheduler

import (
	"math"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// weightedPrice returns the offer's price plus a tiny amount for its size. It
// is never zero, so it is safe to divide by, and it makes the smaller of two
// free types the cheaper.
func (o *Offer) weightedPrice() float64 {
	const sizeWeight = 1e-12
	return o.Price + sizeWeight*float64(o.Size.CPUs)
}

// withDisk returns the offering to launch for containers that reserve this
// much disk in all. If its volume has to grow, so does its price.
func (o *Offer) withDisk(disk container.Bytes) *cloud.Offering {
	if disk <= o.Size.Disk {
		return &o.Offering
	}
	return new(o.WithDisk(disk))
}

// isBlockedByQuota reports whether a quota error rules out any launch of the offer at present.
func (o *Offer) isBlockedByQuota() bool {
	return o.Bar != nil && o.Bar.Allow == 0 && o.Bar.Reason.Code == container.CloudQuota
}

// lowestPrice returns the price of the cheapest offer, or infinity if there is none.
func lowestPrice(offers []Offer) float64 {
	lowest := math.Inf(1)
	for i := range offers {
		lowest = min(lowest, offers[i].Price)
	}
	return lowest
}

// valueOf returns the value of one container of a class: the least that it
// could cost an hour, on a node that is full of such containers. For example,
// if an 8-CPU type at 0.40 is the best buy, a 2-CPU container is worth 0.10.
//
// Value puts work of different shapes on one scale, so that two packings can be
// compared by how much they start. It is zero if no offer fits the class.
func (p *planner) valueOf(c *class) float64 {
	if c.hasValue {
		return c.value
	}
	c.hasValue = true
	for i := range p.Offers {
		o := &p.Offers[i]
		if !o.fits(&c.Needs) {
			continue
		}
		perNode := min(o.Usable.Fits(c.Needs.Resources), p.slotsPerNode())
		cost := o.weightedPrice() / float64(perNode)
		if c.value == 0 || cost < c.value {
			c.value = cost
		}
	}
	return c.value
}

// isSatisfiable reports whether some offer fits the class, whatever the limits and backoffs.
func (p *planner) isSatisfiable(c *class) bool { return p.valueOf(c) > 0 }

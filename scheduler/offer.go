package scheduler

import (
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

func (o *Offer) isSoldOut() bool {
	return o.Bar != nil && o.Bar.Allow == 0 && o.Bar.Reason.Code == container.CloudCapacity
}

// offersFor returns the offers that may be launched for a class. Some may be too small for it.
func (p *planner) offersFor(c *class) *offerList {
	if c.offers == nil {
		c.offers, c.firstOffer = p.index.find(&c.Needs)
	}
	return c.offers
}

// offersFromSmallest returns the offers for a class, from the smallest that fits it on. It is empty if none fits.
func (p *planner) offersFromSmallest(c *class) []*Offer {
	list := p.offersFor(c)
	return list.offers[c.firstOffer:]
}

// anyOfferFor reports whether some offer fits a class, and is one that keep accepts.
func (p *planner) anyOfferFor(c *class, keep func(*Offer) bool) bool {
	for _, o := range p.offersFromSmallest(c) {
		if o.Usable.Holds(c.Needs.Resources) && keep(o) {
			return true
		}
	}
	return false
}

// valueOf returns the value of one container of a class: the least that it
// could cost an hour, on a node that is full of such containers. For example,
// if an 8-CPU type at 0.40 is the best buy, a 2-CPU container is worth 0.10.
//
// Value puts work of different shapes on one scale, so that two packings can be
// compared by how much they start. It is zero if no offer fits the class.
func (p *planner) valueOf(c *class) float64 {
	if !c.hasValue {
		c.hasValue = true
		key := valueKey{own: c.ownResources(), sharedDisk: c.SharedInputs.Size(), slotsPerNode: p.slotsPerNode()}
		c.value = p.offersFor(c).value(key)
	}
	return c.value
}

// totalValue adds up the value of some work.
func (p *planner) totalValue(work []demand) float64 {
	total := 0.0
	for _, d := range work {
		total += float64(d.count) * p.valueOf(d.class)
	}
	return total
}

// isSatisfiable reports whether some offer fits the class, whatever the limits and backoffs.
func (p *planner) isSatisfiable(c *class) bool { return len(p.offersFromSmallest(c)) > 0 }

package core

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// turnTime is how long each offering that a bar on everything has tried gives way to the one before it.
const turnTime = 100 * time.Millisecond

// offers returns the offerings as the scheduler sees them, each under the tightest bar that covers it.
func (c *Core) offers() []scheduler.Offer {
	var waiting *scheduler.Bar
	if c.catalog.Provisional {
		waiting = &scheduler.Bar{Reason: c.awaitingCatalog()}
	}
	c.bars.all = slices.DeleteFunc(c.bars.all, func(b *bar) bool { return b.probe == 0 && c.now.Sub(b.until) > barMemory })
	offers := make([]scheduler.Offer, 0, len(c.catalog.Offerings))
	for _, o := range c.catalog.Offerings {
		offers = append(offers, scheduler.Offer{Offering: o, Usable: c.largest(o), Bar: waiting})
		if volume := c.bars.leastVolume(o); volume > 0 { // so that smaller volumes are offered apart
			offers = append(offers, scheduler.Offer{Offering: o, Usable: c.usable(o.WithDisk(cloud.RoomOn(volume - container.GiB))), Bar: waiting})
		}
	}
	for _, b := range c.bars.all {
		c.applyBar(b, offers)
	}
	return offers
}

// leastVolume returns the smallest raised volume of an offering that is barred, or 0.
func (bs *bars) leastVolume(o cloud.Offering) (least container.Bytes) {
	for _, b := range bs.all {
		if b.volume > o.Volume.Size && (least == 0 || b.volume < least) && b.scope.Covers(&b.offering, &o) {
			least = b.volume
		}
	}
	return least
}

// applyBar lets a bar on everything probe the offerings in turn, since the
// cloud gives the same error for wrong credentials as for one forbidden subnet.
func (c *Core) applyBar(b *bar, offers []scheduler.Offer) {
	if b.probe != 0 && c.passed(b.probeEnds) {
		b.probe = 0
	}
	closed := &scheduler.Bar{Reason: b.reason, Within: b.within}
	if b.failed.After(c.bars.worked) {
		closed.Failed = b.failed
	}
	open := &scheduler.Bar{Reason: b.reason, Within: b.within, Failed: closed.Failed, Allow: b.allow}
	for i := range offers {
		o, view := &offers[i], closed
		if !b.covers(o.WithDisk(o.Usable.Disk)) {
			continue
		}
		if turn := time.Duration(slices.Index(b.tried, stockOf(o.Offering))+1) * turnTime; c.passed(b.until.Add(turn)) && b.probe == 0 {
			view = open
		}
		if o.Bar == nil || view.Allow < o.Bar.Allow {
			o.Bar = view
		}
	}
}

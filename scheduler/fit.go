package scheduler

import "github.com/berth-dispatch/berth/lib/container"

func (n *node) roomFor(c *class) int {
	if !n.free.Holds(c.Needs.Resources) || !n.Offering.Suits(c.Needs) {
		return 0
	}
	return max(0, min(n.slots, n.free.Fits(c.Needs.Resources)))
}
func (n *node) hasRoomFor(c *class) bool { return n.roomFor(c) > 0 }
func (n *node) isLargeEnoughFor(c *class) bool {
	return n.Offering.Suits(c.Needs) && n.Size.Holds(c.Needs.Resources)
}
func (s *nodeSet) mayHaveRoomFor(c *class) bool { return s.maxFree.Holds(c.Needs.Resources) }
func (o *Offer) fits(needs *container.Needs) bool {
	return o.Usable.Holds(needs.Resources) && o.Suits(*needs)
}
func (o *Offer) roomFor(c *class) int { return o.Usable.Fits(c.Needs.Resources) }

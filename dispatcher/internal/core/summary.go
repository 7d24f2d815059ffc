package core

import (
	"maps"
	"slices"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// summarize completes the summary, whose reasons the pass has begun.
func (c *Core) summarize() {
	s := &c.output.Summary
	s.Containers, s.Nodes, s.CostPerHour = map[container.State]int{}, c.pool.States(), c.pool.Price()
	for _, state := range container.States() {
		s.Containers[state] = c.work.states[state]
	}
	for _, code := range []container.ReasonCode{container.Held, container.Dependency, container.Starting, container.PreviousAttempt, container.SetAside} {
		if n := c.work.reasons[code]; n > 0 {
			s.Reasons[code] += n
		}
	}
	c.findStalls()
	if !equal(s, &c.summary) {
		c.storeSummary(*s)
	}
}

// count adds containers to those that wait for a reason. The first message stands for all.
func countReason(s *Summary, reason container.Reason, n int) {
	if s.Reasons[reason.Code] += n; s.Reasons[reason.Code] == n {
		s.Examples = append(s.Examples, reason)
	}
}

func equal(s *Summary, other *Summary) bool {
	return maps.Equal(s.Containers, other.Containers) && maps.Equal(s.Nodes, other.Nodes) && maps.Equal(s.Reasons, other.Reasons) &&
		slices.Equal(s.Examples, other.Examples) && slices.Equal(s.Stalls, other.Stalls)
}

func (c *Core) storeSummary(s Summary) {
	out := &c.output
	out.Changes.Summary = &s
	out.Changes.CausesChanged = !slices.Equal(s.Causes(), c.summary.Causes()) || (len(s.Stalls) > 0) != (len(c.summary.Stalls) > 0)
	out.Changes.Stalled, out.Changes.Recovered = notIn(c.summary.Stalls, s.Stalls), notIn(s.Stalls, c.summary.Stalls)
	c.summary = s
}

// noteMenu stores what the offers can hold, if that is news.
func (c *Core) noteMenu(offers []scheduler.Offer) {
	menu := c.scratch.menu[:0]
	for i := range offers {
		o := &offers[i]
		n := slices.IndexFunc(menu, func(t UsableSize) bool { return t.Type == o.Type })
		if n < 0 {
			n, menu = len(menu), append(menu, UsableSize{Type: o.Type, Arch: o.Arch})
		}
		menu[n].Size, menu[n].OnDemand = menu[n].Size.Max(o.Usable), menu[n].OnDemand || !o.Spot
	}
	if c.scratch.menu = menu; !slices.Equal(menu, c.menu) {
		c.menu = slices.Clone(menu)
		c.output.Changes.UsableSizes = c.menu
	}
}

package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/worker"
)

// Inspect changes nothing. It takes time in proportion to the nodes, the classes and the owners.
func (c *Core) Inspect(now time.Time) *Inspection {
	now = c.Now(now)
	in := &Inspection{Nodes: map[TypeState]int{}, OldestWait: c.work.spells.oldest(), Buckets: c.calls.limiter.Levels(now), Owners: c.owners(now)}
	for _, o := range c.catalog.Offerings { // so that a type with no nodes shows too
		in.Nodes[TypeState{o.Type, worker.Idle}] = 0
	}
	for _, n := range c.pool.Nodes() {
		if in.Nodes[TypeState{n.Offering.Type, n.State}]++; n.State == worker.Terminating && (in.OldestTermination.IsZero() || n.Since.Before(in.OldestTermination)) {
			in.OldestTermination = n.Since
		}
	}
	for _, b := range c.bars.all {
		view := BackoffView{Reason: b.reason, Since: b.failed, Until: b.until, QuotaCPUs: b.within}
		for _, o := range c.catalog.Offerings {
			if b.scope.Covers(&b.offering, &o) {
				view.Offerings = append(view.Offerings, o.String())
			}
		}
		in.Backoffs = append(in.Backoffs, view)
	}
	return in
}

func (c *Core) owners(now time.Time) (owners []OwnerView) {
	const faded = 10 // thousandths of a CPU
	shares, waiting := &c.work.shares, map[string]int{}
	for _, k := range c.work.lines {
		waiting[k.Owner] += len(k.line)
	}
	names := slices.Concat(slices.Sorted(maps.Keys(waiting)), slices.Sorted(maps.Keys(shares.accounts)), slices.Sorted(maps.Keys(c.config.Owners)))
	slices.SortFunc(names, cmp.Compare)
	for _, name := range slices.Compact(names) {
		o := OwnerView{name, shares.present[name], shares.mean(now, name), waiting[name]}
		_, configured := c.config.Owners[name]
		if a := shares.accounts[name]; configured || o.CPUs > 0 || o.Waiting > 0 || o.Recent >= faded || a != nil && now.Sub(a.At) < shares.halfLife {
			owners = append(owners, o)
		}
	}
	return owners
}

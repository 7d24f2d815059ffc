package step

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// A Tally is what one step measured. None of it is stored.
type Tally struct {
	Calls      []Call // that were answered
	TokenWaits []TokenWait
	Starts     []time.Duration // from queued to running
	Boots      []time.Duration // from launched to ready
	BadBoots   int
}

// A Call is one request to the cloud.
type Call struct {
	Op        cloud.Op
	Instances int
	Err       *cloud.Error
}

// A TokenWait is how long a call was due before it could be paid for.
type TokenWait struct {
	Op     cloud.Op
	Bucket string // the one that was empty
	Length time.Duration
}

// An Inspection is what operators are shown of the live state, beyond the [Summary].
type Inspection struct {
	Nodes      map[TypeState]int
	OldestWait time.Time // since when a container has been queued or locked; zero if none is
	OldestEnd  time.Time // likewise a node has been terminating
	Buckets    []cloud.Level
	Bars       []BarView
	Owners     []OwnerView
}

// A TypeState is a kind of node.
type TypeState struct {
	Type  string
	State worker.State
}

// A BarView is a bar as operators see it.
type BarView struct {
	container.Reason
	Offerings    []string
	Since, Until time.Time
	QuotaCPUs    container.CPUs
}

// An OwnerView is how one owner stands.
type OwnerView struct {
	Name    string
	CPUs    container.CPUs
	Recent  float64 // in thousandths of a CPU
	Waiting int
}

// Inspect changes nothing. It takes time in proportion to the nodes, the classes and the owners.
func (c *Core) Inspect(now time.Time) *Inspection {
	now = c.Now(now)
	in := &Inspection{Nodes: map[TypeState]int{}, OldestWait: c.work.spells.oldest(), Buckets: c.calls.limiter.Levels(now), Owners: c.owners(now)}
	for _, o := range c.catalog.Offerings { // so that a type with no nodes shows too
		in.Nodes[TypeState{o.Type, worker.Idle}] = 0
	}
	for _, n := range c.pool.Nodes() {
		if in.Nodes[TypeState{n.Offering.Type, n.State}]++; n.State == worker.Terminating && (in.OldestEnd.IsZero() || n.Since.Before(in.OldestEnd)) {
			in.OldestEnd = n.Since
		}
	}
	for _, b := range c.bars.all {
		view := BarView{Reason: b.reason, Since: b.failed, Until: b.until, QuotaCPUs: b.within}
		for _, o := range c.catalog.Offerings {
			if b.scope.Covers(&b.offering, &o) {
				view.Offerings = append(view.Offerings, o.String())
			}
		}
		in.Bars = append(in.Bars, view)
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

package scheduler

// A catalogue can have 12,000 offers: 1,000 types in 6 subnets, on two markets.
// Nearly all of them can never be the best choice, because another offer is as
// large and no more expensive. This file removes those once for each set of
// placement rules, so that later passes look at only a few dozen.

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// maxCachedEntries bounds each of an index's caches. A full cache is emptied.
const maxCachedEntries = 1 << 14

// An OfferIndex finds the offers that are worth considering for a container.
// It is built as passes use it, so it is not safe for concurrent use.
type OfferIndex struct {
	offers []Offer

	// These are the least that any one node takes from the pool's limits.
	minPrice float64
	minCPUs  container.CPUs
	// maxCPUs is the size of the largest offer.
	maxCPUs container.CPUs

	hasBackoffs bool
	// hasQuotas is whether any backoff is for a quota that the pool's own nodes have used.
	hasQuotas bool

	// toProbe is the backoffs that are ready to probe. The one that failed
	// longest ago comes first, so that they all get a turn.
	toProbe       []*Backoff
	offersToProbe map[*Backoff][]*Offer

	// byRules has an entry for each set of placement rules that work has had. A
	// key is a container's needs without its resources.
	byRules map[container.Needs]*offerLists
	// Neighbouring classes often have the same rules, which saves a map lookup.
	lastRules container.Needs
	lastLists *offerLists

	// classBuffer is working memory that each pass reuses. With very many classes,
	// allocating it anew would keep the garbage collector busy.
	classBuffer []class
}

// offerLists holds the offers that one set of placement rules allows.
type offerLists struct{ withoutGPUs, withGPUs offerList }

// An offerList is offers that are worth considering, in order of CPUs and then of price.
type offerList struct {
	offers []*Offer
	values map[valueKey]float64 // caches [offerList.value]
}

// A valueKey is everything that the value of a container depends on.
type valueKey struct {
	own          container.Resources // what each container takes
	sharedDisk   container.Bytes     // what all those on a node take together
	slotsPerNode int
}

// IndexOffers returns an index of the offers, for [Snapshot.Index]. It can be
// used for any number of passes, until one of the offers or their backoffs changes.
func IndexOffers(offers []Offer) *OfferIndex {
	index := &OfferIndex{
		offers:        offers,
		minPrice:      math.Inf(1),
		minCPUs:       math.MaxInt64,
		offersToProbe: map[*Backoff][]*Offer{},
		byRules:       map[container.Needs]*offerLists{},
	}
	for i := range offers {
		o := &offers[i]
		index.minPrice = min(index.minPrice, o.Price)
		index.minCPUs = min(index.minCPUs, o.Size.CPUs)
		index.maxCPUs = max(index.maxCPUs, o.Size.CPUs)
		index.hasBackoffs = index.hasBackoffs || o.Bar != nil
		index.hasQuotas = index.hasQuotas || o.Bar != nil && o.Bar.Within > 0

		readyToProbe := o.Bar != nil && o.Bar.Allow > 0 && !o.Bar.Failed.IsZero()
		if !readyToProbe {
			continue
		}
		if index.offersToProbe[o.Bar] == nil {
			index.toProbe = append(index.toProbe, o.Bar)
		}
		index.offersToProbe[o.Bar] = append(index.offersToProbe[o.Bar], o)
	}
	slices.SortStableFunc(index.toProbe, func(a, b *Backoff) int { return a.Failed.Compare(b.Failed) })
	return index
}

// listFor returns the offers that may be launched for a container. They all
// meet its placement rules, but some may be too small for it.
//
// A GPU type is expensive, so it is for work that needs no GPU only if no other
// type is large enough. That the other types are failing is not a reason.
func (x *OfferIndex) listFor(needs *container.Needs) *offerList {
	list, _ := x.find(needs)
	return list
}

// find is like listFor, and also returns the result of [offerList.firstThatHolds].
func (x *OfferIndex) find(needs *container.Needs) (list *offerList, first int32) {
	lists := x.listsFor(needs)
	if plain := &lists.withoutGPUs; needs.GPUs == 0 {
		if first := plain.firstThatHolds(&needs.Resources); int(first) < len(plain.offers) {
			return plain, first
		}
	}
	return &lists.withGPUs, lists.withGPUs.firstThatHolds(&needs.Resources)
}

func (x *OfferIndex) listsFor(needs *container.Needs) *offerLists {
	x.lastRules.Resources = needs.Resources
	if x.lastLists != nil && *needs == x.lastRules {
		return x.lastLists
	}

	rules := *needs
	rules.Resources = container.Resources{}
	lists := x.byRules[rules]
	if lists == nil {
		if len(x.byRules) >= maxCachedEntries {
			clear(x.byRules)
		}
		lists = x.buildLists(&rules)
		x.byRules[rules] = lists
	}
	x.lastRules = rules
	x.lastLists = lists
	return lists
}

func (x *OfferIndex) buildLists(rules *container.Needs) *offerLists {
	lists := &offerLists{}
	for i := range x.offers {
		o := &x.offers[i]
		if !o.fits(rules) {
			continue
		}
		if o.Size.GPUs > 0 {
			lists.withGPUs.add(o)
		} else {
			lists.withoutGPUs.add(o)
		}
	}
	return lists
}

// add inserts an offer unless the list has one that makes it pointless, and
// removes those that it makes pointless. Of two equal offers the first stays,
// so subnets are used in the order of the settings.
func (l *offerList) add(o *Offer) {
	// Only offers with the same number of CPUs need comparing. One with more
	// would take more of pool.max_cpus and of the cloud's quota.
	from, _ := slices.BinarySearchFunc(l.offers, o.Size.CPUs, func(other *Offer, cpus container.CPUs) int {
		return cmp.Compare(other.Size.CPUs, cpus)
	})
	at := from
	for ; at < len(l.offers) && l.offers[at].Size.CPUs == o.Size.CPUs && l.offers[at].Price <= o.Price; at++ {
		if l.offers[at].isAsGoodAs(o) {
			return
		}
	}
	l.offers = slices.Insert(l.offers, at, o)

	moreExpensive := slices.DeleteFunc(l.offers[at+1:], o.isAsGoodAs)
	l.offers = l.offers[:at+1+len(moreExpensive)]
}

// isAsGoodAs reports whether o can be launched whenever other can, holds as
// much, and costs no more.
//
// Offers on different markets are not compared. An on-demand node costs more,
// but work that may use spot can share it with work that may not.
func (o *Offer) isAsGoodAs(other *Offer) bool {
	return o.Size.CPUs == other.Size.CPUs && o.Spot == other.Spot &&
		o.isAsAvailableAs(other) &&
		o.Usable.Holds(other.Usable) && o.Size.Disk >= other.Size.Disk &&
		o.Price <= other.Price && o.Volume.GiBPrice <= other.Volume.GiBPrice
}

func (o *Offer) isAsAvailableAs(other *Offer) bool {
	if o.Bar == other.Bar {
		return o.Bar == nil || !o.Bar.CheapProbe || o.Preference <= other.Preference
	}
	if o.Bar != nil {
		// Offers that are sold out are needed only to give work a reason, and any one of them will do.
		return o.isSoldOut() && other.isSoldOut()
	}
	// An offer that is due to be tried again has to stay, or its backoff would never be lifted.
	dueForRetry := other.Bar.Allow > 0 && other.Bar.Failed.IsZero() && o.Price == other.Price
	return !dueForRetry && !other.Bar.Retest
}

func (l *offerList) hasGPUs() bool { return len(l.offers) > 0 && l.offers[0].Size.GPUs > 0 }

// firstThatHolds returns the position of the first offer that holds a container,
// or the length of the list. That is the cheapest of those with the fewest CPUs.
func (l *offerList) firstThatHolds(need *container.Resources) int32 {
	for i, o := range l.offers {
		if o.Usable.CPUs >= need.CPUs && o.Usable.Holds(*need) {
			return int32(i)
		}
	}
	return int32(len(l.offers))
}

// value returns the least that a container could cost an hour, on a node that
// is full of such containers. It is zero if no offer holds one.
func (l *offerList) value(key valueKey) float64 {
	// For a few offers, the calculation is quicker than the cache.
	const maxOffersWithoutCache = 4
	if len(l.offers) <= maxOffersWithoutCache {
		return l.calculateValue(key)
	}

	value, cached := l.values[key]
	if !cached {
		if l.values == nil || len(l.values) >= maxCachedEntries {
			l.values = map[valueKey]float64{}
		}
		value = l.calculateValue(key)
		l.values[key] = value
	}
	return value
}

func (l *offerList) calculateValue(key valueKey) float64 {
	value := 0.0
	for _, o := range l.offers {
		room := o.Usable
		room.Disk -= key.sharedDisk
		perNode := min(room.Fits(key.own), key.slotsPerNode)
		if perNode == 0 {
			continue
		}
		if cost := o.weightedPrice() / float64(perNode); value == 0 || cost < value {
			value = cost
		}
	}
	return value
}

package capacity

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

const (
	// expiredBackoffMemory is how long an expired backoff is kept if no work has needed to probe it.
	expiredBackoffMemory = 10 * time.Minute

	// probeStagger makes a backoff on everything probe a different offering each
	// time. The cloud gives the same error for wrong credentials as for one
	// forbidden subnet, so retrying the cheapest offering alone could fail for
	// ever. Untried offerings reopen first, and the tried ones follow at this interval.
	probeStagger = 100 * time.Millisecond
)

// builtOffers is the last result of [Backoffs.Offers], with all that it was
// built from. A large catalogue takes milliseconds to go through, which is too
// long to spend on every pass.
type builtOffers struct {
	offers []scheduler.Offer
	index  *scheduler.OfferIndex

	catalogVersion  int
	awaitingCatalog container.Reason
	restrictions    []restriction
	shortages       []spotShortage
}

// A restriction is the effect that a backoff has at one moment.
type restriction struct {
	backoff *backoff
	// open is what the offerings that are ready to probe get. The others get the same with no allowance.
	open scheduler.Backoff
	// lastOpen is the last position in backoff.tried, counting from 1, that is
	// ready to probe. It is 0 if only untried offerings are, and -1 if none is.
	lastOpen int
	failures int // tells that backoff.tried may have changed
}

// Offers returns the catalogue as the scheduler sees it: each offering with its
// usable size, and the strictest backoff that covers it. It also drops the
// backoffs and probes that have timed out. The caller must not change the offers.
func (bs *Backoffs) Offers(catalog *Catalog) ([]scheduler.Offer, *scheduler.OfferIndex) {
	bs.all = slices.DeleteFunc(bs.all, func(b *backoff) bool {
		return b.probe == 0 && bs.step.Now.Sub(b.until) > expiredBackoffMemory
	})

	plain := catalog.plainOffers()
	now := builtOffers{catalogVersion: catalog.version, shortages: bs.spot.current()}
	if catalog.current.Provisional {
		now.awaitingCatalog = explain.AwaitingCatalog(catalog.refresh.failure)
	}
	for _, b := range bs.all {
		now.restrictions = append(now.restrictions, bs.restrictionOf(b, now.shortages))
	}

	if !now.hasSameSources(&bs.built) {
		now.offers = bs.restrict(plain, catalog, &now)
		now.index = scheduler.IndexOffers(now.offers)
		bs.built = now
	}
	return bs.built.offers, bs.built.index
}

func (b *builtOffers) hasSameSources(other *builtOffers) bool {
	return b.catalogVersion == other.catalogVersion && b.awaitingCatalog == other.awaitingCatalog &&
		slices.Equal(b.restrictions, other.restrictions) && slices.Equal(b.shortages, other.shortages)
}

// restrict returns the plain offers with their backoffs.
func (bs *Backoffs) restrict(plain []scheduler.Offer, catalog *Catalog, from *builtOffers) []scheduler.Offer {
	if len(from.restrictions) == 0 && len(from.shortages) == 0 && from.awaitingCatalog.Code == "" {
		return plain
	}
	offers := slices.Clone(plain)

	// If only large volumes have failed, a second offer keeps the smaller ones available.
	if slices.ContainsFunc(bs.all, func(b *backoff) bool { return b.minVolume > 0 }) {
		for _, o := range catalog.Offerings() {
			if failed := bs.minFailedVolume(o); failed > 0 {
				smaller := o.WithDisk(cloud.RoomOn(failed - container.GiB))
				offers = append(offers, scheduler.Offer{Offering: o, Usable: catalog.UsableSize(smaller)})
			}
		}
	}

	// Nothing is launched from a provisional catalogue.
	if from.awaitingCatalog.Code != "" {
		closed := &scheduler.Backoff{Reason: from.awaitingCatalog}
		for i := range offers {
			offers[i].Bar = closed
		}
	}
	for _, r := range from.restrictions {
		r.apply(offers)
	}
	for _, shortage := range from.shortages {
		shortage.apply(offers)
	}
	return offers
}

// minFailedVolume returns the smallest enlarged volume of an offering that is in backoff, or 0.
func (bs *Backoffs) minFailedVolume(o cloud.Offering) container.Bytes {
	var smallest container.Bytes
	for _, b := range bs.all {
		if b.minVolume <= o.Volume.Size || !b.scope.Covers(&b.offering, &o) {
			continue
		}
		if smallest == 0 || b.minVolume < smallest {
			smallest = b.minVolume
		}
	}
	return smallest
}

// restrictionOf returns a backoff's present effect, and asks for a step when that will change.
func (bs *Backoffs) restrictionOf(b *backoff, shortages []spotShortage) restriction {
	if b.probe != 0 && !bs.step.WakeIfFuture(b.probeDeadline) {
		b.probe = 0
	}

	r := restriction{
		backoff:  b,
		open:     scheduler.Backoff{Reason: b.reason, Within: b.quotaCPUs, Allow: b.probeSize},
		lastOpen: -1,
		failures: b.failures,
	}
	inShortage := slices.ContainsFunc(shortages, func(s spotShortage) bool { return s.market.has(&b.offering) })
	if b.failedAt.After(bs.lastNodeReady) || inShortage {
		r.open.Failed = b.failedAt
	}
	for position := 0; position <= len(b.tried); position++ {
		if bs.step.WakeIfFuture(b.until.Add(time.Duration(position)*probeStagger)) || b.probe != 0 {
			break
		}
		r.lastOpen = position
	}
	return r
}

// apply marks the offers that a backoff covers as closed, or as open to a probe.
func (r restriction) apply(offers []scheduler.Offer) {
	b := r.backoff

	// The offers share these two values, so the scheduler counts one probe for them all.
	open := new(r.open)
	closed := new(r.open)
	closed.Allow = 0

	for i := range offers {
		offer := &offers[i]
		if !b.scope.Covers(&b.offering, &offer.Offering) || !b.covers(offer.WithDisk(offer.Usable.Disk)) {
			continue
		}
		limit := closed
		if position := slices.Index(b.tried, keyOf(offer.Offering)) + 1; position <= r.lastOpen {
			limit = open
		}
		if offer.Bar == nil || limit.Allow < offer.Bar.Allow {
			offer.Bar = limit
		}
	}
}

// SplitNextTry takes a reason from the latest plan. If it came from a backoff,
// it returns the failure and the time of the next try separately. Otherwise it
// returns the reason's message and the zero time.
func (bs *Backoffs) SplitNextTry(reason container.Reason) (message string, nextTry time.Time) {
	for _, b := range bs.all {
		if b.reason == reason {
			return b.failure.Message, b.nextTry
		}
	}
	return reason.Message, time.Time{}
}

// Describe lists the backoffs for operators, each with the offerings in its scope.
func (bs *Backoffs) Describe(offerings []cloud.Offering) []model.BackoffView {
	var views []model.BackoffView
	for _, b := range bs.all {
		view := model.BackoffView{Reason: b.reason, Since: b.failedAt, Until: b.until, QuotaCPUs: b.quotaCPUs}
		for i := range offerings {
			if b.scope.Covers(&b.offering, &offerings[i]) {
				view.Offerings = append(view.Offerings, offerings[i].String())
			}
		}
		views = append(views, view)
	}
	return views
}

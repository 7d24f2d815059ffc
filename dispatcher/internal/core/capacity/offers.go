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

// Offers returns the catalogue as the scheduler sees it: each offering with its
// usable size, and the strictest backoff that covers it. It also drops the
// backoffs and probes that have timed out.
func (bs *Backoffs) Offers(catalog *Catalog) []scheduler.Offer {
	bs.all = slices.DeleteFunc(bs.all, func(b *backoff) bool {
		return b.probe == 0 && bs.step.Now.Sub(b.until) > expiredBackoffMemory
	})

	// Nothing is launched from a provisional catalogue.
	var closed *scheduler.Backoff
	if catalog.current.Provisional {
		closed = &scheduler.Backoff{Reason: explain.AwaitingCatalog(catalog.refresh.failure)}
	}

	offers := make([]scheduler.Offer, 0, len(catalog.Offerings()))
	for _, o := range catalog.Offerings() {
		offers = append(offers, scheduler.Offer{Offering: o, Usable: catalog.maxUsableSize(o), Bar: closed})

		// If only large volumes have failed, a second offer keeps the smaller ones available.
		if failed := bs.minFailedVolume(o); failed > 0 {
			smaller := o.WithDisk(cloud.RoomOn(failed - container.GiB))
			offers = append(offers, scheduler.Offer{Offering: o, Usable: catalog.UsableSize(smaller), Bar: closed})
		}
	}
	for _, b := range bs.all {
		bs.apply(b, offers)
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

// apply marks the offers that a backoff covers as closed, or as open to a probe.
func (bs *Backoffs) apply(b *backoff, offers []scheduler.Offer) {
	if b.probe != 0 && !bs.step.WakeIfFuture(b.probeDeadline) {
		b.probe = 0
	}

	// The offers share these two values, so the scheduler counts one probe for them all.
	closed := &scheduler.Backoff{Reason: b.reason, Within: b.quotaCPUs}
	if b.failedAt.After(bs.lastNodeReady) {
		closed.Failed = b.failedAt
	}
	open := new(*closed)
	open.Allow = b.probeSize

	for i := range offers {
		offer := &offers[i]
		if !b.covers(offer.WithDisk(offer.Usable.Disk)) {
			continue
		}
		position := slices.Index(b.tried, keyOf(offer.Offering)) + 1 // 0 if it has not been tried
		waiting := bs.step.WakeIfFuture(b.until.Add(time.Duration(position) * probeStagger))

		limit := open
		if waiting || b.probe != 0 {
			limit = closed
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

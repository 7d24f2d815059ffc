package worker

// This file decides when to list the cluster's instances, and which of them.
// reconcile.go acts on what a listing shows.
//
// A full listing is made every cloud.sync_interval. While some node is booting,
// terminating or silent, listings come sooner, so that a change is noticed
// quickly. In a large pool those extra listings are partial: they ask only about
// the nodes in [Pool.Unsettled].

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

const (
	// While a change is expected, the time between listings grows from the minimum to the maximum.
	minListingInterval = 100 * time.Millisecond
	maxListingInterval = 15 * time.Second

	// A partial listing is worth making only if it leaves out at least this many nodes.
	minSettledForPartialListing = 100

	// A partial listing names each instance in a filter, and EC2 accepts 200 values in the filters of one call.
	maxInstancesInPartialListing = 150
)

// listingState follows the current listing, or the last one. A listing takes one call for each page.
type listingState struct {
	number    int      // counts the listings that have begun
	only      []string // the sorted instances of a partial listing; nil for a full one
	pageToken string   // asks for the next page; empty between listings
	inFlight  bool

	due      time.Time // when to make the next call
	failures int       // how many calls in a row have failed

	lastFullAt       time.Time // when the last full listing began
	changeExpectedAt time.Time // when expectChange was last called
	hasCompleted     bool      // whether any listing has reached its last page

	// reportedForeign holds the instances for which a ForeignInstance notice has been given.
	reportedForeign map[string]bool
}

// covers reports whether the listing asks about a node's instance.
func (s *listingState) covers(n *Node) bool {
	if s.only == nil {
		return true
	}
	_, found := slices.BinarySearch(s.only, n.Instance)
	return found
}

// expectChange makes a listing due within the given time, because an instance
// is about to change. It does not cut short the wait after a failed listing.
func (p *Pool) expectChange(now time.Time, within time.Duration) {
	p.listing.changeExpectedAt = now
	if p.listing.failures == 0 {
		p.listing.due = earliest(p.listing.due, now.Add(within))
	}
}

// ListDue returns when to call [Pool.List] next. It returns zero while a call is in flight.
func (p *Pool) ListDue() time.Time {
	if p.listing.inFlight {
		return time.Time{}
	}
	return p.listing.due
}

// HasListed reports whether the pool has completed a listing since it was created.
func (p *Pool) HasListed() bool { return p.listing.hasCompleted }

// List returns the request for the next page of a listing, and begins a new
// listing if none is under way. The caller sends it, and passes the reply to [Pool.Listed].
func (p *Pool) List(now time.Time) cloud.ListRequest {
	s := &p.listing
	if s.pageToken == "" {
		s.number++
		s.only = p.instancesForPartialListing(now)
		if s.only == nil {
			s.lastFullAt = now
		}
	}
	s.inFlight = true
	return cloud.ListRequest{Cluster: p.cluster, Page: s.pageToken, Only: s.only}
}

// instancesForPartialListing returns the instances that the next listing can be
// limited to, in sorted order. It returns nil if the listing has to be full.
func (p *Pool) instancesForPartialListing(now time.Time) []string {
	unsettled := p.Unsettled()
	settledCount := len(p.nodes) - len(unsettled)
	if len(unsettled) > maxInstancesInPartialListing || settledCount < minSettledForPartialListing {
		return nil
	}
	if p.listing.failures > 0 || !now.Before(p.fullListingDue()) {
		return nil
	}

	var instances []string
	for _, n := range unsettled {
		if n.Instance == "" {
			return nil // A launching node's instance can be found only by its tags.
		}
		instances = append(instances, n.Instance)
	}
	slices.Sort(instances)
	return instances
}

func (p *Pool) fullListingDue() time.Time {
	return p.listing.lastFullAt.Add(time.Duration(p.cloudConfig.SyncInterval))
}

// Listed handles the cloud's reply to a request from [Pool.List].
func (p *Pool) Listed(now time.Time, req cloud.ListRequest, page cloud.Page, err *cloud.Error) {
	s := &p.listing
	if !s.inFlight || req.Page != s.pageToken {
		return // The request came from an earlier pool, before the state was reloaded.
	}
	s.inFlight = false

	if err != nil {
		s.failures++
		s.due = now.Add(retryDelay(s.failures))
		if err.Class != cloud.Throttled {
			// The page token may have expired, so start again from the first page.
			s.pageToken = ""
		}
		return
	}

	s.failures = 0
	s.pageToken = page.Next
	s.due = now
	for i := range page.Instances {
		p.observeListedInstance(now, &page.Instances[i])
	}
	if page.Next == "" {
		p.finishListing(now)
	}
	p.removeTerminatedNodes()
}

// finishListing is called after the last page. It schedules the next listing.
func (p *Pool) finishListing(now time.Time) {
	s := &p.listing
	s.hasCompleted = true
	p.checkMissingInstances(now)

	s.due = now.Add(p.listingInterval(now))
	if s.only != nil {
		s.due = earliest(s.due, p.fullListingDue())
	}
}

// listingInterval returns how long to wait before the next listing.
func (p *Pool) listingInterval(now time.Time) time.Duration {
	syncInterval := time.Duration(p.cloudConfig.SyncInterval)
	if !slices.ContainsFunc(p.Unsettled(), (*Node).instanceMayChange) {
		return syncInterval
	}
	// Waiting for half of the time that has already passed is an exponential backoff that needs no counter.
	backoff := max(minListingInterval, now.Sub(p.listing.changeExpectedAt)/2)
	return min(backoff, maxListingInterval, syncInterval)
}

// instanceMayChange reports whether the node is launching, booting, terminating or silent.
func (n *Node) instanceMayChange() bool {
	healthy := n.InService() && n.isConnected()
	return !healthy && n.State != Terminated
}

package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

const (
	// While a change is expected, listings come at first this often, then less
	// and less so, up to the second figure or cloud.sync_interval.
	soonestListing = 100 * time.Millisecond
	latestListing  = 15 * time.Second

	// A terminating node counts as gone once complete listings have lacked it
	// for so many times cloud.sync_interval, or for the second figure if that is less.
	missingIntervals = 5
	longestMissing   = time.Minute

	// Between whole listings, a pool with so many settled nodes asks only about the others, if they are few enough.
	manySettled  = 100
	fewUnsettled = 150 // EC2 takes 200 values in the filters of one call
)

// listing is the state of the periodic comparison of the pool with the cloud.
type listing struct {
	number   int // of the one under way, or last made
	inFlight bool
	page     string
	only     []string  // what it is limited to, in order
	whole    time.Time // when the last began that was not
	due      time.Time
	expected time.Time // when a change last came to be expected
	failures int
	made     bool            // one has been completed
	foreign  map[string]bool // the instances of other identities already reported
}

// expect brings the next listing forward, because something is about to change.
func (p *Pool) expect(now time.Time, within time.Duration) {
	p.listing.expected = now
	if p.listing.failures == 0 {
		p.listing.due = earliest(p.listing.due, now.Add(within))
	}
}

// ListDue returns when the next page is to be asked for; zero while one is in flight.
func (p *Pool) ListDue() time.Time {
	if p.listing.inFlight {
		return time.Time{}
	}
	return p.listing.due
}

// HasListed reports whether this pool has seen a whole listing.
func (p *Pool) HasListed() bool { return p.listing.made }

// List returns the request for the next page. The caller sends it.
func (p *Pool) List(now time.Time) cloud.ListRequest {
	s := &p.listing
	if s.page == "" {
		if s.number, s.only = s.number+1, p.inQuestion(now); s.only == nil {
			s.whole = now
		}
	}
	s.inFlight = true
	return cloud.ListRequest{Cluster: p.cluster, Page: s.page, Only: s.only}
}

// inQuestion returns the instances that a listing may be limited to, or nil if it must be whole.
func (p *Pool) inQuestion(now time.Time) (instances []string) {
	unsettled := p.Unsettled()
	if len(unsettled) > fewUnsettled || len(p.nodes)-len(unsettled) < manySettled || p.listing.failures > 0 || !now.Before(p.wholeListingDue()) {
		return nil
	}
	for _, n := range unsettled {
		if n.Instance == "" { // only its tags can find it
			return nil
		}
		instances = append(instances, n.Instance)
	}
	slices.Sort(instances)
	return instances
}

func (p *Pool) wholeListingDue() time.Time {
	return p.listing.whole.Add(time.Duration(p.cloud.SyncInterval))
}

func (s *listing) covers(n *Node) bool {
	_, named := slices.BinarySearch(s.only, n.Instance)
	return named || s.only == nil
}

// Listed takes the reply to req.
func (p *Pool) Listed(now time.Time, req cloud.ListRequest, page cloud.Page, err *cloud.Error) {
	s := &p.listing
	if !s.inFlight || req.Page != s.page {
		return // an earlier pool asked for it
	}
	s.inFlight = false
	if err != nil {
		if s.failures++; err.Class != cloud.Throttled {
			s.page = "" // its token may be what is wrong
		}
		s.due = now.Add(backoff(s.failures))
		return
	}
	s.failures, s.page, s.due = 0, page.Next, now
	for i := range page.Instances {
		if n, claimed := p.observe(now, &page.Instances[i]); n != nil {
			n.seenIn, n.missingSince = s.number, time.Time{}
			if !n.endTaken.IsZero() {
				n.endTaken = now
			}
			if claimed && n.State == Booting {
				p.notify(Notice{Kind: NodeAdopted, Node: n})
			}
		}
	}
	if page.Next == "" {
		s.made = true
		p.noteMissing(now)
		if s.due = now.Add(p.listingInterval(now)); s.only != nil {
			s.due = earliest(s.due, p.wholeListingDue())
		}
	}
	p.forget()
}

func (p *Pool) listingInterval(now time.Time) time.Duration {
	interval := time.Duration(p.cloud.SyncInterval)
	changing := func(n *Node) bool { return n.State != Terminated && (n.Session == 0 || !n.InService()) }
	if slices.ContainsFunc(p.Unsettled(), changing) {
		return min(interval, latestListing, max(soonestListing, now.Sub(p.listing.expected)/2))
	}
	return interval
}

// observe acts on what the cloud says of an instance, and returns
// its node if it has one, and whether that is news.
func (p *Pool) observe(now time.Time, instance *cloud.Instance) (n *Node, claimed bool) {
	if n = p.byInstance[instance.ID]; n == nil {
		n, claimed = p.claim(now, instance), true
	}
	if n == nil || instance.State == cloud.Alive || n.State == Terminated {
		return n, claimed
	}
	cause := Cause{causeEnded, "its instance ended unasked: " + cmp.Or(instance.Note, "the cloud gives no reason")}
	if instance.State == cloud.Defunct {
		cause.Message = "its instance is of no use: " + instance.Note
	}
	if n.State == Booting {
		p.failBoot(now, n, cause, instance.Refusal)
	}
	p.StartTermination(now, n, cause)
	if instance.State == cloud.Ending {
		n.endDue = now.Add(endAgainAfter)
	}
	if instance.State == cloud.Terminated {
		p.gone(now, n)
	}
	return n, claimed
}

// claim finds a node for an instance that has none: one of its launch if that
// is still open, or else a new one, to be ended. It leaves others' instances alone.
func (p *Pool) claim(now time.Time, instance *cloud.Instance) *Node {
	ours := instance.Tags.Cluster == p.cluster && instance.Tags.Identity == p.identity
	switch l := p.launch(instance.Tags.Launch); {
	case ours && l != nil && len(l.unfilled) > 0:
		return p.fill(now, l, instance.ID)
	case instance.State == cloud.Ending, instance.State == cloud.Terminated:
		return nil
	case !ours:
		if !p.listing.foreign[instance.ID] {
			p.listing.foreign[instance.ID] = true
			p.notify(Notice{Kind: ForeignInstance, Text: instance.ID})
		}
		return nil
	}
	n := p.add(now, Record{Instance: instance.ID, Offering: cloud.Offering{Type: instance.Type}})
	p.byInstance[instance.ID] = n
	p.StartTermination(now, n, Cause{"stray", "it has this cluster's tags, and no launch is waiting for it"})
	return n
}

// noteMissing ends a complete listing. Absence alone proves little, since
// listings lag; so it settles only a node that is being ended, and is silent.
func (p *Pool) noteMissing(now time.Time) {
	for _, n := range p.Unsettled() {
		switch {
		case n.State != Terminating || n.Session != 0 || n.seenIn == p.listing.number || !p.listing.covers(n):
		case n.missingSince.IsZero():
			n.missingSince = now
		case now.Sub(n.missingSince) >= p.missingGrace(n):
			p.gone(now, n)
		}
	}
}

// missingGrace is longer where a mistake would run a container twice at once.
func (p *Pool) missingGrace(n *Node) time.Duration {
	grace := missingIntervals * min(time.Duration(p.cloud.SyncInterval), longestMissing)
	if len(n.Containers) > 0 {
		grace = max(grace, time.Duration(p.limits.LostTimeout))
	}
	return min(grace, longestMissing)
}

func (p *Pool) gone(now time.Time, n *Node) {
	p.setState(now, n, Terminated)
	p.notify(Notice{Kind: NodeGone, Node: n})
}

package leader

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

const (
	leaseLength = 3 * time.Second
	renewPause  = leaseLength / 6
	pollPause   = 100 * time.Millisecond

	enrolPause = time.Minute
	// peerMemory is how long nodes are told of a dispatcher that has stopped.
	peerMemory = 7 * 24 * time.Hour
)

// A Campaign is one dispatcher's standing for the lease.
type Campaign struct {
	Seat  *Seat
	Store *store.Store
	Self  store.Dispatcher
	Log   *slog.Logger
	// Lead runs the loop in a new term, until its context ends or it fails.
	Lead func(context.Context) error
	// Following, if set, is called each time that another is found to lead.
	Following func()

	enrolled time.Time
}

// Run leads whenever it can, until ctx ends. Where others could lead instead, only a fatal error ends it sooner.
func (c *Campaign) Run(ctx context.Context, fatal func(error) bool) error {
	if !c.Store.Shared() { // the lock on the state folder is its lease
		return c.Lead(ctx)
	}
	for restarted, failing := true, false; ctx.Err() == nil; {
		lease, won, err := c.stand(ctx, restarted)
		if err != nil && !failing && ctx.Err() == nil {
			c.Log.Error("the database is unavailable, so it is not known who leads", "error", err)
		}
		restarted, failing = restarted && err != nil, err != nil
		if c.doubt(failing); won {
			if err := c.hold(ctx, lease); fatal(err) {
				return err
			} else if err != nil && ctx.Err() == nil {
				c.Log.Warn("no longer leading", "error", err)
				pause(ctx, renewPause)
			}
		}
		c.Store.Announce() // the leader's commits are not this process's, so followers of output and events must look
		pause(ctx, pollPause)
	}
	return nil
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// stand takes the lease if it is free, and else follows its holder.
func (c *Campaign) stand(ctx context.Context, restarted bool) (lease store.Lease, won bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseLength)
	defer cancel()
	if err := c.enrol(ctx); err != nil {
		return lease, false, err
	}
	if lease, err = c.Store.Lease(ctx); err != nil {
		return lease, false, err
	}
	if !lease.Expired && (!restarted || lease.Holder != c.Self.ID) {
		return lease, false, c.follow(ctx, lease)
	}
	c.setOther(nil)
	if lease, err = c.Store.TakeLease(ctx, lease, leaseLength); errors.Is(err, store.ErrNotFound) {
		return lease, false, nil
	}
	return lease, err == nil, err
}

func (c *Campaign) enrol(ctx context.Context) error {
	if time.Since(c.enrolled) < enrolPause {
		return nil
	}
	err := c.Store.Enrol(ctx, c.Self, peerMemory)
	if err == nil {
		c.enrolled = time.Now()
	}
	return err
}

func (c *Campaign) follow(ctx context.Context, lease store.Lease) error {
	if _, other, _ := c.Seat.look(); other != nil && other.secret == lease.Secret || lease.Holder == c.Self.ID {
		return nil
	}
	everyone, err := c.Store.Dispatchers(ctx)
	i := slices.IndexFunc(everyone, func(d store.Dispatcher) bool { return d.ID == lease.Holder })
	if err != nil || i < 0 {
		return err
	}
	other, err := newRemote(everyone[i], lease.Secret)
	if err != nil {
		return err
	}
	c.setOther(other)
	if c.Log.Info("following", "leader", everyone[i].URL); c.Following != nil {
		c.Following()
	}
	return nil
}

func (c *Campaign) setOther(other *remote) {
	c.Seat.change(func() {
		if c.Seat.other != nil {
			c.Seat.other.depose()
		}
		c.Seat.other = other
	})
}

// doubt says whether this dispatcher is cut off from the lease. If it leads, it then sends its agents to look for another.
func (c *Campaign) doubt(unsure bool) {
	if unsure == c.Seat.isCutOff() {
		return
	}
	c.Seat.change(func() {
		if c.Seat.unsure = unsure; unsure && c.Seat.term != nil {
			c.Seat.term.Agents.HangUpAll()
		}
	})
}

// hold leads for as long as the lease is this dispatcher's, and then gives it up.
func (c *Campaign) hold(ctx context.Context, lease store.Lease) error {
	leading, stop := context.WithCancelCause(ctx)
	c.Seat.change(func() { c.Seat.secret = lease.Secret })
	c.meetPeers(leading)
	var renewing sync.WaitGroup
	renewing.Go(func() { stop(c.renew(leading, lease)) })
	c.Log.Info("leading")
	err := c.Lead(leading)
	if cause := context.Cause(leading); errors.Is(cause, store.ErrDeposed) {
		err = cause
	}
	stop(nil)
	renewing.Wait()
	c.Seat.change(func() { c.Seat.secret = "" })
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewPause)
	defer cancel()
	_ = c.Store.ExtendLease(parting, lease, 0) // else it runs out
	return err
}

func (c *Campaign) renew(ctx context.Context, lease store.Lease) error {
	lapse := time.AfterFunc(leaseLength, func() { c.doubt(true) })
	defer lapse.Stop()
	for pause(ctx, renewPause); ctx.Err() == nil; pause(ctx, renewPause) {
		asking, cancel := context.WithTimeout(ctx, leaseLength)
		asked, err := time.Now(), c.Store.ExtendLease(asking, lease, leaseLength)
		if err == nil {
			lapse.Reset(leaseLength - time.Since(asked))
			c.doubt(false)
			c.meetPeers(asking)
		}
		if cancel(); errors.Is(err, store.ErrDeposed) {
			return err
		}
	}
	return nil
}

// meetPeers tells the agents of any dispatcher that is new. A failure is mended at the next renewal.
func (c *Campaign) meetPeers(ctx context.Context) {
	everyone, err := c.Store.Dispatchers(ctx)
	if errors.Join(err, c.enrol(ctx)) != nil || slices.Equal(everyone, c.Seat.Dispatchers()) {
		return
	}
	c.Seat.change(func() {
		if c.Seat.everyone = everyone; c.Seat.term != nil {
			c.Seat.introduce()
		}
	})
}

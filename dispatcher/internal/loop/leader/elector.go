package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/faultlog"
	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

const (
	// leaseDuration is about how long a cluster has no leader after one crashes.
	leaseDuration = 3 * time.Second
	// renewInterval lets several renewals in a row fail before the lease expires.
	renewInterval = leaseDuration / 6
	// pollInterval is how often a follower reads the lease.
	pollInterval = 100 * time.Millisecond

	// pollsAfterOutage is how many more times a follower must see an expired lease if the
	// database has been away. The lease expired because of that, and the leader is probably about to renew it.
	pollsAfterOutage = int(leaseDuration / 2 / pollInterval)

	// registerInterval is how often a dispatcher records in the database that it exists.
	registerInterval = time.Minute
	// forgetPeerAfter is how long a stopped dispatcher stays in the list that nodes are sent.
	forgetPeerAfter = 7 * 24 * time.Hour
)

// An Elector competes for the lease on behalf of one dispatcher.
type Elector struct {
	State *State
	Store *store.Store
	Self  store.Dispatcher
	Log   *slog.Logger

	// Lead runs one term, until it fails or its context ends.
	Lead func(context.Context) error
	// IsFatal reports whether an error from Lead should stop this dispatcher.
	// After any other error it gives up the lease, and competes again.
	IsFatal func(error) bool
	// OnFollower, if set, is called each time that another dispatcher becomes the leader.
	OnFollower func()

	lastRegistered time.Time
	faults         faultlog.Log

	// These describe the time since the lease was last seen to be held.
	sawOutage    bool
	expiredPolls int
}

// Run leads whenever it can, and otherwise stands by, until ctx ends or there is a
// fatal error. On SQLite nobody else could lead, so every error of Lead is fatal.
func (e *Elector) Run(ctx context.Context) error {
	if !e.Store.Shared() {
		return e.Lead(ctx) // the lock on the state folder does the job of a lease
	}

	var checker sync.WaitGroup
	defer checker.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	checker.Go(func() { e.keepReadinessFresh(ctx) })

	justStarted := true // until the first time that the database answers
	for ctx.Err() == nil {
		lease, acquired, err := e.tryAcquire(ctx, justStarted)
		if err == nil {
			justStarted = false
			e.faults.Recovered(e.Log, "the lease can be read again")
		} else if ctx.Err() == nil {
			e.sawOutage = true
			e.faults.Failed(e.Log, "the database is unavailable, so this dispatcher cannot tell which one leads", describeTimeout(err))
		}
		e.State.setCutOff(err != nil)

		if acquired {
			err := e.leadWithLease(ctx, lease)
			if e.IsFatal(err) {
				return err
			}
			if err != nil && ctx.Err() == nil {
				e.Log.Warn("no longer leading", "error", err)
				sleep.For(ctx, renewInterval) // give a healthier dispatcher the first chance
			}
		}

		// A follower is not told of the leader's commits. Wake the requests that
		// stream output and events, so that they check the database for more.
		e.Store.NotifyChanged()
		sleep.For(ctx, pollInterval)
	}
	return nil
}

// describeTimeout says what ran out of time, which the context's own error does not.
func describeTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the database gave no answer within %s", leaseDuration)
	}
	return err
}

// tryAcquire takes the lease if it is free. Otherwise it records who holds it.
func (e *Elector) tryAcquire(ctx context.Context, justStarted bool) (lease store.Lease, acquired bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseDuration)
	defer cancel()
	if err := e.registerIfDue(ctx); err != nil {
		return store.Lease{}, false, err
	}
	current, err := e.Store.Lease(ctx)
	if err != nil {
		return store.Lease{}, false, err
	}

	// A leader that was restarted need not wait for its own old lease to expire.
	heldBeforeRestart := justStarted && current.Holder == e.Self.ID
	if !current.Expired && !heldBeforeRestart {
		e.forgetOutage()
		return store.Lease{}, false, e.follow(ctx, current)
	}
	e.expiredPolls++
	heldByAnother := current.Holder != "" && current.Holder != e.Self.ID
	if heldByAnother && e.sawOutage && e.expiredPolls <= pollsAfterOutage {
		return store.Lease{}, false, nil // give the leader time to renew it
	}
	e.forgetOutage()

	e.State.setRemote(nil)
	lease, err = e.Store.TakeLease(ctx, current, leaseDuration)
	if errors.Is(err, store.ErrNotFound) {
		return store.Lease{}, false, nil // another follower was quicker
	}
	return lease, err == nil, err
}

func (e *Elector) forgetOutage() {
	e.sawOutage = false
	e.expiredPolls = 0
}

// registerIfDue keeps this dispatcher in the database's list, from which the others and the nodes learn its address.
func (e *Elector) registerIfDue(ctx context.Context) error {
	if time.Since(e.lastRegistered) < registerInterval {
		return nil
	}
	if err := e.Store.RegisterDispatcher(ctx, e.Self, forgetPeerAfter); err != nil {
		return err
	}
	e.lastRegistered = time.Now()
	return nil
}

// follow makes the holder of a lease the dispatcher that requests are forwarded to.
func (e *Elector) follow(ctx context.Context, lease store.Lease) error {
	if lease.Holder == e.Self.ID {
		return nil // this dispatcher could not release its last lease, which will soon expire
	}
	known := e.State.watch().remote
	if known != nil && known.leaseSecret == lease.Secret {
		return nil
	}

	dispatchers, err := e.Store.Dispatchers(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(dispatchers, func(d store.Dispatcher) bool { return d.ID == lease.Holder })
	if i < 0 {
		return nil // its address is not known, so look again at the next poll
	}
	holder := dispatchers[i]
	remote, err := newRemoteLeader(holder, lease.Secret)
	if err != nil {
		return err
	}

	e.State.setRemote(remote)
	e.Log.Info("following", "leader", holder.URL)
	if e.OnFollower != nil {
		e.OnFollower()
	}
	return nil
}

// leadWithLease runs one term while it renews the lease, and then releases the lease.
func (e *Elector) leadWithLease(ctx context.Context, lease store.Lease) error {
	termCtx, endTerm := context.WithCancelCause(ctx)
	e.State.setLeaseSecret(lease.Secret)
	e.State.RefreshPeers(termCtx)

	var renewer sync.WaitGroup
	renewer.Go(func() { endTerm(e.keepRenewing(termCtx, lease)) })

	e.Log.Info("leading")
	err := e.Lead(termCtx)
	if cause := context.Cause(termCtx); errors.Is(cause, store.ErrDeposed) {
		err = cause // Lead saw only that its context had ended
	}
	endTerm(nil)
	renewer.Wait()
	e.State.setLeaseSecret("")

	// Expire the lease now, so that a follower need not wait. If this fails, it expires soon anyway.
	releaseCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewInterval)
	defer cancel()
	_ = e.Store.ExtendLease(releaseCtx, lease, 0)
	return err
}

// keepRenewing renews the lease until ctx ends, or until another dispatcher has
// taken it, when it returns [store.ErrDeposed].
//
// The term goes on after the lease expires, until another dispatcher takes it.
// If the database was down for all
// the dispatchers, none of the others has taken the lease, and this one carries on.
func (e *Elector) keepRenewing(ctx context.Context, lease store.Lease) error {
	// This is a timer, so that it fires on time even while a renewal hangs.
	expiry := time.AfterFunc(leaseDuration, func() { e.State.setCutOff(true) })
	defer expiry.Stop()
	for {
		sleep.For(ctx, renewInterval)
		if ctx.Err() != nil {
			return nil
		}
		err := e.renew(ctx, lease, expiry)
		switch {
		case errors.Is(err, store.ErrDeposed):
			return err
		case err == nil:
			e.faults.Recovered(e.Log, "the lease is being renewed again")
		case ctx.Err() == nil:
			e.faults.Failed(e.Log, "the lease cannot be renewed; containers keep running, and requests may be refused", err)
		}
	}
}

// renew extends the lease once, and moves the expiry timer to match.
func (e *Elector) renew(ctx context.Context, lease store.Lease, expiry *time.Timer) error {
	ctx, cancel := context.WithTimeout(ctx, leaseDuration)
	defer cancel()

	// Count from before the request, because the database may have applied it long before the reply arrived.
	requested := time.Now()
	if err := e.Store.ExtendLease(ctx, lease, leaseDuration); err != nil {
		return describeTimeout(err)
	}
	expiry.Reset(leaseDuration - time.Since(requested))

	// A loop with nothing to commit would not notice, and would go on showing work that the database lacks.
	if term := e.State.Term(); term != nil && e.Store.HasLostCommits(ctx) {
		term.Loop.CheckDatabase()
	}
	e.State.setCutOff(false)
	_ = e.registerIfDue(ctx) // it is tried again after the next renewal
	return nil
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const (
	greetingTimeout = 30 * time.Second
	// peerPatience is how long one of several dispatchers has to answer, since it may be frozen or its machine gone.
	peerPatience = 1500 * time.Millisecond
	// outputPause lets a trickle of output gather into fewer pieces.
	outputPause = 25 * time.Millisecond
)

// told is what the present connection has been told of an attempt.
type told struct {
	phase    phase
	started  bool
	inFlight bool // a chunk awaits its acknowledgement
	chunkAt  time.Time
	result   bool
}

// converse makes one connection, and returns the error that ends it.
func (a *agent) converse(ctx context.Context) (welcomed bool, err error) {
	if a.gpuTaken == nil && a.CountGPUs != nil { // only this goroutine sets it
		a.Size.GPUs = a.CountGPUs(ctx)
	}
	greeting, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	conn, err := a.dial(greeting)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	if err := a.greet(greeting, conn); err != nil {
		return false, err
	}
	conn.Trust()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return conn.KeepAlive(ctx, a.heartbeat()) })
	tasks.Go(func() error { return a.obey(ctx, conn) })
	tasks.Go(func() error { return a.report(ctx, conn) })
	return true, tasks.Wait()
}

func (a *agent) dial(ctx context.Context) (*socket.Conn, error) {
	peer, count := a.peers.current()
	if count > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, peerPatience)
		defer cancel()
	}
	return socket.Dial(ctx, peer)
}

func (a *agent) greet(ctx context.Context, conn *socket.Conn) error {
	a.mu.Lock()
	hello := wire.Hello{Version: wire.Version, Instance: a.InstanceID, Secret: a.Join.Secret, Key: a.key,
		Size: a.Size, Term: a.settings.Term, Attempts: slices.Collect(maps.Keys(a.attempts))}
	for _, at := range a.attempts {
		at.told = told{}
	}
	a.warned = false
	a.mu.Unlock()
	if err := socket.Write(ctx, conn, hello); err != nil {
		return err
	}
	answer, err := socket.Read[wire.Order](ctx, conn)
	switch {
	case err != nil:
		return err
	case answer.Welcome == nil:
		return errors.New("refused: " + answer.Refusal)
	case answer.Welcome.Term < hello.Term:
		return fmt.Errorf("the dispatcher is in term %d, and this agent has served term %d", answer.Welcome.Term, hello.Term)
	}
	a.docker.pulls.logins.configure(answer.Welcome.Logins)
	a.change(func() {
		if a.settings = *answer.Welcome; a.gpuTaken == nil {
			a.gpuTaken = make([]bool, a.Size.GPUs)
		}
	})
	a.Log.Info("connected", "node", answer.Welcome.Node.String(), "term", answer.Welcome.Term)
	return nil
}

// change makes a change that the dispatcher may have to hear of.
func (a *agent) change(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
	a.nudge()
}

func (a *agent) nudge() {
	select {
	case a.news <- struct{}{}:
	default:
	}
}

func (a *agent) obey(ctx context.Context, conn *socket.Conn) error {
	for {
		order, err := socket.Read[wire.Order](ctx, conn)
		if err != nil {
			return err
		}
		a.peers.meet(order.Peers)
		a.change(func() {
			switch at := a.attempts[order.Attempt]; {
			case at == nil && order.Start != nil:
				a.start(order.Attempt, order.Start)
			case at == nil:
			case order.Stop:
				at.stop(errStopped)
			case order.Stored > 0:
				at.stored, at.told.inFlight = order.Stored, false
			case order.Forget && at.result != nil:
				a.forget(at)
			}
		})
	}
}

// report tells the dispatcher whatever this connection has not yet been told.
func (a *agent) report(ctx context.Context, conn *socket.Conn) error {
	for {
		reports, withheld := a.gatherNews(time.Now())
		for _, r := range reports {
			if err := socket.Write(ctx, conn, r); err != nil {
				return err
			}
		}
		var later <-chan time.Time
		if withheld {
			later = time.After(outputPause)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-a.news:
		case <-later:
		}
	}
}

// gatherNews also reports whether output is being held back for a moment.
func (a *agent) gatherNews(now time.Time) (reports []wire.Report, withheld bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.reclaim.IsZero() && !a.warned { // before any result, which it explains
		a.warned, reports = true, append(reports, wire.Report{Reclaim: a.reclaim})
	}
	for id, at := range a.attempts {
		switch {
		case !at.started.IsZero() && !at.told.started:
			at.told.started, reports = true, append(reports, wire.Report{Attempt: id, Started: at.started})
		case at.started.IsZero() && at.phase != at.told.phase:
			at.told.phase, reports = at.phase, append(reports, wire.Report{Attempt: id, Phase: at.phase.words, Moved: at.phase.moved})
		}
		switch unsent := at.output.size() - at.stored; {
		case at.told.inFlight:
		case unsent > 0 && unsent < wire.MaxChunk && at.result == nil && now.Sub(at.told.chunkAt) < outputPause:
			withheld = true
		case unsent > 0:
			at.told.inFlight, at.told.chunkAt = true, now
			reports = append(reports, wire.Report{Attempt: id, Output: at.output.chunk(at.stored)})
		case at.result != nil && !at.told.result:
			at.told.result, reports = true, append(reports, wire.Report{Attempt: id, Result: at.result})
		}
	}
	return reports, withheld
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const (
	// The delay between connections doubles from the first value up to the second.
	minReconnectDelay = 10 * time.Millisecond
	maxReconnectDelay = time.Second

	// handshakeTimeout covers the dial, the hello and the dispatcher's answer.
	handshakeTimeout = 30 * time.Second

	// resultTimeoutFactor multiplies Options.OrphanTimeout when giving up would lose
	// finished work. With the default of 30 minutes, the agent then waits for a day.
	resultTimeoutFactor = 48
)

// stayConnected keeps the agent connected to a dispatcher until ctx is cancelled.
// It makes the agent exit if it has been orphaned.
func (a *agent) stayConnected(ctx context.Context) {
	delay := minReconnectDelay
	lastLogged := ""

	for ctx.Err() == nil {
		dialled := time.Now()
		accepted, err := a.runConnection(ctx)
		if accepted {
			a.lastAccepted = time.Now()
			lastLogged = ""
		}

		// Only a connection that lasted resets the backoff. Otherwise a dispatcher that
		// accepts the agent and then hangs up would be dialled in a tight loop.
		if a.lastAccepted.Sub(dialled) > maxReconnectDelay {
			delay = minReconnectDelay
		}

		// An outage repeats the same error every second, so log it only when it changes.
		if ctx.Err() == nil && err.Error() != lastLogged {
			lastLogged = err.Error()
			a.log.Warn("no connection to the dispatcher; retrying", "error", err)
		}

		a.peers.rotate()
		if err := a.checkOrphaned(); err != nil {
			a.exit(err)
		}

		// The jitter keeps a pool's agents from all reconnecting at the same moment.
		_ = sleep(ctx, delay/2+rand.N(delay/2))

		// A short heartbeat means that the dispatcher is quick to declare a node lost,
		// so the agent must also be quick to come back.
		heartbeat := max(a.heartbeatInterval(), minReconnectDelay)
		delay = min(2*delay, maxReconnectDelay, heartbeat)
	}
}

// heartbeatInterval returns the dispatcher's setting, or a default until there is one.
func (a *agent) heartbeatInterval() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()

	if a.settings.Heartbeat == 0 {
		return maxReconnectDelay
	}
	return time.Duration(a.settings.Heartbeat)
}

// checkOrphaned returns an error if a disconnected agent should stop waiting for a dispatcher.
func (a *agent) checkOrphaned() error {
	if _, err := os.Stat(string(a.state)); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("the agent's state folder no longer exists: %w", err)
	}

	running, finished := a.countAttempts()
	if running > 0 {
		return nil
	}

	waited := time.Since(a.lastAccepted)
	if finished > 0 {
		waited /= resultTimeoutFactor
	}
	if waited > a.options.OrphanTimeout {
		return ErrOrphaned
	}
	return nil
}

// runConnection opens one connection and serves it until it fails. It reports
// whether the dispatcher accepted the agent, and always returns an error.
func (a *agent) runConnection(ctx context.Context) (accepted bool, err error) {
	// Reading the slice without a.mu is safe here, because only this goroutine assigns it.
	neverAccepted := a.gpuInUse == nil
	if neverAccepted && a.options.CountGPUs != nil {
		a.options.Size.GPUs = a.options.CountGPUs(ctx)
	}

	handshakeCtx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()

	conn, err := a.peers.dial(handshakeCtx)
	if err != nil {
		return false, err
	}
	defer conn.Close()

	if err := a.handshake(handshakeCtx, conn); err != nil {
		return false, err
	}
	conn.Trust()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return conn.KeepAlive(ctx, a.heartbeatInterval()) })
	group.Go(func() error { return a.receiveOrders(ctx, conn) })
	group.Go(func() error { return a.sendReports(ctx, conn) })
	group.Go(func() error { return a.sendLog(ctx, conn) })
	return true, group.Wait()
}

// handshake sends the hello, and applies the settings in the dispatcher's welcome.
func (a *agent) handshake(ctx context.Context, conn *socket.Conn) error {
	a.resetReported()

	hello := a.hello()
	if err := socket.Write(ctx, conn, hello); err != nil {
		return err
	}
	answer, err := socket.Read[wire.Order](ctx, conn)
	if err != nil {
		return err
	}

	welcome := answer.Welcome
	if welcome == nil {
		return errors.New("refused: " + answer.Refusal)
	}
	// A dispatcher with an older term has been replaced as leader, and its orders are out of date.
	if welcome.Term < hello.Term {
		return fmt.Errorf("the dispatcher is no longer the leader: its term is %d, and this agent has seen term %d",
			welcome.Term, hello.Term)
	}

	a.docker.puller.logins.configure(welcome.Logins)
	a.docker.mirrors.configure(welcome.Mirrors)
	a.update(func() {
		a.settings = *welcome
		if a.gpuInUse == nil {
			a.gpuInUse = make([]bool, hello.Size.GPUs)
		}
	})
	a.log.Info("connected", "node", welcome.Node.String(), "term", welcome.Term)
	return nil
}

func (a *agent) hello() wire.Hello {
	a.mu.Lock()
	defer a.mu.Unlock()

	return wire.Hello{
		Version:      wire.Version,
		AgentVersion: host.Version(),
		KnowsS3URLs:  true,
		Capabilities: capability.All().Names(),
		Instance:     a.options.InstanceID,
		Secret:       a.options.Join.Secret,
		Key:          a.key,
		Size:         a.options.Size,
		Term:         a.settings.Term,
		Attempts:     slices.Collect(maps.Keys(a.attempts)),
		Folders:      a.folderReport(),
	}
}

// receiveOrders applies the dispatcher's orders until the connection fails.
func (a *agent) receiveOrders(ctx context.Context, conn *socket.Conn) error {
	for {
		order, err := socket.Read[wire.Order](ctx, conn)
		if err != nil {
			return err
		}
		a.peers.update(order.Peers)
		if order.Exec != "" {
			go a.serveExec(order.Attempt, order.Exec)
		}
		a.update(func() { a.applyOrder(order) })
	}
}

// applyOrder applies an order about an attempt. Orders can be repeated, so it ignores
// a start for an attempt that it has, and any other order for one that it does not.
// The caller must hold a.mu.
func (a *agent) applyOrder(order wire.Order) {
	at, known := a.attempts[order.Attempt]
	if !known {
		if order.Start != nil {
			a.startAttempt(order.Attempt, order.Start)
		}
		return
	}

	switch {
	case order.Stop:
		at.stop(errStopped)
	case order.Stored > 0:
		at.storedOffset = order.Stored
		at.reported.chunkInFlight = false
	case order.Forget && at.result != nil:
		a.forgetAttempt(at)
	}
}

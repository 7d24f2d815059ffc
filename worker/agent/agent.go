// Package agent is what runs on a node. It dials the dispatcher, runs the
// attempts that it is given, and keeps each one's output and result until the
// dispatcher has stored them; so containers run on while no dispatcher does.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

// ErrOrphaned is why an agent gives up that no dispatcher accepts.
var ErrOrphaned = errors.New("no dispatcher has accepted this agent for a long time, and nothing is running")

const (
	// An agent that holds results waits this many times longer for a dispatcher.
	patienceWithResults = 48

	firstRedial   = 10 * time.Millisecond
	slowestRedial = time.Second

	// lastWords is how long a stopping agent goes on reporting, once its containers have ended.
	lastWords = time.Second
)

// Options is what an agent is started with. The dispatcher gives it the rest.
type Options struct {
	InstanceID    string
	StateDir      string
	Join          wire.Join
	Size          container.Resources
	OrphanTimeout time.Duration
	Log           *slog.Logger

	// CountGPUs, if set, is asked before each hello until one is accepted, since drivers may load late.
	CountGPUs func(context.Context) int
	// MetadataURL, if set, is EC2's metadata service, for the spot notice and for the node's role.
	MetadataURL string
	// PruneImages removes the images that this agent pulled, as the disk fills. No other agent may share its engine.
	PruneImages bool
}

type agent struct {
	Options
	state    stateDir
	key      string
	docker   *dockerRuntime
	peers    *peers
	life     context.Context // of all attempts; it ends when the agent must stop
	giveUp   context.CancelCauseFunc
	running  sync.WaitGroup
	news     chan struct{} // holds a signal while there may be something to report
	accepted time.Time     // when a dispatcher last had it; only stayConnected uses this

	mu       sync.Mutex
	settings wire.Welcome
	attempts map[wire.Attempt]*attempt
	gpuTaken []bool
	reclaim  time.Time // when the cloud will take this node back, once it has said
	warned   bool      // the present connection has been told that
}

// Run serves until ctx ends, which ends its containers too.
func Run(ctx context.Context, options Options) error {
	state, err := openStateDir(options.StateDir)
	if err != nil {
		return err
	}
	lock, err := host.LockDir(string(state))
	if err != nil {
		return err
	}
	defer lock.Close()
	if state.shutDown() {
		return errors.New("this node has been shut down")
	}
	a := &agent{Options: options, state: state, news: make(chan struct{}, 1), accepted: time.Now(),
		attempts: map[wire.Attempt]*attempt{}}
	a.life, a.giveUp = context.WithCancelCause(ctx)
	defer a.giveUp(nil)
	metadata := newMetadata(options.MetadataURL)
	a.docker = newDockerRuntime(a.life)
	if a.docker.pulls.logins.metadata = metadata; options.PruneImages {
		a.docker.pulls.pruner = newPruner(a.Log)
	}
	if a.key, err = state.key(); err != nil {
		return err
	}
	a.peers = newPeers(a.Join, state.peersFile())
	if err := a.recoverAttempts(ctx); err != nil {
		return err
	}

	// The connection outlasts the attempts a little, to tell how they ended.
	talk, hush := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	background.Go(func() { a.stayConnected(talk) })
	if metadata != nil {
		background.Go(func() { a.watchForReclaim(talk, metadata) })
	}
	if options.PruneImages {
		background.Go(func() { a.docker.keepTidy(talk) })
	}
	<-a.life.Done()
	a.awaitAttempts()
	hush()
	background.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(a.life)
}

// recoverAttempts takes over from an earlier agent. What that one left running
// has lost its output and its limit on time, so it is ended and reported lost.
func (a *agent) recoverAttempts(ctx context.Context) error {
	dirs, err := a.state.attempts()
	if err != nil {
		return err
	}
	if err := sweep(ctx, a.state, a.docker); err != nil {
		return err
	}
	for id, dir := range dirs {
		result, output := dir.readResult()
		a.attempts[id] = &attempt{id: id, dir: dir, output: output, result: &result, stop: func(error) {}}
	}
	return nil
}

// awaitAttempts returns when all have ended, and are reported or have had their chance to be.
func (a *agent) awaitAttempts() {
	a.change(func() {}) // start checks life under the lock, so none begins after this
	a.running.Wait()
	for deadline := time.Now().Add(lastWords); time.Now().Before(deadline); time.Sleep(firstRedial) {
		if _, held := a.load(); held == 0 {
			return
		}
	}
}

// load counts the attempts that are under way, and those that hold a result.
func (a *agent) load() (running, held int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, at := range a.attempts {
		if at.result == nil {
			running++
		}
	}
	return running, len(a.attempts) - running
}

func (a *agent) stayConnected(ctx context.Context) {
	pause, lastErr := firstRedial, ""
	for ctx.Err() == nil {
		dialled := time.Now()
		welcomed, err := a.converse(ctx)
		if welcomed {
			a.accepted, lastErr = time.Now(), ""
		}
		if a.accepted.Sub(dialled) > slowestRedial { // one that breaks at once is no recovery
			pause = firstRedial
		}
		if ctx.Err() == nil && err.Error() != lastErr {
			lastErr = err.Error()
			a.Log.Warn("no connection to the dispatcher; trying on", "error", err)
		}
		a.peers.next()
		if err := a.reasonToStay(); err != nil {
			a.giveUp(err)
		}
		_ = sleep(ctx, pause/2+rand.N(pause/2)) // the loop's condition sees the same error
		pause = min(2*pause, slowestRedial, max(a.heartbeat(), firstRedial))
	}
}

// heartbeat is short if the dispatcher is quick to call a node lost.
func (a *agent) heartbeat() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.settings.Heartbeat == 0 {
		return slowestRedial
	}
	return time.Duration(a.settings.Heartbeat)
}

// reasonToStay returns an error if an agent with no dispatcher has none.
func (a *agent) reasonToStay() error {
	if _, err := os.Stat(string(a.state)); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("its state folder is gone: %w", err)
	}
	running, held := a.load()
	alone := time.Since(a.accepted)
	if held > 0 {
		alone /= patienceWithResults
	}
	if running == 0 && alone > a.OrphanTimeout {
		return ErrOrphaned
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

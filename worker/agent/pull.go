package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// The delay between tries doubles, from the first delay up to a multiple of it.
	firstPullRetryDelay     = time.Second
	maxPullRetryDelayFactor = 30

	// A busy registry is tried for about ten minutes.
	maxPullTriesIfBusy = 25

	// Other errors are tried for about half a minute. A registry that does not answer
	// may be briefly down, but its name may just as well be misspelled.
	maxPullTriesIfUnknown = 6

	// A try on a dead route lasts until it times out. So an unreachable registry is
	// given up after fewer tries, once they have taken unreachableTimeout.
	minPullTriesIfUnreachable = 2
	unreachableTimeout        = 30 * time.Second

	// retryQuietPeriod is how long a retry runs before its progress is reported. One
	// that fetches a few bytes and then fails again must not look like a pull that moves.
	retryQuietPeriod = 10 * time.Second

	// maxPullErrorLength limits how much of a registry's answer is passed on, in characters.
	maxPullErrorLength = 500

	// pullIdleTimeout is how long the engine may report nothing before the pull is started again.
	pullIdleTimeout = 15 * time.Minute
)

// A puller pulls images. Tasks that need the same image at the same time share one pull.
type puller struct {
	// ctx is the parent of every pull's context. A pull does not use the context of
	// the task that started it, because other tasks may still need it when that one stops.
	ctx context.Context

	// firstRetryDelay is lowered by tests.
	firstRetryDelay time.Duration

	logins *logins

	// pruner is nil unless Options.PruneImages is set.
	pruner *pruner

	// mu guards pulls, and the fields of every pull.
	mu    sync.Mutex
	pulls map[string]*pull // The key is the image's name.
}

// A pull is one image's download. It has its own goroutine, and is cancelled when no task is waiting for it.
type pull struct {
	cancel  context.CancelFunc
	waiters int

	phase phase
	done  bool
	err   error

	// changed is closed, and then replaced, whenever phase or done changes. That wakes all the waiters.
	changed chan struct{}
}

func newPuller(ctx context.Context) *puller {
	return &puller{
		ctx:             ctx,
		firstRetryDelay: firstPullRetryDelay,
		logins:          newLogins(),
		pulls:           map[string]*pull{},
	}
}

// ensureImage returns once the engine has the image. Meanwhile it passes the pull's progress to setPhase.
func (p *puller) ensureImage(ctx context.Context, e *engine, image string, setPhase func(phase)) error {
	shared := p.join(e, image)
	defer p.leave(image, shared)

	for {
		status := p.snapshot(shared)
		if status.phase.message != "" {
			setPhase(status.phase)
		}
		if status.done {
			return status.err
		}

		select {
		case <-status.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// join adds a waiter to an image's pull, and starts the pull if none is in progress.
func (p *puller) join(e *engine, image string) *pull {
	p.mu.Lock()
	defer p.mu.Unlock()

	shared := p.pulls[image]
	if shared == nil || shared.done {
		shared = p.startPull(e, image)
		p.pulls[image] = shared
	}
	shared.waiters++
	return shared
}

func (p *puller) startPull(e *engine, image string) *pull {
	ctx, cancel := context.WithCancel(p.ctx)
	shared := &pull{cancel: cancel, changed: make(chan struct{})}

	setPhase := func(latest phase) {
		p.update(shared, func() { shared.phase = latest })
	}
	go func() {
		err := p.pullIfMissing(ctx, e, image, setPhase)
		p.update(shared, func() {
			shared.done = true
			shared.err = err
		})
	}()
	return shared
}

// leave removes a waiter from a pull, and cancels the pull if that was the last one.
func (p *puller) leave(image string, shared *pull) {
	p.mu.Lock()
	defer p.mu.Unlock()

	shared.waiters--
	if shared.waiters > 0 {
		return
	}
	shared.cancel()

	// A newer pull of the same image may have replaced this one.
	if p.pulls[image] == shared {
		delete(p.pulls, image)
	}
}

func (p *puller) snapshot(shared *pull) pull {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *shared
}

// update calls change while holding p.mu, and then wakes the pull's waiters.
func (p *puller) update(shared *pull, change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()

	change()
	close(shared.changed)
	shared.changed = make(chan struct{})
}

// pullIfMissing pulls an image unless the engine already has it, and retries failures that may be temporary.
func (p *puller) pullIfMissing(ctx context.Context, e *engine, image string, setPhase func(phase)) error {
	_, err := e.client.ImageInspect(ctx, image)
	if err == nil || client.IsErrConnectionFailed(err) {
		return err
	}

	setPhase(phase{
		message:  "pulling " + image,
		activity: wire.PullingImage,
		pull:     wire.Pull{Image: image, State: wire.PullWaiting},
	})
	p.pruner.pruneIfNeeded(ctx, e)

	delay := p.firstRetryDelay
	began := time.Now()
	for tries := 1; ; tries++ {
		progress := newPullProgress(image, setPhase)
		if tries > 1 {
			progress.lastReported = time.Now().Add(retryQuietPeriod)
		}
		pullErr := p.pullOnce(ctx, e, image, progress)
		if pullErr == nil {
			p.pruner.recordPull(image)
			setPhase(phase{
				message:  "creating its container",
				activity: wire.WaitingForEngine,
				pull:     wire.Pull{Image: image, State: wire.PullDone},
			})
			return nil
		}
		if err := p.handleFailure(ctx, e, image, pullErr, tries, began); err != nil {
			return err
		}

		setPhase(phase{
			message:  fmt.Sprintf("pulling %s again after an error: %v", image, pullErr),
			activity: wire.PullingImage,
			pull:     describeFailedPull(image, pullErr),
		})
		if err := sleep(ctx, delay); err != nil {
			return err
		}
		delay = min(2*delay, maxPullRetryDelayFactor*p.firstRetryDelay)
	}
}

// handleFailure returns nil if a failed pull should be tried again, after freeing
// disk space if that was the problem. Otherwise it returns the pull's final error,
// which is a [taskError] if the image is at fault rather than the node.
func (p *puller) handleFailure(
	ctx context.Context, e *engine, image string, pullErr error, tries int, began time.Time,
) error {
	failure := classifyEngineError(pullingImage, pullErr)

	if failure == engineDiskFull {
		pruned := p.pruner.pruneAll(ctx, e)
		if pruned {
			return nil
		}
	}
	if failure == engineDiskFull || failure == engineUnreachable {
		return fmt.Errorf("pulling %s: %w", image, pullErr)
	}
	routeIsDead := failure == registryUnreachable &&
		tries >= minPullTriesIfUnreachable && time.Since(began) >= unreachableTimeout
	if routeIsDead || tries >= maxPullTries(failure) {
		return &taskError{result: wire.Result{
			Ending:  wire.BadImage,
			Message: fmt.Sprintf("%s could not be pulled: %v", image, pullErr),
			Pull:    describeFailedPull(image, pullErr),
		}}
	}
	return nil
}

func describeFailedPull(image string, err error) wire.Pull {
	pull := wire.Pull{Image: image, Error: fmt.Sprintf("%.*s", maxPullErrorLength, err)}
	switch classifyEngineError(pullingImage, err) {
	case registryRateLimited:
		pull.State = wire.PullRateLimited
	case registryBusy:
		pull.State = wire.PullServerError
	case registryUnreachable:
		pull.State = wire.PullUnreachable
	default:
		pull.State = wire.PullFailing
	}
	return pull
}

func maxPullTries(failure engineFailure) int {
	switch failure {
	case imageUnavailable:
		return 1
	case registryRateLimited, registryBusy:
		return maxPullTriesIfBusy
	default:
		return maxPullTriesIfUnknown
	}
}

func (p *puller) pullOnce(ctx context.Context, e *engine, image string, progress *pullProgress) error {
	auth, err := p.logins.authHeader(ctx, image)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(pullIdleTimeout, cancel)
	defer watchdog.Stop()

	response, err := e.client.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}

	for message, err := range response.JSONMessages(ctx) {
		if err != nil {
			return err
		}
		if message.Error != nil {
			return errors.New(message.Error.Message)
		}
		watchdog.Reset(pullIdleTimeout)
		progress.add(time.Now(), message)
	}

	// The stream can end early without an error, so check that the image has arrived.
	_, err = e.client.ImageInspect(ctx, image)
	return err
}

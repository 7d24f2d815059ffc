package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// A registry that answers "later" is tried for about ten minutes. One that
	// does not answer may be a typing error, and is tried for half a minute.
	triesIfBusy        = 25
	triesIfUnreachable = 6
	longestPullPause   = 30 // times the first

	// pullSilence is how long an engine may say nothing of a pull before it is begun again.
	pullSilence = 15 * time.Minute

	diskFull = "no space left on device"
)

// A puller pulls each image once, however many tasks want it at a time.
type puller struct {
	life       context.Context
	firstPause time.Duration
	logins     logins
	pruner     *pruner

	mu       sync.Mutex
	underWay map[string]*pull
}

// A pull goes on for as long as any task waits for it. puller.mu guards its fields.
type pull struct {
	cancel  context.CancelFunc
	waiters int
	phase   phase
	over    bool
	err     error
	changed chan struct{} // closed, and replaced, at each change
}

// ensure returns once the engine has the image.
func (p *puller) ensure(ctx context.Context, e *engine, image string, tell func(phase)) error {
	pl := p.join(e, image)
	defer p.leave(image, pl)
	for {
		p.mu.Lock()
		now := *pl
		p.mu.Unlock()
		if now.over {
			return now.err
		}
		if now.phase.words != "" {
			tell(now.phase)
		}
		select {
		case <-now.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *puller) join(e *engine, image string) *pull {
	p.mu.Lock()
	defer p.mu.Unlock()
	pl := p.underWay[image]
	if pl == nil || pl.over {
		ctx, cancel := context.WithCancel(p.life)
		pl = &pull{cancel: cancel, changed: make(chan struct{})}
		p.underWay[image] = pl
		go func() {
			err := p.fetch(ctx, e, image, func(now phase) { p.update(pl, func() { pl.phase = now }) })
			p.update(pl, func() { pl.over, pl.err = true, err })
		}()
	}
	pl.waiters++
	return pl
}

func (p *puller) leave(image string, pl *pull) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pl.waiters--; pl.waiters == 0 {
		if pl.cancel(); p.underWay[image] == pl {
			delete(p.underWay, image)
		}
	}
}

func (p *puller) update(pl *pull, change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	close(pl.changed)
	pl.changed = make(chan struct{})
}

// fetch pulls an image that the engine lacks, and retries what may pass.
func (p *puller) fetch(ctx context.Context, e *engine, image string, tell func(phase)) error {
	if _, err := e.ImageInspect(ctx, image); err == nil || client.IsErrConnectionFailed(err) {
		return err
	}
	tell(phase{words: "pulling " + image})
	p.pruner.tidy(ctx, e)
	for try, pause := 1, p.firstPause; ; try, pause = try+1, min(2*pause, longestPullPause*p.firstPause) {
		err := p.pullOnce(ctx, e, image, tell)
		switch {
		case err == nil:
			p.pruner.notePull(image)
			return nil
		case mentions(err, diskFull) && p.pruner.clear(ctx, e):
		case client.IsErrConnectionFailed(err), mentions(err, diskFull):
			return fmt.Errorf("pulling %s: %w", image, err) // the node's fault
		case try >= triesFor(err):
			return &refusal{wire.Result{Ending: wire.BadImage, Message: fmt.Sprintf("%s could not be pulled: %v", image, err)}}
		}
		tell(phase{words: fmt.Sprintf("pulling %s again after an error: %v", image, err)})
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (p *puller) pullOnce(ctx context.Context, e *engine, image string, tell func(phase)) error {
	login, err := p.logins.header(ctx, image)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(pullSilence, cancel)
	defer watchdog.Stop()
	progress, err := e.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: login})
	if err != nil {
		return err
	}
	meter := meter{image: image, tell: tell}
	for message, err := range progress.JSONMessages(ctx) {
		if err != nil {
			return err
		}
		if message.Error != nil {
			return errors.New(message.Error.Message)
		}
		watchdog.Reset(pullSilence)
		meter.read(time.Now(), message)
	}
	_, err = e.ImageInspect(ctx, image) // a stream may end early and say nothing
	return err
}

// triesFor returns how many pulls may fail in this way. Engines pass on a
// registry's errors as text, so the words are all there is to go by.
func triesFor(err error) int {
	switch {
	case mentions(err, "toomanyrequests", "throttlingexception", "too many requests", "service unavailable", "bad gateway", "gateway timeout",
		"internal server error", "unexpected http status: 5", "unexpected eof", "connection reset"):
		return triesIfBusy
	case errdefs.IsNotFound(err), errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err), errdefs.IsInvalidArgument(err),
		mentions(err, "manifest unknown", "name unknown", "not found", "denied", "unauthorized", "authentication required",
			"no matching manifest", "no image found", "invalid reference", "invalid repository"):
		return 1
	default:
		return triesIfUnreachable
	}
}

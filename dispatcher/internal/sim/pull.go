package sim

// This file has the simulated agent's pulls. Their timing follows the real agent's.

import (
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	pullProgressInterval = 5 * time.Second
	maxPullRetryDelay    = 30 * time.Second
	maxPullTriesIfBusy   = 25
	maxPullTries         = 6
)

// A PullOutcome is how one try to pull an image goes. The zero value is an immediate success.
type PullOutcome struct {
	// Takes is how long the try lasts. Data arrives all that time if it succeeds, and none does otherwise.
	Takes time.Duration
	// Failure is empty for a success. Otherwise it is a state such as [wire.PullUnreachable], and Error has the words.
	Failure wire.PullState
	Error   string
}

// A pull is one run's wait for its image.
type pull struct {
	agent *agent
	run   *Run
	image string
	start func() // starts the run's process
	tries int
}

// pullAndStart calls start once the machine has the image.
func (a *agent) pullAndStart(run *Run, image string, start func()) {
	if a.world.options.Pull == nil || image == "" || a.images[image] {
		start()
		return
	}
	p := &pull{agent: a, run: run, image: image, start: start}
	p.report(wire.PullWaiting, "")
	p.try()
}

func (p *pull) try() {
	outcome := p.agent.world.options.Pull(p.agent.machine, p.image)
	p.tries++
	if outcome.Failure == "" {
		p.download(outcome.Takes)
		return
	}
	p.after(outcome.Takes, func() { p.handleFailure(outcome) })
}

func (p *pull) download(left time.Duration) {
	if left > 0 {
		p.run.phase.Moved++
		p.report(wire.PullDownloading, "")
		p.after(min(left, pullProgressInterval), func() { p.download(left - pullProgressInterval) })
		return
	}
	p.agent.images[p.image] = true
	p.run.phase.Pull = wire.Pull{Image: p.image, State: wire.PullDone}
	p.start()
}

func (p *pull) handleFailure(outcome PullOutcome) {
	maxTries := maxPullTries
	if outcome.Failure == wire.PullRateLimited || outcome.Failure == wire.PullServerError {
		maxTries = maxPullTriesIfBusy
	}
	if p.tries < maxTries {
		p.report(outcome.Failure, outcome.Error)
		p.after(min(time.Second<<(p.tries-1), maxPullRetryDelay), p.try)
		return
	}
	p.agent.finishRun(p.run, wire.Result{
		Ending:  wire.BadImage,
		Message: p.image + " could not be pulled: " + outcome.Error,
		Pull:    wire.Pull{Image: p.image, State: outcome.Failure, Error: outcome.Error},
	})
}

func (p *pull) report(state wire.PullState, words string) {
	p.run.phase.Phase = "pulling " + p.image
	p.run.phase.Activity = wire.PullingImage
	p.run.phase.Pull = wire.Pull{Image: p.image, State: state, Error: words}
	p.agent.reportRun(p.run)
}

// after calls next later, unless the run has been stopped or its machine powered off by then.
func (p *pull) after(delay time.Duration, next func()) {
	p.agent.world.after(delay, func() {
		if p.run.Ended.IsZero() {
			next()
		}
	})
}

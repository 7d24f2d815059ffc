package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// The causes for which an attempt is stopped, besides the end of the agent.
var (
	errStopped  = errors.New("it was told to stop")
	errTimedOut = errors.New("its time is up")
)

// An attempt is one that the dispatcher has not yet said to forget.
type attempt struct {
	id     wire.Attempt
	dir    attemptDir
	output *spool
	stop   context.CancelCauseFunc

	// agent.mu guards the rest.
	phase   phase
	started time.Time
	result  *wire.Result
	stored  int64 // how much output the dispatcher has
	told    told
}

// start begins an attempt in the background. The caller holds a.mu.
func (a *agent) start(id wire.Attempt, job *wire.Job) {
	if a.life.Err() != nil {
		return // the dispatcher learns that the node is gone
	}
	ctx, stop := context.WithCancelCause(a.life)
	dir := a.state.attempt(id)
	at := &attempt{id: id, dir: dir, stop: stop, output: dir.newSpool(a.settings.MaxOutput, a.nudge)}
	a.attempts[id] = at

	t := &task{Job: job, id: id, name: fmt.Sprintf("berth-%s-%s", a.InstanceID, id), dir: dir, output: at.output,
		network: a.settings.Network, gpus: a.takeGPUs(job.Resources.GPUs),
		phase: func(now phase) { a.change(func() { at.phase = now }) }}
	settings := a.settings
	a.running.Go(func() {
		defer stop(nil)
		result, err := a.perform(ctx, t, settings, func(started time.Time) { a.change(func() { at.started = started }) })
		if err != nil { // it may still be running, so it must not be reported over
			a.giveUp(fmt.Errorf("%s cannot be shown to have ended: %w", id, err))
			return
		}
		a.finish(at, t, result)
	})
}

func (a *agent) perform(ctx context.Context, t *task, settings wire.Welcome, onStart func(time.Time)) (wire.Result, error) {
	grace := time.Duration(settings.StopGrace)
	runtimeFor := func(image string) runtime {
		if settings.Runtime.UsesEngine(image) {
			return a.docker
		}
		return processRuntime{}
	}
	if t.Files == nil {
		return run(ctx, runtimeFor(t.Image), t, grace, onStart)
	}
	s := sequence{task: t, runtimeFor: runtimeFor, grace: grace, onStart: onStart}
	return s.run(ctx, string(a.state), stage.Dispatcher{Reach: a.peers.client, Tenure: a.peers.tenure, Key: a.key, Attempt: t.id,
		Patience: patienceWithResults * a.OrphanTimeout})
}

// env returns the job's variables, then berth's own.
func (t *task) env() []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		env = append(env, name+"="+t.Env[name])
	}
	return append(env, "BERTH_CONTAINER_ID="+t.id.Container.String(), "BERTH_INDEX="+strconv.Itoa(t.Index), "BERTH_ATTEMPT="+strconv.Itoa(t.id.Number))
}

// takeGPUs returns the indexes of up to n that are free. The caller holds a.mu.
func (a *agent) takeGPUs(n int) []int {
	var taken []int
	for i := range a.gpuTaken {
		if len(taken) < n && !a.gpuTaken[i] {
			a.gpuTaken[i], taken = true, append(taken, i)
		}
	}
	return taken
}

func (a *agent) finish(at *attempt, t *task, result wire.Result) {
	if err := at.output.failure(); err != nil {
		a.Log.Error("some output could not be kept", "attempt", at.id.String(), "error", err)
	}
	if err := at.dir.writeResult(result, at.output); err != nil {
		a.Log.Error("a result is held in memory only", "attempt", at.id.String(), "error", err)
	}
	a.change(func() {
		at.result = &result
		for _, i := range t.gpus {
			a.gpuTaken[i] = false
		}
	})
}

// forget drops an attempt whose result is stored. The caller holds a.mu.
func (a *agent) forget(at *attempt) {
	delete(a.attempts, at.id)
	go func() {
		at.output.close()
		removeScratch(at.dir)
		if err := os.RemoveAll(string(at.dir)); err != nil {
			a.Log.Warn("an attempt's folder is left behind", "attempt", at.id.String(), "error", err)
		}
	}()
}

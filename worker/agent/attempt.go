package agent

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// An attempt is the agent's view of one attempt, from the order to start it until
// the order to forget it. The attempt's goroutine and the connection share it.
type attempt struct {
	id     wire.Attempt
	dir    attemptDir
	output *spool
	stop   context.CancelCauseFunc
	execs  execSlot

	// agent.mu guards the fields below. The attempt's goroutine writes these three.
	phase   phase
	started time.Time
	result  *wire.Result

	// The connection's goroutines write these two. storedOffset is how much of the
	// output the dispatcher has acknowledged. Unlike reported, it survives a reconnection.
	storedOffset int64
	reported     reportState
}

// startAttempt starts the goroutine that runs an attempt. The caller must hold a.mu.
func (a *agent) startAttempt(id wire.Attempt, job *wire.Job) {
	if a.ctx.Err() != nil {
		// The agent is exiting. The dispatcher will run the container elsewhere once the node is gone.
		return
	}

	ctx, stop := context.WithCancelCause(a.ctx)
	settings := a.settings
	dir := a.state.attemptDir(id)

	at := &attempt{
		id:     id,
		dir:    dir,
		output: dir.newSpool(settings.MaxOutput, a.wakeReporter),
		stop:   stop,
	}
	a.attempts[id] = at
	a.recordStopGrace(time.Duration(settings.StopGrace))

	t := &task{
		Job:     job,
		id:      id,
		name:    fmt.Sprintf("berth-%s-%s", a.options.InstanceID, id),
		dir:     dir,
		gpus:    a.allocateGPUs(job.Resources.GPUs),
		network: settings.Network,
		output:  at.output,
		execs:   &at.execs,
		setPhase: func(p phase) {
			a.update(func() { at.phase = p })
		},
	}
	t.disk = a.disks.claim(t, stop)
	onStart := func(started time.Time) {
		a.update(func() { at.started = started })
	}

	a.attemptGoroutines.Go(func() {
		defer stop(nil)

		result, err := a.runIfFoldersExist(ctx, t, settings, onStart)
		if err != nil {
			// The container may still be running. Reporting a result could make the dispatcher
			// run it twice at once, so the agent exits and the whole node is terminated.
			a.exit(fmt.Errorf("attempt %s may still be running: %w", id, err))
			return
		}
		result = t.disk.close(result)
		a.finishAttempt(at, t.gpus, result)
	})
}

// runAttempt runs a task to its end. Its only error is errRemovalUnconfirmed.
func (a *agent) runAttempt(
	ctx context.Context, t *task, settings wire.Welcome, onStart func(time.Time),
) (wire.Result, error) {
	stopGrace := time.Duration(settings.StopGrace)
	runtimeFor := func(image string) runtime {
		if settings.Runtime.UsesEngine(image) {
			return a.docker
		}
		return processRuntime{}
	}

	cacheSession := a.cache.Begin(int64(t.Resources.Disk))
	defer cacheSession.End()

	if t.Files == nil {
		cacheSession.Claim()
		result, err := run(ctx, runtimeFor(t.Image), t, stopGrace, onStart)
		// A limit that did not decide the ending is a warning, as it is in a sequence.
		if (t.hadMemoryKill || len(t.limitNotes) > 0) && result.Ending == wire.Exited {
			result.Record = &wire.Record{Warnings: []string{result.Message}}
		}
		return result, err
	}

	dispatcher := a.dispatcherFor(t.id)
	s := sequence{task: t, cache: cacheSession, runtimeFor: runtimeFor, stopGrace: stopGrace, onStart: onStart}
	return s.run(ctx, a.state, dispatcher)
}

// dispatcherFor returns what an attempt needs to make requests to the dispatcher.
func (a *agent) dispatcherFor(id wire.Attempt) stage.Dispatcher {
	return stage.Dispatcher{
		Client:        a.peers.client,
		Connection:    a.peers.connectionContext,
		Key:           a.key,
		Attempt:       id,
		OutageTimeout: resultTimeoutFactor * a.options.OrphanTimeout,
	}
}

// allocateGPUs reserves up to count free GPUs, and returns their indexes. The caller must hold a.mu.
func (a *agent) allocateGPUs(count int) []int {
	var allocated []int
	for index, inUse := range a.gpuInUse {
		if !inUse && len(allocated) < count {
			a.gpuInUse[index] = true
			allocated = append(allocated, index)
		}
	}
	return allocated
}

// finishAttempt saves an attempt's result, offers it for reporting, and releases its GPUs.
func (a *agent) finishAttempt(at *attempt, gpus []int, result wire.Result) {
	if err := at.output.firstError(); err != nil {
		a.log.Error("some output could not be kept", "attempt", at.id.String(), "error", err)
	}
	if err := at.dir.writeResult(result, at.output); err != nil {
		a.log.Error("a result could not be saved to disk, and will be lost if the agent restarts",
			"attempt", at.id.String(), "error", err)
	}

	a.update(func() {
		at.result = &result
		for _, index := range gpus {
			a.gpuInUse[index] = false
		}
	})
}

// forgetAttempt drops an attempt whose result the dispatcher has stored. The caller must hold a.mu.
func (a *agent) forgetAttempt(at *attempt) {
	delete(a.attempts, at.id)

	// Deleting a large folder is slow, so it must not be done while holding a.mu.
	go func() {
		at.output.close()
		at.dir.removeScratch()
		if err := os.RemoveAll(string(at.dir)); err != nil {
			a.log.Warn("an attempt's folder could not be removed", "attempt", at.id.String(), "error", err)
		}
	}()
}

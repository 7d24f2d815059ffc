package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// A sequence runs an attempt whose job has files. It fetches the inputs, runs the
// executors one after another, and stores the outputs. It belongs to the attempt's goroutine.
type sequence struct {
	// task describes the whole attempt. Each executor runs as a modified copy of it.
	task *task

	runtimeFor func(image string) runtime
	stopGrace  time.Duration

	// onStart is called once, when the first executor starts.
	onStart func(time.Time)

	cache    *cache.Session
	area     *stage.Area
	progress stage.Progress

	// started is when the first executor started. It is zero until then.
	started time.Time

	// ignoredFailures describes what went wrong in the executors after which the sequence went on.
	ignoredFailures []string

	use sequenceUse
}

// run runs the whole sequence, and deletes its staged files. Its only error is
// errRemovalUnconfirmed. The files are then kept, since a container may be using them.
func (s *sequence) run(ctx context.Context, state stateDir, dispatcher stage.Dispatcher) (wire.Result, error) {
	if err := s.createArea(state, dispatcher); err != nil {
		return handleStartFailure(ctx, s.task, fmt.Errorf("recording the attempt: %w", err)), nil
	}
	defer s.area.Close()

	result, err := s.fetchAndExecute(ctx)
	if err != nil {
		return result, err
	}
	s.task.disk.finish()
	if s.shouldStoreOutputs(result) {
		result = s.storeOutputs(ctx, result)
	}
	s.task.dir.removeScratch()

	result.Message = s.withIgnoredFailures(result)
	result.Started = s.started
	result.Ended = time.Now()
	result.Record = s.area.Record()
	s.use.addTo(&result)
	return result, nil
}

// createArea records the attempt on disk, and creates the folder for its files.
func (s *sequence) createArea(state stateDir, dispatcher stage.Dispatcher) (err error) {
	if err := s.task.dir.create(); err != nil {
		return err
	}
	s.area, err = stage.New(s.task.dir.scratch(), string(state), s.task.Files, dispatcher)
	if err == nil {
		s.area.SetExecutors(executorsOf(s.task.Job))
		canMount := !slices.ContainsFunc(executorsOf(s.task.Job), s.isPlainProcess)
		s.area.UseCache(s.cache, canMount)
		s.task.disk.addInputs(s.cache)
	}
	return err
}

func (s *sequence) isPlainProcess(executor container.Executor) bool {
	_, isProcess := s.runtimeFor(executor.Image).(processRuntime)
	return isProcess
}

func (s *sequence) fetchAndExecute(ctx context.Context) (wire.Result, error) {
	if err := s.fetchInputs(ctx); err != nil {
		return s.stagingFailure(ctx, err, wire.BadInput), nil
	}
	s.cache.Claim()
	return s.runExecutors(ctx)
}

// fetchInputs fetches the inputs, while a second goroutine reports the progress.
func (s *sequence) fetchInputs(ctx context.Context) error {
	reportCtx, stopReporting := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { s.reportFetchProgress(reportCtx) })

	err := s.area.FetchInputs(ctx, &s.progress)

	// Wait for the reporter, so that it cannot overwrite the phase that comes next.
	stopReporting()
	reporter.Wait()
	return err
}

func (s *sequence) reportFetchProgress(ctx context.Context) {
	reported := false
	for {
		if err := sleep(ctx, progressInterval); err != nil {
			// If a later step hangs, the inputs must not get the blame.
			if reported {
				s.task.setPhase(phase{message: "about to start"})
			}
			return
		}

		reported = true
		fetched := container.Bytes(s.progress.FetchedBytes.Load())
		total := max(fetched, container.Bytes(s.progress.TotalBytes.Load()))
		s.task.setPhase(phase{
			message:    fmt.Sprintf("fetching inputs: %s of %s", fetched.Rounded(), total.Rounded()),
			movedBytes: int64(fetched),
			activity:   wire.FetchingInputs,
		})
	}
}

// runExecutors runs the executors in order, until one fails.
func (s *sequence) runExecutors(ctx context.Context) (wire.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	// The job's timeout covers all the executors together, from when the first one starts.
	onStart := func(started time.Time) {
		if !s.started.IsZero() {
			return
		}
		s.started = started
		s.onStart(started)

		if s.task.Timeout > 0 {
			timer := time.AfterFunc(time.Duration(s.task.Timeout), func() { stop(errTimedOut) })
			context.AfterFunc(ctx, func() { timer.Stop() })
		}
	}

	executors := executorsOf(s.task.Job)
	for i, executor := range executors {
		result, err := s.runExecutor(ctx, i, executor, onStart)
		if err != nil || !canContinueAfter(executor, result) {
			if len(executors) > 1 {
				result.Message = fmt.Sprintf("executors[%d]: %s", i, result.Message)
			}
			return result, err
		}
	}
	return exitResult(0), nil
}

// executorsOf returns a job's executors. A job that has none has its command returned as a single executor.
func executorsOf(job *wire.Job) []container.Executor {
	request := container.Request{
		Executors: job.Executors,
		Image:     job.Image,
		Command:   job.Command,
		Env:       job.Env,
		Workdir:   job.Workdir,
	}
	return request.Commands()
}

// canContinueAfter reports whether the next executor may run. ignore_error excuses
// an exit status, but not other failures such as a timeout or a missing image.
func canContinueAfter(executor container.Executor, result wire.Result) bool {
	if result.Ending != wire.Exited && result.Ending != wire.OutOfMemory {
		return false
	}
	return *result.ExitCode == 0 || executor.IgnoreError
}

// runExecutor runs the executor with the given index, and adds it to the attempt's record.
func (s *sequence) runExecutor(
	ctx context.Context, index int, executor container.Executor, onStart func(time.Time),
) (wire.Result, error) {
	streams := newStreams(s.task.output)
	defer streams.close()
	if err := s.prepareFiles(executor, streams); err != nil {
		return s.stagingFailure(ctx, err, wire.BadInput), nil
	}

	t := s.executorTask(index, executor, streams)
	result, err := run(ctx, s.runtimeFor(executor.Image), t, s.stopGrace, onStart)
	s.use.add(result)
	// After an error, the container may still be running and using the files.
	if err == nil {
		t.releaseView()
	}

	// Workflow engines recognise a lack of memory by this status. A shell in the
	// container may have turned it into another.
	if result.Ending == wire.OutOfMemory {
		result.ExitCode = new(statusKilled)
	}
	if result.ExitCode != nil {
		record := s.area.Record()
		record.Executors = append(record.Executors, streams.record(result))
	}

	if err != nil || !commandEnded(result) {
		return result, err
	}
	if canContinueAfter(executor, result) {
		s.noteIgnoredFailure(index, t, result)
	}
	return s.checkWrites(ctx, t, result), nil
}

// prepareFiles opens an executor's redirected streams, and creates its working folder.
func (s *sequence) prepareFiles(executor container.Executor, streams *streams) error {
	if err := streams.redirect(s.area, executor); err != nil {
		return err
	}
	if container.CanStage(executor.Workdir) && !s.task.isInMount(executor.Workdir) {
		return s.area.MakeFolder(executor.Workdir)
	}
	return nil
}

// executorTask returns a copy of the attempt's task that runs one executor.
func (s *sequence) executorTask(index int, executor container.Executor, streams *streams) *task {
	job := *s.task.Job
	job.Image = executor.Image
	job.Command = executor.Command
	job.Env = executor.Env
	job.Workdir = executor.Workdir

	t := *s.task
	t.Job = &job
	t.area = s.area
	t.streams = streams
	t.isLastExecutor = index == len(executorsOf(s.task.Job))-1
	if index > 0 {
		t.name += fmt.Sprintf("-%d", index)
	}
	return &t
}

// checkWrites replaces an executor's result if what it wrote could not be saved.
func (s *sequence) checkWrites(ctx context.Context, t *task, result wire.Result) wire.Result {
	// The command has already ended, so a stop or a timeout must not be given the blame.
	ctx = context.WithoutCancel(ctx)

	exitedWithError := result.Ending == wire.Exited && *result.ExitCode != 0
	if exitedWithError && isDiskFull(t.dir.scratch()) {
		return s.stagingFailure(ctx, fmt.Errorf("%s: %w", result.Message, syscall.ENOSPC), wire.DiskFull)
	}
	if err := t.streams.writeError(); err != nil {
		return s.stagingFailure(ctx, err, wire.BadOutput)
	}
	if t.collectErr != nil {
		return s.stagingFailure(ctx, t.collectErr, wire.BadOutput)
	}
	return result
}

// commandEnded reports whether a command exited or hit one of its own limits, as
// opposed to being stopped from outside or lost by the node.
func commandEnded(result wire.Result) bool {
	return result.Ending == wire.Exited || result.Ending == wire.OutOfMemory || result.Ending == wire.TimedOut
}

// shouldStoreOutputs reports whether an attempt's outputs are worth storing. They
// are stored after a failure too, since they help to explain it. They are not
// stored if the attempt was cancelled or will be run again.
func (s *sequence) shouldStoreOutputs(result wire.Result) bool {
	if commandEnded(result) {
		return true
	}

	// A later executor could not start, but an earlier one may have left outputs.
	couldNotStart := result.Ending == wire.BadImage || result.Ending == wire.BadInput
	return couldNotStart && !s.started.IsZero()
}

// storeOutputs stores the outputs, and returns the attempt's final result, given the executors' result.
func (s *sequence) storeOutputs(ctx context.Context, result wire.Result) wire.Result {
	commandFailed := result.Ending != wire.Exited || *result.ExitCode != 0
	err := s.area.StoreOutputs(ctx, commandFailed)

	switch {
	case err == nil:
		return result
	case ctx.Err() != nil || errors.Is(err, stage.ErrDispatcherUnreachable):
		return s.stagingFailure(ctx, err, wire.BadOutput)
	case commandFailed:
		// The command's own failure matters more to the user, so it stays the result.
		s.area.Warnf("%v", err)
		return result
	default:
		// stagingFailure would blame a full disk on the node, but here the full disk is the destination's.
		return wire.Result{Ending: wire.BadOutput, Message: err.Error(), ExitCode: result.ExitCode}
	}
}

// stagingFailure returns the result for an error with the attempt's files. The result
// has the given ending, unless the real cause is a stop, an outage or a full disk.
func (s *sequence) stagingFailure(ctx context.Context, err error, ending wire.Ending) wire.Result {
	switch {
	case ctx.Err() != nil:
		ending, message := describeStop(context.Cause(ctx), s.task)
		result := wire.Result{Ending: ending, Message: message}
		if ending == wire.DiskFull {
			result.Disk = container.Bytes(s.progress.TotalBytes.Load()) // It may have fetched only a part of its inputs.
		}
		return result
	case errors.Is(err, stage.ErrDispatcherUnreachable):
		return wire.Result{Ending: wire.Interrupted, Message: err.Error()}
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		s.cache.FreeUnused() // The attempt's neighbours may still be saved.
		return wire.Result{
			Ending:  wire.DiskFull,
			Message: fmt.Sprintf("its disk is full (%v); ask for more in resources.disk", err),
			Disk:    s.minDiskNeeded(),
		}
	default:
		return wire.Result{Ending: ending, Message: err.Error()}
	}
}

// minDiskNeeded estimates how much disk space an attempt needs, after it has run out.
func (s *sequence) minDiskNeeded() container.Bytes {
	inputs := container.Bytes(s.progress.TotalBytes.Load())
	if s.started.IsZero() {
		return inputs
	}

	// There is no way to tell how much a command wrote, so assume that it filled the disk by itself.
	return max(inputs, diskSize(s.task.dir.scratch()))
}

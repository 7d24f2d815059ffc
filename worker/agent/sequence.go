package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// leastFree is the room below which a disk counts as full.
const leastFree = 1 << 20

// A sequence is an attempt that has files: its inputs are fetched, its executors
// run in turn, and its outputs are stored, even after a failure.
type sequence struct {
	*task
	runtimeFor func(image string) runtime
	grace      time.Duration
	onStart    func(time.Time)

	progress stage.Progress
	started  time.Time
}

// run fails only with errUnconfirmed. Otherwise it has freed the attempt's scratch space.
func (s *sequence) run(ctx context.Context, stateDir string, dispatcher stage.Dispatcher) (result wire.Result, err error) {
	if err = s.dir.record(); err == nil {
		s.area, err = stage.New(s.dir.scratch(), stateDir, s.Files, dispatcher)
	}
	if err != nil {
		return notStarted(ctx, s.task, fmt.Errorf("recording the attempt: %w", err)), nil
	}
	defer s.area.Close()
	if err := s.fetch(ctx); err != nil {
		result = s.blame(ctx, err, wire.BadInput)
	} else if result, err = s.execute(ctx); err != nil {
		return result, err
	}
	if ranItsCourse(result) || !s.started.IsZero() && (result.Ending == wire.BadImage || result.Ending == wire.BadInput) {
		result = s.deliver(ctx, result)
	}
	removeScratch(s.dir)
	result.Started, result.Ended, result.Record = s.started, time.Now(), s.area.Record()
	return result, nil
}

func ranItsCourse(r wire.Result) bool {
	return r.Ending == wire.Exited || r.Ending == wire.OutOfMemory || r.Ending == wire.TimedOut
}

func (s *sequence) fetch(ctx context.Context) error {
	telling, done := context.WithCancel(ctx)
	var teller sync.WaitGroup
	teller.Go(func() {
		for sleep(telling, meterPause) == nil {
			moved, total := s.progress.Moved.Load(), s.progress.Total.Load()
			s.phase(phase{fmt.Sprintf("fetching inputs: %s of %s", container.Bytes(moved).Rounded(), container.Bytes(max(moved, total)).Rounded()), moved})
		}
	})
	defer teller.Wait()
	defer done()
	return s.area.Fetch(ctx, &s.progress)
}

func (s *sequence) deliver(ctx context.Context, ran wire.Result) wire.Result {
	failed := ran.Ending != wire.Exited || *ran.ExitCode != 0
	err := s.area.Deliver(ctx, failed)
	switch {
	case err == nil:
		return ran
	case ctx.Err() != nil || errors.Is(err, stage.ErrAway):
		return s.blame(ctx, err, wire.BadOutput)
	case failed: // that is the news
		s.area.Warn("%v", err)
		return ran
	default: // a disk that is full now is the destination's
		return wire.Result{Ending: wire.BadOutput, Message: err.Error(), ExitCode: ran.ExitCode}
	}
}

// blame returns the result of a failure to stage, which is otherwise the container's own.
func (s *sequence) blame(ctx context.Context, err error, otherwise wire.Ending) wire.Result {
	result := wire.Result{Ending: otherwise, Message: err.Error()}
	switch {
	case ctx.Err() != nil:
		result.Ending, result.Message = stoppedBy(context.Cause(ctx), s.task)
	case errors.Is(err, stage.ErrAway):
		result.Ending = wire.Interrupted
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		if result.Ending, result.Disk = wire.DiskFull, container.Bytes(s.progress.Total.Load()); !s.started.IsZero() { // nothing tells how much it wrote, or where
			result.Disk = max(result.Disk, sizeOfDisk(s.dir.scratch()))
		}
		result.Message = "its disk is full (" + result.Message + "); ask for more in resources.disk"
	}
	return result
}

// execute runs the executors until one fails. The timeout is for all of them together.
func (s *sequence) execute(ctx context.Context) (wire.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	onStart := func(started time.Time) {
		if !s.started.IsZero() {
			return
		}
		s.started = started
		if s.onStart(started); s.Timeout > 0 {
			timer := time.AfterFunc(time.Duration(s.Timeout), func() { stop(errTimedOut) })
			context.AfterFunc(ctx, func() { timer.Stop() })
		}
	}
	executors := (&container.Request{Executors: s.Executors, Image: s.Image, Command: s.Command, Env: s.Env, Workdir: s.Workdir}).Commands()
	for i, e := range executors {
		result, err := s.executeOne(ctx, i, e, onStart)
		ignorable := result.Ending == wire.Exited || result.Ending == wire.OutOfMemory
		if err != nil || !ignorable || *result.ExitCode != 0 && !e.IgnoreError {
			if len(executors) > 1 {
				result.Message = fmt.Sprintf("executors[%d]: %s", i, result.Message)
			}
			return result, err
		}
		if *result.ExitCode != 0 {
			s.area.Warn("executors[%d]: %s; ignore_error is set", i, result.Message)
		}
	}
	return exited(0), nil
}

func (s *sequence) executeOne(ctx context.Context, i int, e container.Executor, onStart func(time.Time)) (wire.Result, error) {
	t, job := *s.task, *s.Job
	job.Image, job.Command, job.Env, job.Workdir = e.Image, e.Command, e.Env, e.Workdir
	if t.Job = &job; i > 0 {
		t.name += fmt.Sprintf("-%d", i)
	}
	streams, err := openStreams(s.area, e, s.output)
	defer streams.close()
	if err == nil && container.CanStage(e.Workdir) {
		err = s.area.MakeFolder(e.Workdir)
	}
	if err != nil {
		return s.blame(ctx, err, wire.BadInput), nil
	}
	t.streams = streams
	result, err := run(ctx, s.runtimeFor(e.Image), &t, s.grace, onStart)
	if result.Ending == wire.OutOfMemory { // engines know it by this status, whatever a shell in the container made of it
		result.ExitCode = new(statusKilledBase + int(syscall.SIGKILL))
	}
	if result.ExitCode != nil {
		record := s.area.Record()
		record.Executors = append(record.Executors, streams.record(result))
	}
	switch failure := cmp.Or(streams.failure(), t.uncollected); {
	case err != nil || !ranItsCourse(result):
	case result.Ending == wire.Exited && *result.ExitCode != 0 && isFull(s.dir.scratch()):
		result = s.blame(context.WithoutCancel(ctx), fmt.Errorf("%s: %w", result.Message, syscall.ENOSPC), wire.DiskFull)
	case failure != nil:
		result = s.blame(context.WithoutCancel(ctx), failure, wire.BadOutput)
	}
	return result, err
}

func sizeOfDisk(dir string) container.Bytes {
	var disk syscall.Statfs_t
	_ = syscall.Statfs(dir, &disk) // else it is 0
	return container.Bytes(disk.Blocks * uint64(disk.Bsize))
}

func isFull(dir string) bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(dir, &disk) == nil && (disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < leastFree || disk.Files > 0 && disk.Ffree == 0)
}

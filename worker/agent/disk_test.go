package agent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// useSmallDisk puts the test's temporary folders, including those of an engine, on a new file system of 100MiB.
func useSmallDisk(t *testing.T) {
	dir, err := os.MkdirTemp("", "small") //nolint:usetesting // The path of an engine's socket must be short.
	must(t, err)
	t.Cleanup(func() { must(t, os.Remove(dir)) })

	mount := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", dir)
	if output, err := mount.CombinedOutput(); err != nil {
		realpart.Missing(t, "root, to mount a small file system ("+strings.TrimSpace(string(output))+")")
	}
	t.Cleanup(func() {
		must(t, exec.Command("umount", "--lazy", dir).Run()) //nolint:noctx // The test's context has ended.
	})
	t.Setenv("TMPDIR", dir)
	t.Setenv("GOTMPDIR", dir)
}

// A diskHarness runs attempts side by side, under one watcher.
type diskHarness struct {
	harness
	watcher *diskWatcher
}

func newTestWatcher(t *testing.T, pruner *pruner) *diskWatcher {
	state := stateDir(t.TempDir())
	return newDiskWatcher(slog.New(slog.DiscardHandler), state, cache.New(state.cacheDir(), 0), pruner)
}

func newDiskHarness(h harness, pruner *pruner) diskHarness {
	watcher := newTestWatcher(h.T, pruner)
	var watching sync.WaitGroup
	watching.Go(func() { watcher.watch(h.Context()) })
	h.Cleanup(watching.Wait)
	return diskHarness{harness: h, watcher: watcher}
}

// A watchedAttempt is running, or has ended with the result that wait returns.
type watchedAttempt struct {
	stop context.CancelCauseFunc
	wait func() wire.Result
}

// start returns once an attempt has run its script, or has ended. It then stays until it is stopped.
func (h diskHarness) start(reserved container.Bytes, script string, volumes ...string) watchedAttempt {
	ctx, stop := context.WithCancelCause(h.Context())
	written := make(chan struct{})
	markWritten := sync.OnceFunc(func() { close(written) })

	task := h.shell(script + " && echo written && exec sleep 600")
	task.Resources.Disk = reserved
	task.Resources.Memory = 192 * container.MiB // Files on a tmpfs count as memory.
	task.output = &outputBuffer{trigger: "written", onTrigger: markWritten}
	task.Files = &wire.Files{Volumes: volumes}
	task.disk = h.watcher.claim(task, stop)

	wait := sync.OnceValue(func() wire.Result {
		defer markWritten()
		s := h.sequenceOf(task)
		result, _ := s.run(ctx, task.dir.stateDir(), stage.Dispatcher{})
		return task.disk.close(result)
	})
	go wait()
	<-written
	return watchedAttempt{stop: stop, wait: wait}
}

func (h diskHarness) expectSpared(attempts ...watchedAttempt) {
	h.Helper()
	for i, attempt := range attempts {
		attempt.stop(errStopped)
		if result := attempt.wait(); result.Ending != wire.Stopped {
			h.Errorf("attempt %d ended as %q, want it to run until it was stopped", i, describeResult(result))
		}
	}
}

func (h diskHarness) expectDiskFull(attempt watchedAttempt, minUsed container.Bytes, wantMessage string) {
	h.Helper()
	result := attempt.wait()
	if result.Ending != wire.DiskFull || result.Disk < minUsed || !strings.Contains(result.Message, wantMessage) {
		h.Errorf("got %q with %s used, want a full disk with at least %s, and %q",
			describeResult(result), result.Disk.Rounded(), minUsed, wantMessage)
	}
}

// write returns a command that makes a file of the given number of MiB.
func write(name string, mib int) string {
	return fmt.Sprintf("dd if=/dev/zero of=%s bs=1048576 count=%d", name, mib)
}

func TestLowDiskWithContainers(t *testing.T) {
	useSmallDisk(t)
	engine := realpart.StartEngine(t)
	t.Setenv("DOCKER_HOST", engine.Host)

	t.Run("only the furthest over is ended", func(t *testing.T) { testFurthestOverIsEnded(t, engine) })
	t.Run("old images go first", func(t *testing.T) { testOldImagesGoFirst(t, engine) })
}

func testFurthestOverIsEnded(t *testing.T, engine *realpart.Engine) {
	image := engine.AddImage(t, "volume", nil, "VOLUME /own")
	h := newDiskHarness(newHarness(t, newDockerRuntime(t.Context()), image), nil)

	largest := h.start(45*container.MiB, write("/layer", 40))
	slightlyOver := h.start(0, write("/data/a", 2), "/data")

	// It leaves 4 to 8MiB free. Without any one of its four parts, it would be within its reservation.
	_, free := diskSpace(string(h.watcher.state))
	part := int(free/container.MiB-4) / 4
	script := strings.Join([]string{
		"exec 3>/unnamed", "rm /unnamed", write("/proc/self/fd/3", part),
		write("/layer", part), write("/data/a", part), write("/own/a", part),
	}, " && ")
	furthestOver := h.start(container.Bytes(3*part)*container.MiB, script, "/data")

	h.expectDiskFull(furthestOver, container.Bytes(3*part+1)*container.MiB, "it was the furthest over its reservation")
	h.expectSpared(largest, slightlyOver)
}

func TestLowDiskWithPlainProcesses(t *testing.T) {
	useSmallDisk(t)
	h := newDiskHarness(newHarness(t, processRuntime{}, ""), nil)

	// One that is within its reservation makes the disk low. The other has too little for its end to help.
	within := h.start(95*container.MiB, write("a", 93))
	tiny := h.start(0, "echo text > a")
	disk := &watchedDisk{dir: string(h.watcher.state), hasState: true}
	h.watcher.check(t.Context(), disk)
	if disk.lastSearch.IsZero() {
		t.Error("the check did not look for an attempt to end, or it found one")
	}

	unreserved := h.start(0, "exec 3>unnamed && rm unnamed && "+write("/proc/self/fd/3", 5))
	h.expectDiskFull(unreserved, 3*container.MiB, "and reserved none; set resources.disk")
	h.expectSpared(within, tiny)
}

// No watcher runs, as if the command had been too quick for it.
func TestACommandThatFailsOnAFullDiskRunsAgainWithWhatItUsed(t *testing.T) {
	useSmallDisk(t)
	h := diskHarness{harness: newHarness(t, processRuntime{}, "")}
	h.watcher = newTestWatcher(t, nil)

	if result := h.start(0, "false").wait(); result.Ending != wire.Exited {
		t.Errorf("with plenty of space, a failure ended as %q", describeResult(result))
	}
	h.expectDiskFull(h.start(container.MiB, write("a", 101)), 99*container.MiB, "its disk is full (it exited with status 1)")
}

func testOldImagesGoFirst(t *testing.T, engine *realpart.Engine) {
	pruner := newPruner(slog.New(slog.DiscardHandler))
	pruner.recordPull(engine.AddImage(t, "old", []realpart.ImageFile{{Name: "large", Content: strings.Repeat("x", 30<<20)}}))
	h := newDiskHarness(newHarness(t, newDockerRuntime(t.Context()), realpart.Image), pruner)

	_, free := diskSpace(string(h.watcher.state))
	over := h.start(0, write("/layer", int(free/container.MiB)-5))
	realpart.Eventually(t, func() error {
		if _, free := diskSpace(string(h.watcher.state)); free < 30*container.MiB {
			return fmt.Errorf("only %s is free", free)
		}
		return nil
	})
	h.expectSpared(over)
}

func TestFolderSizeCountsOnlyWhatDeletingWouldFree(t *testing.T) {
	outside, folder := t.TempDir(), t.TempDir()
	for _, name := range []string{outside + "/shared", folder + "/own"} {
		must(t, os.WriteFile(name, make([]byte, container.MiB), 0o600))
		must(t, os.Link(name, filepath.Join(folder, filepath.Base(name)+"-link")))
	}
	must(t, os.Symlink(outside, folder+"/outside"))
	must(t, os.WriteFile(folder+"/sparse", nil, 0o600))
	must(t, os.Truncate(folder+"/sparse", int64(container.GiB)))

	size, err := folderSize(t.Context(), folder)
	if err != nil || size/container.MiB != 1 {
		t.Errorf("got %s (%v), want just over 1MiB", size, err)
	}
}

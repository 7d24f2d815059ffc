package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
)

// fullDiskWindow is how long after a disk was full a command's failure is still blamed on the disk.
// The space is often free again by then, because the attempt that took it has been ended.
const fullDiskWindow = 5 * time.Second

// A diskClaim is one attempt, as a [diskWatcher] knows it. The methods that the
// attempt's goroutine calls do nothing on a nil claim, which stands for one that is not watched.
type diskClaim struct {
	watcher *diskWatcher
	id      wire.Attempt
	dir     attemptDir
	stop    context.CancelCauseFunc

	// evicted is closed when the watcher ends the attempt.
	evicted chan struct{}

	// reserved is 0 if the request gave no disk. All that the attempt uses is then over its reservation.
	reserved container.Bytes

	// watcher.mu guards the fields below.

	// layer is nil unless a command is running in a container engine.
	layer *containerLayer

	// inputs is nil unless the attempt has staged files.
	inputs *cache.Session

	// isFinishing is set once the attempt has no more to run. Ending it then could waste all of
	// its work, for space that it will free as soon as its outputs are stored.
	isFinishing bool

	// endedWith is what the attempt used when it was ended for lack of space, or zero.
	endedWith diskUse

	// sawFullAt is when the watcher last found one of the attempt's disks full.
	sawFullAt time.Time
}

// A lowDiskError is the cause with which an attempt is stopped to keep a disk from filling.
type lowDiskError struct {
	used, reserved, free container.Bytes
}

func (e *lowDiskError) Error() string {
	return fmt.Sprintf("it was ended because the node's disk had only %s left, and it was the furthest over its reservation: %s",
		e.free.Rounded(), describeDiskUse(e.used, e.reserved))
}

func describeDiskUse(used, reserved container.Bytes) string {
	switch {
	case reserved == 0:
		return fmt.Sprintf("it used %s and reserved none; set resources.disk", used.Rounded())
	case used > reserved:
		return fmt.Sprintf("it used %s and reserved %s; ask for more in resources.disk", used.Rounded(), reserved.Rounded())
	default:
		return fmt.Sprintf("it used %s of the %s that it reserved", used.Rounded(), reserved.Rounded())
	}
}

// isLowDisk reports whether an attempt's context was cancelled by the watcher.
func isLowDisk(cause error) bool {
	_, is := errors.AsType[*lowDiskError](cause)
	return is
}

// claim starts to watch an attempt. The caller must call [diskClaim.close] when the attempt has ended.
func (w *diskWatcher) claim(t *task, stop context.CancelCauseFunc) *diskClaim {
	c := &diskClaim{watcher: w, id: t.id, dir: t.dir, reserved: t.Resources.Disk, stop: stop}
	c.evicted = make(chan struct{})
	c.update(func() { w.claims[c] = true })
	if w.isNearlyLow.Load() {
		w.wake()
	}
	return c
}

func (c *diskClaim) update(change func()) {
	if c == nil {
		return
	}
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	change()
}

// close stops watching an attempt. If that ended for lack of space, it frees the space, and adds to the result what was used.
func (c *diskClaim) close(result wire.Result) wire.Result {
	if result.Ending == wire.DiskFull {
		c.dir.removeScratch()
		result.Disk = max(result.Disk, c.pendingRelease().total())
	}
	c.update(func() { delete(c.watcher.claims, c) })
	return result
}

// addInputs counts the read-only inputs of which the attempt has its own copy.
func (c *diskClaim) addInputs(inputs *cache.Session) {
	c.update(func() { c.inputs = inputs })
}

// addContainer counts the files of a container that is about to start, until [diskClaim.commandEnded] is called.
func (c *diskClaim) addContainer(e *engine, name string) {
	if c == nil {
		return
	}
	c.update(func() { c.layer = &containerLayer{engine: e, name: name} })

	isFirst := c.watcher.engine.CompareAndSwap(nil, e)
	if isFirst {
		c.watcher.wake()
	}
}

// commandEnded returns a command's result, changed to [wire.DiskFull] if it failed while its disk
// was full. It must be called before the container is removed, so that its files can be measured.
func (c *diskClaim) commandEnded(result wire.Result, isLast bool) wire.Result {
	if c == nil {
		return result
	}

	exitedWithError := result.Ending == wire.Exited && *result.ExitCode != 0
	if exitedWithError && c.sawFullDisk() {
		ctx, cancel := context.WithTimeout(context.Background(), engineCallTimeout)
		defer cancel()
		use := c.measure(ctx)
		c.update(func() {
			c.endedWith = use
			c.isFinishing = true
		})

		result.Ending = wire.DiskFull
		result.Message = fmt.Sprintf("its disk is full (%s): %s", result.Message, describeDiskUse(use.total(), c.reserved))
	}

	// Outputs are now copied out of the container, and must not be counted in both places.
	c.update(func() {
		c.layer = nil
		c.isFinishing = c.isFinishing || isLast
	})
	return result
}

// evictions returns a channel that is closed if the watcher ends the attempt.
func (c *diskClaim) evictedChannel() <-chan struct{} {
	if c == nil {
		return nil
	}
	return c.evicted
}

// finish says that an attempt will run no more commands.
func (c *diskClaim) finish() {
	c.update(func() { c.isFinishing = true })
}

// sawFullDisk reports whether a disk that the attempt uses is out of space, or was a moment ago.
func (c *diskClaim) sawFullDisk() bool {
	dirs := []string{string(c.dir)}
	wasFull := false
	c.update(func() {
		wasFull = time.Since(c.sawFullAt) < fullDiskWindow
		if c.layer != nil {
			dirs = append(dirs, c.layer.engine.rootDir)
		}
	})

	for _, dir := range dirs {
		if size, free := diskSpace(dir); size > 0 && free < minFreeBytes {
			return true
		}
	}
	return wasFull
}

func (c *diskClaim) isEvictable() (evictable bool) {
	c.update(func() { evictable = !c.isFinishing })
	return evictable
}

// pendingRelease returns the space that an attempt is about to free, because it was ended for lack of space.
func (c *diskClaim) pendingRelease() (use diskUse) {
	c.update(func() { use = c.endedWith })
	return use
}

// evict ends an attempt that is over its reservation, unless it has ended by itself since it was measured.
func (c *diskClaim) evict(use diskUse, free container.Bytes) {
	if !c.isEvictable() {
		return
	}
	c.update(func() {
		c.endedWith = use
		c.isFinishing = true
	})
	close(c.evicted)
	c.stop(&lowDiskError{used: use.total(), reserved: c.reserved, free: free})

	c.watcher.log.Warn("ended an attempt, since the disk is low", "attempt", c.id.String(),
		"used", use.total().Rounded(), "reserved", c.reserved.Rounded(), "free", free.Rounded())
}

// measureUnlessFinishing returns nothing for an attempt that may not be ended.
func (c *diskClaim) measureUnlessFinishing(ctx context.Context) diskUse {
	if !c.isEvictable() {
		return diskUse{}
	}
	return c.measure(ctx)
}

// measure returns the space that an attempt uses. If ctx ends, it returns what it has found by then.
func (c *diskClaim) measure(ctx context.Context) diskUse {
	var layer *containerLayer
	var inputs *cache.Session
	c.update(func() {
		layer = c.layer
		inputs = c.inputs
	})

	inEngine := make(chan diskUse, 1)
	go func() { inEngine <- layer.measure(ctx, c.dir) }()

	// Either may not exist. While a container runs, its read-only inputs are beside the scratch folder.
	scratch, _ := folderSize(ctx, c.dir.scratch())
	output, _ := folderSize(ctx, c.dir.outputFile())
	use := <-inEngine
	use.inFolder += scratch + output
	if inputs != nil {
		use.inFolder += container.Bytes(inputs.PrivateBytes())
	}
	if layer == nil {
		use.inFolder += deletedFromFolder(ctx, c.dir)
	}
	return use
}

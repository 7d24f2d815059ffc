package agent

// This file keeps one attempt from filling a disk that others need. disk_claim.go is each attempt's part in that.

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
)

const (
	// A disk is low when less than a tenth of it is free, or less than maxLowSpace if that is smaller.
	lowSpaceDivisor = 10
	maxLowSpace     = 2 * container.GiB

	// While a disk fills quickly, it is low sooner: when it would be full before an attempt could be
	// ended. That never applies while over a quarter is free, since most bursts of writing end by themselves.
	timeToEndAttempt    = time.Second
	fillingSpaceDivisor = 4

	// The next check comes before the fastest writer could make a disk low.
	fastestWritePerSecond = 2 * container.GiB
	minDiskInterval       = 10 * time.Millisecond
	maxDiskInterval       = 2 * time.Second

	// While a disk is low but does not fill, it is checked at steadyDiskInterval, and attempts are measured at remeasureInterval.
	steadyDiskInterval = 50 * time.Millisecond
	remeasureInterval  = 10 * time.Second

	// An excess below this share of the low mark is not worth ending an attempt for.
	minExcessDivisor = 32
)

// A diskWatcher ends the attempt that is furthest over its reservation when a disk runs low.
// While there is plenty of space it only asks each file system for its totals, and measures no attempt.
type diskWatcher struct {
	log   *slog.Logger
	state stateDir
	cache *cache.Cache

	// pruner is nil if images are not to be removed.
	pruner *pruner

	// engine is nil until a container has started.
	engine atomic.Pointer[engine]

	// wakeup cuts a pause short. A new attempt needs that only while isNearlyLow is set,
	// which means that a disk could become low within maxDiskInterval.
	wakeup      chan struct{}
	isNearlyLow atomic.Bool

	// mu guards claims, and the fields of each claim that say so.
	mu     sync.Mutex
	claims map[*diskClaim]bool
}

// A watchedDisk is a file system on which attempts use space. It belongs to the watcher's goroutine.
type watchedDisk struct {
	dir string

	// These say whether it has the attempts' folders, the engine's containers, or both.
	hasState, hasEngine bool

	// lastFree is the free space at the time of lastCheck.
	lastCheck time.Time
	lastFree  container.Bytes

	// lastSearch is when a search for an attempt to end last found none. searchedFree was the free space then.
	lastSearch   time.Time
	searchedFree container.Bytes
}

// share returns the part of an attempt's use that is on the disk.
func (d *watchedDisk) share(use diskUse) container.Bytes {
	var share container.Bytes
	if d.hasState {
		share += use.inFolder
	}
	if d.hasEngine {
		share += use.inEngine
	}
	return share
}

func newDiskWatcher(log *slog.Logger, state stateDir, inputs *cache.Cache, pruner *pruner) *diskWatcher {
	return &diskWatcher{
		log:    log,
		state:  state,
		cache:  inputs,
		pruner: pruner,
		wakeup: make(chan struct{}, 1),
		claims: map[*diskClaim]bool{},
	}
}

func (w *diskWatcher) wake() {
	select {
	case w.wakeup <- struct{}{}:
	default:
	}
}

func (w *diskWatcher) listClaims() []*diskClaim {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.claims))
}

// watch checks the disks until ctx is cancelled.
func (w *diskWatcher) watch(ctx context.Context) {
	disks := []*watchedDisk{{dir: string(w.state), hasState: true}}
	knowsEngine := false
	for {
		if e := w.engine.Load(); e != nil && !knowsEngine {
			knowsEngine = true
			if isSameFileSystem(e.rootDir, string(w.state)) {
				disks[0].hasEngine = true
			} else {
				disks = append(disks, &watchedDisk{dir: e.rootDir, hasEngine: true})
			}
		}

		pause := maxDiskInterval
		for _, disk := range disks {
			pause = min(pause, w.check(ctx, disk))
		}
		w.isNearlyLow.Store(pause < maxDiskInterval)
		if len(w.listClaims()) == 0 {
			pause = maxDiskInterval
		}

		select {
		case <-ctx.Done():
			return
		case <-w.wakeup:
		case <-time.After(pause):
		}
	}
}

// check makes room on a disk if it is low, and returns how long the next check can wait.
func (w *diskWatcher) check(ctx context.Context, disk *watchedDisk) time.Duration {
	size, free := diskSpace(disk.dir)
	if size == 0 {
		return maxDiskInterval // The engine is on another machine, or the file system has no fixed size.
	}
	if free < minFreeBytes {
		w.noteFull(disk)
	}

	now := time.Now()
	filled := max(disk.lastFree-free, 0)
	elapsed := max(now.Sub(disk.lastCheck), minDiskInterval)
	fillsWhileEnding := container.Bytes(float64(filled) * timeToEndAttempt.Seconds() / elapsed.Seconds())
	disk.lastCheck = now
	disk.lastFree = free

	// The disk is low when less than lowMark is free. That is more than baseMark while it fills quickly.
	baseMark := min(size/lowSpaceDivisor, maxLowSpace)
	lowMark := max(baseMark, min(fillsWhileEnding, size/fillingSpaceDivisor))
	if free >= lowMark {
		// Half of the time to the mark is left for the check after the next, which knows the rate.
		seconds := float64(free-lowMark) / float64(fastestWritePerSecond) / 2
		return max(time.Duration(min(seconds, maxDiskInterval.Seconds())*float64(time.Second)), minDiskInterval)
	}

	// Measuring is expensive, so a search that found nothing is repeated only when its answer may differ.
	minExcess := max(baseMark/minExcessDivisor, minFreeBytes)
	hasFilled := disk.searchedFree-free >= min(minExcess, disk.searchedFree/2+1)
	hasEmptied := free > disk.searchedFree+minExcess
	isDue := now.Sub(disk.lastSearch) >= remeasureInterval
	if hasFilled || hasEmptied || isDue {
		w.makeRoom(ctx, disk, lowMark, minExcess)
	}
	if filled == 0 {
		return steadyDiskInterval
	}
	return minDiskInterval
}

// makeRoom frees what nothing is using, and ends an attempt if the disk is still below lowMark.
func (w *diskWatcher) makeRoom(ctx context.Context, disk *watchedDisk, lowMark, minExcess container.Bytes) {
	claims := w.listClaims()
	if len(claims) == 0 {
		return
	}

	// What an ended attempt holds is about to be free, so no other needs to be ended for it.
	var releasing container.Bytes
	for _, claim := range claims {
		releasing += disk.share(claim.pendingRelease())
	}
	available := func() container.Bytes {
		_, free := diskSpace(disk.dir)
		return free + releasing
	}

	w.freeUnused(ctx, disk, func() container.Bytes { return lowMark - available() })
	if available() >= lowMark {
		return
	}

	_, freeBefore := diskSpace(disk.dir)
	worst := furthestOver(ctx, disk, claims, lowMark)

	// An attempt is ended only if it is over by more than is left. So a small excess is tolerated for
	// longer, in case the space is being taken by something else, such as the attempt of another local node.
	left := available()
	if left >= lowMark || worst.excess < max(left, minExcess) {
		disk.lastSearch = time.Now()
		disk.searchedFree = freeBefore
		return
	}
	disk.lastSearch = time.Time{}
	worst.claim.evict(worst.use, left-releasing)
}

// freeUnused removes cached inputs, and then old images for as long as the disk lacks any space.
func (w *diskWatcher) freeUnused(ctx context.Context, disk *watchedDisk, lacking func() container.Bytes) {
	if disk.hasState && lacking() > 0 {
		w.cache.FreeUnused()
	}
	for w.pruner != nil && disk.hasEngine && lacking() > 0 {
		found := w.pruner.removeOldest(ctx, w.engine.Load())
		if !found {
			return
		}
	}
}

// An overuse is an attempt's measurement. excess is how much of its space on one disk is beyond its reservation.
type overuse struct {
	claim  *diskClaim
	use    diskUse
	excess container.Bytes
}

// furthestOver returns the attempt with the largest excess on a disk. That is 0 if none is over its reservation.
func furthestOver(ctx context.Context, disk *watchedDisk, claims []*diskClaim, lowMark container.Bytes) overuse {
	ctx, cancel := context.WithTimeout(ctx, engineCallTimeout)
	defer cancel()

	measured := make(chan overuse, len(claims))
	for _, claim := range claims {
		go func() { measured <- overuse{claim: claim, use: claim.measureUnlessFinishing(ctx)} }()
	}

	var worst overuse
	started := time.Now()
	for waiting := len(claims); waiting > 0; {
		select {
		case next := <-measured:
			waiting--
			next.excess = min(next.use.total()-next.claim.reserved, disk.share(next.use))
			if next.excess > worst.excess {
				worst = next
			}
		case <-time.After(steadyDiskInterval):
			// A neighbour with millions of files must not hold up the answer until the disk is full.
			_, free := diskSpace(disk.dir)
			isUrgent := free < lowMark/2 && time.Since(started) > timeToEndAttempt/2
			if isUrgent && worst.excess >= lowMark {
				return worst
			}
		}
	}
	return worst
}

// noteFull tells the attempts that use a disk that their writes may be failing.
func (w *diskWatcher) noteFull(disk *watchedDisk) {
	w.mu.Lock()
	defer w.mu.Unlock()

	for claim := range w.claims {
		if disk.hasState || claim.layer != nil {
			claim.sawFullAt = time.Now()
		}
	}
}

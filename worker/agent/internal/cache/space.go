package cache

// This file decides how much the cache may keep. The caller of each method must hold c.mu.

import (
	"math"
	"syscall"
	"time"
)

const (
	// maxUnusedFiles limits the memory that the index takes.
	maxUnusedFiles = 100_000

	// The cache leaves a tenth of the file system free, or this much if that is less.
	maxHeadroomBytes = 2 << 30

	// blockBytes is the unit in which files are taken to use the disk.
	blockBytes = 4096

	// watchInterval is how often the free space is checked while there is something to
	// evict. Containers can write more than they reserved, and images take space too.
	watchInterval = 200 * time.Millisecond
)

// diskSpace describes the file system that holds the cache.
type diskSpace struct {
	totalBytes int64
	freeBytes  int64
}

// measureDisk reports a file system that is nearly out of inodes as full.
func measureDisk(dir string) diskSpace {
	var stats syscall.Statfs_t
	err := syscall.Statfs(dir, &stats)
	if err != nil || stats.Blocks == 0 {
		// A file system that has no fixed limit reports a total of zero.
		const unlimited = math.MaxInt64 / 4
		return diskSpace{totalBytes: unlimited, freeBytes: unlimited}
	}

	space := diskSpace{
		totalBytes: int64(stats.Blocks * uint64(stats.Bsize)),
		freeBytes:  int64(stats.Bavail * uint64(stats.Bsize)),
	}
	if stats.Ffree < stats.Files/50 {
		space.freeBytes = 0
	}
	return space
}

func roundUpToBlock(size int64) int64 {
	return (size + blockBytes - 1) / blockBytes * blockBytes
}

// A demand is what must fit on the disk beside the cache.
type demand struct {
	// reservedBytes is what the attempts have reserved, whether or not they have written it.
	reservedBytes int64

	// writingBytes is about to be written outside the cache.
	writingBytes int64
}

// fits reports whether the cache would be within its limits if it evicted the given number of bytes from space.
func (c *Cache) fits(d demand, space diskSpace, evictedBytes int64) bool {
	total := c.bytes.total - evictedBytes
	free := space.freeBytes + evictedBytes - c.bytes.incomplete - d.writingBytes

	capacity := space.totalBytes
	if c.capacityBytes > 0 {
		capacity = min(capacity, c.capacityBytes)
	}
	leavesReservations := total+d.reservedBytes <= capacity
	leavesHeadroom := free >= min(space.totalBytes/10, maxHeadroomBytes)

	// Mounted files count as the containers' own disk. The others may take half of the space that
	// is open to them, so that a container that writes fast finds as much free as there is to evict.
	unmounted := total - c.bytes.mounted
	limit := min(capacity, unmounted+free) / 2

	// A node may have been sized for one huge read-only input, which must last from one container to the next.
	limit = max(limit, c.lastMountedBytes-c.bytes.mounted)
	return leavesReservations && leavesHeadroom && unmounted <= limit
}

// evictFor evicts unused files until the cache is within its limits, or there are none left.
func (c *Cache) evictFor(d demand) {
	if c.unused.Len() > 0 {
		c.evictFrom(c.measure(c.dir), d)
	}
}

func (c *Cache) evictFrom(space diskSpace, d demand) {
	for c.unused.Len() > 0 && (c.unused.Len() > maxUnusedFiles || !c.fits(d, space, 0)) {
		before := c.bytes.total
		c.evictOldest()
		space.freeBytes += before - c.bytes.total
	}
}

// tryEvictFor is like evictFor, but evicts nothing unless that brings the cache within its limits. It reports whether it did.
func (c *Cache) tryEvictFor(d demand) bool {
	space := c.measure(c.dir)
	if !c.fits(d, space, c.bytes.unused) {
		return false
	}
	c.evictFrom(space, d)
	return true
}

// watchFreeSpace keeps the cache within its limits for as long as it has unused files.
func (c *Cache) watchFreeSpace() {
	if c.watchdog != nil || c.unused.Len() == 0 {
		return
	}
	c.watchdog = time.AfterFunc(watchInterval, func() {
		c.mu.Lock()
		defer c.mu.Unlock()

		c.watchdog = nil
		c.evictFor(demand{reservedBytes: c.claimedBytes})
		c.watchFreeSpace()
	})
}

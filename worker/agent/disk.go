package agent

import (
	"context"
	"syscall"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/berth-dispatch/berth/lib/container"
)

// minFreeBytes is the free space below which a disk counts as full.
const minFreeBytes = 1 << 20

// diskSpace returns the size of the file system that holds dir, and how much of it any user
// may still fill. Both are 0 if they are unknown.
func diskSpace(dir string) (size, free container.Bytes) {
	var stats syscall.Statfs_t
	if err := syscall.Statfs(dir, &stats); err != nil {
		return 0, 0
	}
	return container.Bytes(stats.Blocks * uint64(stats.Bsize)), container.Bytes(stats.Bavail * uint64(stats.Bsize))
}

// diskSize returns the size of the file system that holds dir, or 0 if it is unknown.
func diskSize(dir string) container.Bytes {
	size, _ := diskSpace(dir)
	return size
}

// isSameFileSystem reports whether two paths exist, and are on one file system.
func isSameFileSystem(path, other string) bool {
	var first, second syscall.Stat_t
	return syscall.Stat(path, &first) == nil && syscall.Stat(other, &second) == nil && first.Dev == second.Dev
}

// isDiskFull reports whether the file system that holds dir has run out of space or of inodes.
func isDiskFull(dir string) bool {
	var stats syscall.Statfs_t
	if err := syscall.Statfs(dir, &stats); err != nil {
		return false
	}

	// A file system that has no fixed limit reports a total of zero.
	outOfSpace := stats.Blocks > 0 && stats.Bavail*uint64(stats.Bsize) < minFreeBytes
	outOfInodes := stats.Files > 0 && stats.Ffree == 0
	return outOfSpace || outOfInodes
}

// diskUsage returns how full the file system that holds dir is, from 0 to 1.
func diskUsage(ctx context.Context, dir string) (float64, error) {
	usage, err := disk.UsageWithContext(ctx, dir)
	if err != nil {
		return 0, err
	}
	return usage.UsedPercent / 100, nil
}

package storage

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A file system's clock moves in ticks, and two changes within one tick get the same time.
const (
	// fineTick is twice the longest tick of a kernel's clock.
	fineTick = 20 * time.Millisecond

	// coarseTick is for a file system whose times are whole seconds. FAT's are even ones.
	coarseTick = 2 * time.Second
)

// stampOf returns the Stamp of a file's entry in a listing. It is made from the inode and the time
// of its last change, which no program can set back, as "cp -p" does the modification time.
func stampOf(file *os.File) string {
	now := time.Now()
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return ""
	}

	changed := time.Unix(stat.Ctim.Unix())
	if mayChangeUnnoticed(changed, now) {
		return ""
	}
	return fmt.Sprintf("%x-%x", stat.Ino, changed.UnixNano())
}

// mayChangeUnnoticed reports whether another change to a file could get the same time as its last one.
func mayChangeUnnoticed(changed, now time.Time) bool {
	if changed.Nanosecond() == 0 {
		return now.Sub(changed) < coarseTick
	}
	return now.Sub(changed) < fineTick
}

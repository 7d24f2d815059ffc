package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// gcPercent lets the heap grow by a third between collections. Go's default
	// lets it double, which wastes a lot of memory when the queue is long.
	gcPercent = 33

	// ballastBytes is the size of an allocation that only makes the heap look
	// larger. Without it, a small heap would be collected hundreds of times a
	// second instead of a few. It is never touched, so it uses no real memory.
	ballastBytes = 96 << 20
)

// tuneGarbageCollector adjusts the garbage collector for a dispatcher, unless
// the user has set GOGC. The ballast is kept until the caller calls release.
func tuneGarbageCollector() (release func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}

	debug.SetGCPercent(gcPercent)
	ballast := make([]byte, ballastBytes)
	return func() { runtime.KeepAlive(ballast) }
}

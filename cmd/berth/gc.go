package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// tuneCollector suits the garbage collector to a dispatcher, unless GOGC says
// otherwise, for as long as it takes to call the function that it returns.
//
// A large heap may grow by a third between collections, and not double. A small
// one counts a ballast too, which is never touched and so takes no memory, and
// is collected a few times a second instead of hundreds.
func tuneCollector() (done func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	debug.SetGCPercent(33)
	ballast := make([]byte, 96<<20)
	return func() { runtime.KeepAlive(ballast) }
}

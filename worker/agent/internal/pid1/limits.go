package pid1

import (
	"runtime"
	"sync"
	"syscall"
)

const (
	// maxDefaultOpenFiles is Linux's usual ceiling. Some engines allow a billion files,
	// which hangs programs that close every possible one or make a table of them.
	maxDefaultOpenFiles = 1 << 20

	// spareThreads covers what can be in a system call at once: the meter, the relay, and the runtime's waits
	// for signals and for timers. One more runs the other goroutines, and one may be on its way to being idle.
	spareThreads = 6
)

// raiseOpenFileLimit lets the command open as many files as the engine's hard limit allows.
// Newer engines leave the soft limit at 1,024, and few programs raise it themselves.
func raiseOpenFileLimit() {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return
	}
	limit.Cur = min(limit.Max, maxDefaultOpenFiles)
	_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) // The engine's limit will do otherwise.
}

// reserveThreads starts every thread that the init will need, before the command can use up the
// container's limit on processes. Go ends a program that is refused a thread, but it keeps idle ones for ever.
func reserveThreads() {
	runtime.GOMAXPROCS(1)

	// Each goroutine holds a thread of its own until they all have one.
	var holding, released sync.WaitGroup
	holding.Add(spareThreads)
	for range spareThreads {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			holding.Done()
			holding.Wait()
		})
	}
	released.Wait()
}

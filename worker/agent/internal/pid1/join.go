package pid1

import "os"

// This file is for berth's other program in a container, which runs the command of an exec session.

// JoinContainer prepares the calling process, so that its children start as the container's command did.
// Call started once the session's command has started. hadMemoryKill reports whether the kernel has
// killed any process of the container for lack of memory since the call.
func JoinContainer() (started func(), hadMemoryKill func() bool) {
	// These are meant for the init. Unsetenv never fails.
	_ = os.Unsetenv(SecretsVariable)
	_ = os.Unsetenv(ModeVariable)
	restoreEnvironment()
	raiseOpenFileLimit()
	reserveThreads()

	// Without this, the kernel would always choose the container's command when memory runs out.
	// The calling process must not keep that score: if it were killed, nothing would end the session's command.
	restoreScore := raiseOOMScore()
	kills := openKillCounter(findCgroup("/proc/self/cgroup", "/sys/fs/cgroup"))
	return restoreScore, func() bool {
		count, ok := kills.read()
		return ok && count > 0
	}
}

// FindProgram is like exec.LookPath, whose package is initialised too late to be used in a container.
func FindProgram(name string) (path string, found bool) {
	return findProgram(name, os.Getenv("PATH"))
}

package pid1

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

const (
	// oomScoreFile holds a number that the kernel adds to this process's size when it
	// chooses what to kill for lack of memory. Children inherit it.
	oomScoreFile = "/proc/self/oom_score_adj"
	maxOOMScore  = "1000"

	// mayExecute is the mode X_OK of access(2).
	mayExecute = 1
)

// start starts a command as an engine would have: with the container's environment and streams, in a session of its own.
func start(program string, command []string) (pid int, errno syscall.Errno) {
	restoreScore := raiseOOMScore()
	defer restoreScore()

	pid, err := syscall.ForkExec(program, command, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		return pid, 0
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, errno
	}
	return 0, syscall.EINVAL
}

// findProgram is like exec.LookPath, whose package is initialised too late to be used here.
func findProgram(name, searchPath string) (path string, found bool) {
	if slices.Contains([]byte(name), '/') {
		return name, true
	}

	for _, folder := range split(searchPath, ':') {
		if folder == "" {
			folder = "."
		}
		path = folder + "/" + name
		info, err := os.Stat(path)
		if err == nil && !info.IsDir() && syscall.Access(path, mayExecute) == nil {
			return path, true
		}
	}
	return "", false
}

// raiseOOMScore makes each process that is started from now on the kernel's first choice when
// memory runs out, until restore is called. The init would otherwise be chosen in a small container, because
// the pages of the program that it shares with the agent count towards its size.
//
// Errors are ignored: the agent can also tell that the init was killed for lack of memory.
func raiseOOMScore() (restore func()) {
	original, err := os.ReadFile(oomScoreFile)
	if err != nil {
		return func() {}
	}
	_ = os.WriteFile(oomScoreFile, []byte(maxOOMScore), 0)
	return func() { _ = os.WriteFile(oomScoreFile, original, 0) }
}

// split is like strings.Split, whose package is initialised too late to be used here.
func split(text string, separator byte) []string {
	var parts []string
	begin := 0
	for i := range len(text) {
		if text[i] == separator {
			parts = append(parts, text[begin:i])
			begin = i + 1
		}
	}
	return append(parts, text[begin:])
}

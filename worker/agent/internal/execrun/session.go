package execrun

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	// HangUpGrace is the time between SIGHUP and SIGKILL. docs/exec.md states it.
	HangUpGrace = 2 * time.Second

	exitPollInterval = 50 * time.Millisecond
)

// endSession sends SIGHUP to the processes of a session, and SIGKILL to those that outlast [HangUpGrace].
func endSession(id int) {
	signalSession(id, syscall.SIGHUP)
	signalSession(id, syscall.SIGCONT) // A suspended process cannot handle SIGHUP.

	const noSignal = 0
	deadline := time.Now().Add(HangUpGrace)
	for time.Now().Before(deadline) {
		time.Sleep(exitPollInterval)
		anyLeft := signalSession(id, noSignal)
		if !anyLeft {
			return
		}
	}
	signalSession(id, syscall.SIGKILL)
}

// signalSession signals each process group of a session, and reports whether there was
// any. A shell in a terminal puts each job in a group of its own.
func signalSession(id int, sig syscall.Signal) (found bool) {
	for group := range groupsOf(id) {
		err := syscall.Kill(-group, sig)
		found = found || err == nil
	}
	return found
}

// groupsOf returns the process groups of a session. On a system without /proc, it knows only the leader's.
func groupsOf(session int) map[int]bool {
	groups := map[int]bool{session: true}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		id, _, errno := syscall.RawSyscall(syscall.SYS_GETSID, uintptr(pid), 0, 0)
		if errno != 0 || int(id) != session {
			continue
		}
		if group, err := syscall.Getpgid(pid); err == nil && group > 1 {
			groups[group] = true
		}
	}
	return groups
}

package realpart

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A HungMount is a real file system that answers nothing, like one whose server has gone.
type HungMount struct {
	device *os.File
}

// MountHung mounts a FUSE file system that has nobody to serve it, until the test ends. It makes the folder dir.
func MountHung(t testing.TB, dir string) *HungMount {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		Missing(t, "root and /dev/fuse, to mount a file system that hangs")
	}
	m := &HungMount{device: device}
	t.Cleanup(m.Release)

	must(t, os.MkdirAll(dir, 0o700))
	const options = "fd=3,rootmode=40000,user_id=0,group_id=0,default_permissions"
	mount := command("mount", "--internal-only", "--no-canonicalize", "--no-mtab", "-t", "fuse", "-o", options, "hung", dir)
	mount.ExtraFiles = []*os.File{device}
	if output, err := mount.CombinedOutput(); err != nil {
		Missing(t, "root, to mount a file system that hangs ("+strings.TrimSpace(string(output))+")")
	}
	t.Cleanup(func() {
		m.Release()
		run(t, command("umount", "--lazy", "--no-canonicalize", dir))
	})
	return m
}

// Release makes the calls that are stuck fail, and all later ones.
func (m *HungMount) Release() {
	_ = m.device.Close() // It may be closed already.
}

// StuckThreads returns how many threads of a process are waiting for a FUSE file system.
func StuckThreads(pid int) int {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/wchan", pid)) // The pattern is valid.
	stuck := 0
	for _, thread := range threads {
		waitingIn, _ := os.ReadFile(thread) // The thread may have ended.
		if strings.HasPrefix(string(waitingIn), "fuse_") {
			stuck++
		}
	}
	return stuck
}

// AwaitStuckThreads waits until [StuckThreads] is at least want.
func AwaitStuckThreads(t testing.TB, pid, want int) {
	t.Helper()
	Eventually(t, func() error {
		if stuck := StuckThreads(pid); stuck < want {
			return fmt.Errorf("%d threads are stuck, want %d", stuck, want)
		}
		return nil
	})
}

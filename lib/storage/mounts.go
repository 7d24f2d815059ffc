package storage

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const mountInfoPath = "/proc/self/mountinfo"

// A mountTable says which file system a path is on, from the kernel's list of mounts. Asking the
// file system itself could hang.
type mountTable struct {
	open sync.Once
	// changes is a descriptor that polls as ready after a mount or an unmount, or -1 if there is no list.
	changes int

	mu sync.Mutex
	// devices maps each mount point to its device number, which the mounts of one file system share.
	devices map[string]string
}

// fileSystemOf identifies the file system of a clean absolute path. It does not follow links.
func (m *mountTable) fileSystemOf(path string) string {
	devices := m.current()
	if len(devices) == 0 {
		// Without a list, as on macOS, a file system is most likely mounted at a path like /Volumes/data.
		elements := strings.SplitN(path, "/", 4)
		return strings.Join(elements[:min(3, len(elements)-1)], "/")
	}

	for {
		device, isMountPoint := devices[path]
		parent := filepath.Dir(path)
		if isMountPoint || parent == path {
			return device
		}
		path = parent
	}
}

func (m *mountTable) current() map[string]string {
	m.open.Do(func() {
		// An os.File would not do: Go's own poller would take the notices of change.
		fd, err := unix.Open(mountInfoPath, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			fd = -1
		}
		m.changes = fd
	})
	if m.changes < 0 {
		return nil
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(m.changes), Events: unix.POLLPRI}}, 0)
	if m.devices == nil || ready > 0 || err != nil {
		m.devices = readMounts()
	}
	return m.devices
}

// readMounts returns nil if it cannot read the list, so that the next caller tries again.
func readMounts() map[string]string {
	const deviceField, mountPointField = 2, 4
	text, err := os.ReadFile(mountInfoPath)
	if err != nil {
		return nil
	}

	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	devices := map[string]string{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(line, " ")
		if len(fields) > mountPointField {
			// A later mount at the same point hides the earlier one.
			devices[unescape.Replace(fields[mountPointField])] = fields[deviceField]
		}
	}
	return devices
}

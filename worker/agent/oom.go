package agent

import (
	"os"
	"strings"
	"time"
)

// oomSampleInterval is how often [oomWatcher.sample] should be called.
const oomSampleInterval = 2 * time.Second

// An oomWatcher detects that the kernel has recently killed a process for lack of
// memory. It watches a counter for the whole machine, so it cannot tell which
// process was killed. On a system without that counter, it never detects anything.
type oomWatcher struct {
	// These are the last two samples of the counter. Comparing against the older
	// one catches a kill that happened just before the newer one was taken.
	previous string
	latest   string
}

func newOOMWatcher() oomWatcher {
	count := readOOMKillCount()
	return oomWatcher{previous: count, latest: count}
}

func (w *oomWatcher) sample() {
	w.previous = w.latest
	w.latest = readOOMKillCount()
}

// killedRecently reports whether a process has been killed since the older of the last two samples.
func (w *oomWatcher) killedRecently() bool {
	return readOOMKillCount() != w.previous
}

// readOOMKillCount returns the kernel's counter, or "" if there is none. The value
// is only compared for equality, so it is not parsed.
func readOOMKillCount() string {
	stats, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(stats), "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	return count
}

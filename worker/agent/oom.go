package agent

import (
	"os"
	"strings"
	"time"
)

// killWindow is how often a killCounter should advance.
const killWindow = 2 * time.Second

// A killCounter watches how many processes this machine's kernel has killed
// for want of memory. It sees none where the kernel does not say.
type killCounter struct{ older, newer string }

func newKillCounter() killCounter {
	count := readKills()
	return killCounter{count, count}
}

func (k *killCounter) advance() { k.older, k.newer = k.newer, readKills() }

// lately reports whether there has been a kill since the advance before last.
func (k *killCounter) lately() bool { return readKills() != k.older }

func readKills() string {
	stats, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(stats), "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	return count
}

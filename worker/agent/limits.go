package agent

// This file sets a container's limits on /dev/shm, processes and open files, and says when one was reached.

import (
	"cmp"
	"fmt"
	"os"
	goruntime "runtime"
	"strconv"
	"strings"

	docker "github.com/moby/moby/api/types/container"
	"golang.org/x/sys/unix"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// minDefaultShmSize is the engines' own default.
	minDefaultShmSize = 64 * container.MiB

	// Linux allows a whole machine about 8 threads for each MiB. A container gets half of its share by default.
	defaultProcessesPerMiB = 4
	minDefaultProcesses    = 8192

	// initThreads is added to each limit on processes, since the kernel counts the threads of the
	// init too. It usually has 11, but Go starts a few more if the node is busy.
	initThreads = 20

	// podmanUserProcesses is the limit on each user's processes that Podman asks for by default.
	podmanUserProcesses = 1 << 20
)

// addLimits adds the limits other than those on CPU and memory to a container's configuration.
// The default limit on open files is left to the init, which alone can see how high the engine lets it go.
func (e *engine) addLimits(config *docker.HostConfig, t *task) {
	config.ShmSize = int64(cmp.Or(t.ShmSize, max(t.Resources.Memory, minDefaultShmSize)))
	if e.canLimitProcesses {
		config.PidsLimit = new(int64(e.processLimit(t) + initThreads))
	}
	if t.MaxOpenFiles == 0 {
		return
	}

	config.Ulimits = []*docker.Ulimit{{Name: "nofile", Soft: int64(t.MaxOpenFiles), Hard: int64(t.MaxOpenFiles)}}
	// Given one limit, Podman forgets the others in its settings. It then asks for more
	// processes than it may grant, and the container does not start.
	if e.isPodman && goruntime.GOOS == "linux" {
		own := unix.Rlimit{Max: podmanUserProcesses}
		_ = unix.Getrlimit(unix.RLIMIT_NPROC, &own) // This fails only if it is given a wrong argument.
		allowed := int64(min(own.Max, uint64(e.nodeProcesses), podmanUserProcesses))
		config.Ulimits = append(config.Ulimits, &docker.Ulimit{Name: "nproc", Soft: allowed, Hard: allowed})
	}
}

// processLimit returns how many processes and threads a task may have. By
// default, a task that starts them without end leaves half of the node's for others.
func (e *engine) processLimit(t *task) int {
	if t.MaxProcesses > 0 {
		return t.MaxProcesses
	}
	byMemory := int(t.Resources.Memory/container.MiB) * defaultProcessesPerMiB
	return min(max(byMemory, minDefaultProcesses), e.nodeProcesses/2)
}

// nodeProcessLimit returns how many processes and threads the kernel allows in all.
func nodeProcessLimit() int {
	limit := 1 << 22 // No Linux allows more.
	for _, name := range []string{"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"} {
		text, _ := os.ReadFile(name) // Only Linux has these files.
		if number, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			limit = min(limit, number)
		}
	}
	return limit
}

// noteLimits tells the owner of a container that has ended if it reached its limit on processes, or had none.
func (c *dockerContainer) noteLimits() {
	t := c.task
	if t.MaxProcesses > 0 && !c.engine.canLimitProcesses {
		t.limitNotes = append(t.limitNotes, "max_processes was not applied, since the node's container engine cannot limit processes")
	}
	if c.init.read().RefusedProcesses > 0 {
		t.limitNotes = append(t.limitNotes, fmt.Sprintf(
			"it reached its limit of %d processes and threads, and could not start more; ask for more in max_processes",
			c.engine.processLimit(t)))
	}
}

// noteUnappliedLimits tells the owner of a plain process about the limits that only an engine can set.
func (t *task) noteUnappliedLimits() {
	var fields []string
	if t.ShmSize > 0 {
		fields = append(fields, "shm_size")
	}
	if t.MaxProcesses > 0 {
		fields = append(fields, "max_processes")
	}
	if t.MaxOpenFiles > 0 {
		fields = append(fields, "max_open_files")
	}
	if len(fields) > 0 {
		t.limitNotes = append(t.limitNotes, "it ran as a plain process, to which berth cannot apply "+strings.Join(fields, " or "))
	}
}

// withLimitNotes adds a task's notes about its limits to its result's message.
func withLimitNotes(result wire.Result, t *task) wire.Result {
	for _, note := range t.limitNotes {
		result.Message += "; " + note
	}
	return result
}

// newOpenFilesError is for a container whose limit on open files is more than its engine can grant.
func newOpenFilesError(t *task) error {
	return newOptionError(statusEngineRejected, fmt.Sprintf(
		"its max_open_files of %d is more than the node's container engine may allow; "+
			"ask for fewer, or raise the engine's own hard limit", t.MaxOpenFiles))
}

// Package meter measures the CPU time and the peak memory of a plain process and its children.
// A container in an engine has a cgroup, and is measured by its init instead.
//
// When a process is reaped, the kernel gives exact figures for it and for the children that it
// waited for. Those miss children that were killed with it, and the peak is that of the largest
// single process. So on Linux the meter also samples the whole session while it runs.
package meter

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

// pausePerGiB is the least pause after counting shared pages, for each GiB that the processes have.
// The kernel has to visit every page for that count, which slows those processes.
const pausePerGiB = 200 * time.Millisecond

// A Meter watches one session. It is safe for concurrent use.
type Meter struct {
	session int
	started time.Time

	// mu guards the fields below.
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool

	// These are the largest samples so far.
	cpu    time.Duration
	memory container.Bytes
}

// Start begins to watch the session of which a process is the leader. The caller must call [Meter.Stop].
func Start(leader int) *Meter {
	m := &Meter{session: leader, started: time.Now()}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer = time.AfterFunc(pid1.SampleInterval(0), m.Sample)
	return m
}

// Sample looks at the session now. Call it before killing the processes, which takes their figures with them.
func (m *Meter) Sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return
	}

	members := readSession(m.session)
	var cpu time.Duration
	var resident container.Bytes
	for _, member := range members {
		cpu += member.cpu
		resident += member.resident
	}
	m.cpu = max(m.cpu, cpu)

	pause := pid1.SampleInterval(time.Since(m.started))

	// The sum counts a shared page once for each process. The true figure is slower to get, and is never larger.
	if resident > m.memory {
		m.memory = max(m.memory, memoryOf(members))
		pause = max(pause, time.Duration(resident/container.GiB)*pausePerGiB)
	}
	m.timer.Reset(pause)
}

// Stop returns what the session used, given the state of its leader, which has been reaped.
func (m *Meter) Stop(leader *os.ProcessState) container.Measured {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
	m.timer.Stop()

	cpu := max(m.cpu, leader.UserTime()+leader.SystemTime())
	memory := m.memory
	if usage, ok := leader.SysUsage().(*syscall.Rusage); ok {
		memory = max(memory, largestProcess(usage))
	}
	return container.Measured{CPUSeconds: cpu.Seconds(), PeakMemoryBytes: int64(memory)}
}

// largestProcess returns the peak memory of the largest process that usage covers.
func largestProcess(usage *syscall.Rusage) container.Bytes {
	if runtime.GOOS == "darwin" {
		return container.Bytes(usage.Maxrss)
	}
	peak := container.Bytes(usage.Maxrss) * container.KiB

	// On Linux, a child's peak begins at that of its parent, which is the agent. So a figure that is no larger
	// says nothing. The pages that the processes touched are then a better guide. The kernel's counts are approximate.
	const tolerance = 4 * container.MiB
	agentPeak, _ := readSize("/proc/self/status", "VmHWM:")
	if peak > agentPeak+tolerance {
		return peak
	}
	touched := container.Bytes(usage.Minflt+usage.Majflt) * container.Bytes(os.Getpagesize())
	return min(peak, touched)
}

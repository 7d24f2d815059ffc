package pid1

import (
	"sync"
	"syscall"
	"time"
)

const (
	// maxInitMemoryBytes is far more than the init needs. A cgroup that holds more before the command
	// starts is not the container's own, as with an engine that lacks the right to make cgroups.
	maxInitMemoryBytes = 64 << 20

	// These are the units of getrusage(2) on Linux.
	rusageMemoryBytes = 1024
	rusageBlockBytes  = 512
)

// SampleInterval returns the pause before the next look at a command that has run for the given
// time. It grows, so that a short command is seen often and a long one is cheap to watch.
func SampleInterval(age time.Duration) time.Duration {
	const (
		minInterval = 25 * time.Millisecond
		maxInterval = 500 * time.Millisecond
		share       = 20
	)
	return min(max(age/share, minInterval), maxInterval)
}

// A meter measures the CPU time and the peak memory of a container.
//
// The kernel has no figure for the most memory that a cgroup has needed. Its own peak includes
// the page cache, so a container that only copies a large file reaches its limit. The meter
// therefore takes the largest of three figures, each of which sees what the others can miss:
//
//   - Samples of the memory that cannot be dropped. They miss a peak between two samples.
//   - The peak of the largest process. It misses processes that run side by side, and files in /dev/shm.
//   - The cgroup's peak, less all the cache that there can have been. It says little after much file
//     access, and version 2 of cgroups lacks it before Linux 5.19.
type meter struct {
	memoryStat, memoryNow, memoryPeak, cpu cgroupFile

	// processEvents counts the processes and threads that the kernel has refused to the container.
	// initialRefusals is not 0 only if the container shares that cgroup with others.
	processEvents   cgroupFile
	initialRefusals int64

	// initialCPU is what the engine used to start the container.
	initialCPU time.Duration

	// mu guards the files' buffers and the fields below. It also keeps the reports in order.
	mu sync.Mutex

	// These are the largest samples so far, in bytes.
	maxNeeded, maxCache int64
}

func openMeter(group cgroup) *meter {
	m := &meter{
		memoryStat: group.open("memory", "memory.stat", "memory.stat"),
		memoryNow:  group.open("memory", "memory.usage_in_bytes", "memory.current"),
		memoryPeak: group.open("memory", "memory.max_usage_in_bytes", "memory.peak"),
		cpu:        group.open("cpuacct", "cpuacct.usage", "cpu.stat"),

		processEvents: group.open("pids", "pids.events", "pids.events"),
	}
	if m.neededMemory() > maxInitMemoryBytes {
		return &meter{}
	}
	m.initialCPU = m.cgroupCPU()
	m.initialRefusals, _ = numberAfter(m.processEvents.read(), "max ")
	return m
}

// keepReporting never returns. The agent needs figures all along, because an init that is killed cannot give final ones.
func (m *meter) keepReporting(agent reporter) {
	started := time.Now()
	for {
		time.Sleep(SampleInterval(time.Since(started)))
		m.report(agent)
	}
}

// report tells the agent what the container has used so far.
func (m *meter) report(agent reporter) {
	m.mu.Lock()
	defer m.mu.Unlock()

	var ended syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &ended) // This fails only if it is given a wrong argument.
	cpu, peakMemory := m.measure(&ended)
	agent.send(factCPUMicroseconds, cpu.Microseconds())
	agent.send(factPeakMemoryBytes, peakMemory)

	if refusals, _ := numberAfter(m.processEvents.read(), "max "); refusals > m.initialRefusals {
		agent.send(factRefusedProcesses, refusals-m.initialRefusals)
	}
}

// measure takes a sample, and returns the use so far. ended describes the processes that the init has reaped.
func (m *meter) measure(ended *syscall.Rusage) (cpu time.Duration, peakMemory int64) {
	cgroupPeak, hasCgroupPeak := numberAfter(m.memoryPeak.read(), "")
	// The total is read twice, so that memory which is taken or freed during the sample does not pass for cache.
	totalBefore, _ := numberAfter(m.memoryNow.read(), "")
	needed := m.neededMemory()
	totalAfter, _ := numberAfter(m.memoryNow.read(), "")
	m.maxNeeded = max(m.maxNeeded, needed)
	m.maxCache = max(m.maxCache, min(totalBefore, totalAfter)-needed)

	largestProcess := ended.Maxrss * rusageMemoryBytes
	peakMemory = max(m.maxNeeded, largestProcess)
	if hasCgroupPeak {
		// A file can be written and deleted between two samples, and then only this count shows its cache.
		fileBytes := (ended.Inblock + ended.Oublock) * rusageBlockBytes
		peakMemory = max(peakMemory, cgroupPeak-max(m.maxCache, fileBytes))

		// A process's size includes the shared libraries for which another cgroup is charged.
		peakMemory = min(peakMemory, cgroupPeak)
	}

	endedCPU := time.Duration(ended.Utime.Nano() + ended.Stime.Nano())
	return max(m.cgroupCPU()-m.initialCPU, endedCPU), peakMemory
}

// neededMemory returns the bytes that the kernel cannot drop: the processes' own memory, shared memory and tmpfs.
func (m *meter) neededMemory() int64 {
	stat := m.memoryStat.read()
	if private, isVersion1 := numberAfter(stat, "total_rss "); isVersion1 {
		shared, _ := numberAfter(stat, "total_shmem ")
		return private + shared
	}
	private, _ := numberAfter(stat, "anon ")
	shared, _ := numberAfter(stat, "shmem ")
	return private + shared
}

func (m *meter) cgroupCPU() time.Duration {
	text := m.cpu.read()
	if microseconds, isVersion2 := numberAfter(text, "usage_usec "); isVersion2 {
		return time.Duration(microseconds) * time.Microsecond
	}
	nanoseconds, _ := numberAfter(text, "")
	return time.Duration(nanoseconds)
}

package pid1

// A killCounter counts the processes of one cgroup that the kernel has killed for lack of memory.
type killCounter struct {
	file cgroupFile

	// initial is the count before the command started.
	initial int64
}

func openKillCounter(group cgroup) *killCounter {
	counter := &killCounter{file: group.open("memory", "memory.oom_control", "memory.events")}
	counter.initial, _ = counter.read()
	return counter
}

// read returns the number of kills since the counter was opened. It returns
// false if there is no counter, as on Linux before version 4.13.
func (c *killCounter) read() (count int64, ok bool) {
	total, ok := numberAfter(c.file.read(), "oom_kill ")
	return total - c.initial, ok
}

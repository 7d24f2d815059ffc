package pid1

import (
	"os"
	"slices"
)

// maxCounterFileBytes is far more than the few short lines in the file of a [killCounter].
const maxCounterFileBytes = 512

// A killCounter counts the processes of one cgroup that the kernel has killed for lack of memory.
//
// The file is opened and the buffer is allocated in advance, because there may be no memory left when the count matters.
type killCounter struct {
	// file is nil if the container cannot see its cgroup.
	file   *os.File
	buffer []byte

	// initial is the count before the command started.
	initial int
}

// openKillCounter finds the counter of the cgroup that membershipFile names, in the
// cgroup file systems at root. That does not depend on the engine or on its cgroup driver.
func openKillCounter(membershipFile, root string) *killCounter {
	memberships, _ := os.ReadFile(membershipFile)
	for _, path := range counterPaths(string(memberships), root) {
		file, err := os.Open(path)
		if err != nil {
			continue
		}

		counter := &killCounter{file: file, buffer: make([]byte, maxCounterFileBytes)}
		counter.initial, _ = counter.read()
		return counter
	}
	return &killCounter{}
}

// counterPaths returns where the counter may be, given lines of the form "ID:controllers:path".
func counterPaths(memberships, root string) []string {
	var version2 []string
	for _, line := range split(memberships, '\n') {
		fields := split(line, ':')
		if len(fields) < 3 {
			continue
		}
		id, controllers := fields[0], fields[1]
		path := line[len(id+":"+controllers+":"):]

		// A hybrid system has lines for both versions, but only version 1 then controls memory.
		// With version 1, an engine usually mounts the container's own cgroup in place of the whole tree.
		if slices.Contains(split(controllers, ','), "memory") {
			return []string{root + "/memory" + path + "/memory.oom_control", root + "/memory/memory.oom_control"}
		}
		if controllers == "" {
			version2 = []string{root + path + "/memory.events"}
		}
	}
	return version2
}

// read returns the number of kills since the counter was opened. It returns
// false if there is no counter, as on Linux before version 4.13.
func (c *killCounter) read() (count int, ok bool) {
	if c.file == nil {
		return 0, false
	}

	length, _ := c.file.ReadAt(c.buffer, 0) // The file is shorter than the buffer, so there is always an error.
	for _, line := range split(string(c.buffer[:length]), '\n') {
		if name, number, ok := parseLine(line); ok && name == "oom_kill" {
			return number - c.initial, true
		}
	}
	return 0, false
}

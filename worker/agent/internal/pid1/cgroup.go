package pid1

import (
	"os"
	"slices"
)

// maxCgroupFileBytes holds memory.stat, which is the longest file that the init reads.
const maxCgroupFileBytes = 4096

// A cgroup finds the files of the init's own cgroup. That does not depend on the engine or on its cgroup driver.
type cgroup struct {
	// memberships has lines of the form "ID:controllers:path".
	memberships string

	// root is where the cgroup file systems are mounted.
	root string
}

func findCgroup(membershipFile, root string) cgroup {
	memberships, _ := os.ReadFile(membershipFile) // After an error, no file is found.
	return cgroup{memberships: string(memberships), root: root}
}

// open opens a controller's file, which has one name in version 1 of cgroups and another in version 2.
func (c cgroup) open(controller, version1Name, version2Name string) cgroupFile {
	for _, path := range c.paths(controller, version1Name, version2Name) {
		file, err := os.Open(path)
		if err == nil {
			return cgroupFile{file: file, buffer: make([]byte, maxCgroupFileBytes)}
		}
	}
	return cgroupFile{}
}

// paths returns where a controller's file may be.
func (c cgroup) paths(controller, version1Name, version2Name string) []string {
	var version2 []string
	for _, line := range split(c.memberships, '\n') {
		fields := split(line, ':')
		if len(fields) < 3 {
			continue
		}
		id, controllers := fields[0], fields[1]
		path := line[len(id+":"+controllers+":"):]

		// A hybrid system has lines for both versions, but only version 1 then has the controller.
		// With version 1, an engine usually mounts the container's own cgroup in place of the whole tree.
		if slices.Contains(split(controllers, ','), controller) {
			mount := c.root + "/" + controller
			return []string{mount + path + "/" + version1Name, mount + "/" + version1Name}
		}
		if controllers == "" {
			version2 = []string{c.root + path + "/" + version2Name}
		}
	}
	return version2
}

// A cgroupFile is a file of numbers that the kernel keeps up to date.
//
// Reading it allocates nothing. There may be no memory left when a number
// matters, and garbage would count towards the container's limit.
type cgroupFile struct {
	// file is nil if the container cannot see it.
	file   *os.File
	buffer []byte
}

// read returns the file's present text, which is valid until the next read. It is empty if there is no file.
func (f cgroupFile) read() []byte {
	if f.file == nil {
		return nil
	}
	length, _ := f.file.ReadAt(f.buffer, 0) // The file is shorter than the buffer, so there is always an error.
	return f.buffer[:length]
}

// numberAfter returns the number that follows prefix at the start of a line. It
// returns 0 and false if there is none. An empty prefix suits a file that is only a number.
func numberAfter(text []byte, prefix string) (number int64, ok bool) {
	for len(text) > len(prefix) {
		if string(text[:len(prefix)]) == prefix {
			return leadingNumber(text[len(prefix):])
		}
		end := slices.Index(text, '\n')
		if end < 0 {
			break
		}
		text = text[end+1:]
	}
	return 0, false
}

func leadingNumber(text []byte) (number int64, ok bool) {
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			break
		}
		number = 10*number + int64(digit-'0')
		ok = true
	}
	return number, ok
}

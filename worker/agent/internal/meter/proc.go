package meter

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-dispatch/berth/lib/container"
)

// This file reads Linux's /proc. On another system it finds nothing. gopsutil is of
// no use here, because it leaves out the CPU time of a process's reaped children.

// clockTick is the unit of CPU time in /proc.
const clockTick = 10 * time.Millisecond

// A member is one process of a session.
type member struct {
	pid int

	// cpu includes the children that it has reaped.
	cpu      time.Duration
	resident container.Bytes
}

// readSession returns the processes that are in a session now.
func readSession(session int) []member {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	// The names come in order of ID, so a parent is usually read before its child.
	// A child that is reaped meanwhile is then not counted twice.
	names, _ := proc.Readdirnames(-1)

	var members []member
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if id, err := unix.Getsid(pid); err == nil && id == session {
			members = append(members, readMember(pid))
		}
	}
	return members
}

// readMember returns zero figures for a process that has gone.
func readMember(pid int) member {
	// These are the numbers that proc(5) gives to the fields.
	const (
		firstAfterName = 3
		firstCPUField  = 14
		lastCPUField   = 17
		residentField  = 24
	)
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The name is in parentheses, and can hold any character.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= residentField-firstAfterName {
		return member{pid: pid}
	}
	field := func(number int) int64 {
		value, _ := strconv.ParseInt(fields[number-firstAfterName], 10, 64)
		return value
	}

	found := member{pid: pid, resident: container.Bytes(field(residentField) * int64(os.Getpagesize()))}
	for number := firstCPUField; number <= lastCPUField; number++ {
		found.cpu += time.Duration(field(number)) * clockTick
	}
	return found
}

// memoryOf returns the memory that some processes have together. It counts a page once however many of them share it.
func memoryOf(members []member) container.Bytes {
	var total container.Bytes
	for _, member := range members {
		share, ok := readSize(fmt.Sprintf("/proc/%d/smaps_rollup", member.pid), "Pss:")
		if !ok {
			// It has changed its user, or the kernel is older than 4.14. It may also have gone, so read it again.
			share = readMember(member.pid).resident
		}
		total += share
	}
	return total
}

// readSize returns the size on a file's line of the form "label 123 kB".
func readSize(path, label string) (size container.Bytes, ok bool) {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), "\n"+label)

	var kibibytes int64
	_, err := fmt.Sscan(rest, &kibibytes)
	return container.Bytes(kibibytes) * container.KiB, err == nil
}

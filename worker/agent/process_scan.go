package agent

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"

	ps "github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// findGroups scans the node's processes, and returns the groups of those that belong
// to the task and are still running. The caller must hold p.mu.
//
// A process cannot join an existing session, so a session belongs wholly to the task
// or not at all. p.sessions remembers the task's sessions from one scan to the next.
func (p *processGroup) findGroups() []int {
	ctx := context.Background()
	sessions := listSessions(ctx)

	// The ID of a session that has ended may be given to somebody else's.
	p.sessions = slices.DeleteFunc(p.sessions, func(id int) bool { return sessions[id] == nil })
	for id, session := range sessions {
		if !slices.Contains(p.sessions, id) && p.sessionIsFromTask(ctx, id, session) {
			p.sessions = append(p.sessions, id)
		}
	}
	p.sessions = withDescendants(p.sessions, sessions)

	var groups []int
	for _, id := range p.sessions {
		for _, pid := range sessions[id].members {
			group, err := syscall.Getpgid(pid)
			isNewGroup := err == nil && !slices.Contains(groups, group)
			if isNewGroup && !isZombie(ctx, processWithID(pid)) {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// sessionIsFromTask reports whether a session has inherited the task's scratchVariable or its output.
// While the session's leader is running, only the leader counts. Someone who sets the variable
// for a command in a terminal must not lose that terminal.
func (p *processGroup) sessionIsFromTask(ctx context.Context, id int, s *session) bool {
	// A session that the agent itself started is another task's. But if the agent
	// is process 1, it is also the parent of every orphan.
	if s.leaderParent == os.Getpid() && os.Getpid() != 1 {
		return false
	}

	if s.leaderParent != 0 {
		if p.processIsFromTask(ctx, id) {
			return true
		}
		// A leader that is a zombie shows nothing of what it inherited, so the other members decide.
		if len(s.members) == 1 || !isZombie(ctx, processWithID(id)) {
			return false
		}
	}
	return slices.ContainsFunc(s.members, func(pid int) bool { return p.processIsFromTask(ctx, pid) })
}

// processIsFromTask reports whether one process has the task's scratchVariable or its output.
func (p *processGroup) processIsFromTask(ctx context.Context, pid int) bool {
	if hasScratchPrefix(ctx, processWithID(pid), p.dir.scratch()) {
		return true
	}

	// Only Linux has these links. Following one could hang on a network file system, but reading it cannot.
	return slices.ContainsFunc([]int{syscall.Stdout, syscall.Stderr}, func(fd int) bool {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd))
		return slices.Contains(p.pipeNames, target)
	})
}

// processWithID returns a handle on a process. Unlike ps.NewProcess, it reads nothing.
func processWithID(pid int) *ps.Process { return &ps.Process{Pid: int32(pid)} }

// pipeName returns what Linux shows in /proc for a file descriptor of either end of a pipe.
func pipeName(pipe *os.File) string {
	var inode uint64
	if info, err := pipe.Stat(); err == nil {
		inode = info.Sys().(*syscall.Stat_t).Ino
	}
	return fmt.Sprintf("pipe:[%d]", inode)
}

// A session is a set of processes on the node. Its ID is that of its leader, the process that created it.
type session struct {
	members []int

	// leaderParent is the ID of the leader's parent, or 0 if the leader has gone.
	leaderParent int
}

// listSessions returns the node's sessions by their IDs, except for the agent's own, where no task runs.
func listSessions(ctx context.Context) map[int]*session {
	pids, _ := ps.PidsWithContext(ctx) // After an error, the task's main group is still signalled.
	own, _ := unix.Getsid(0)

	sessions := map[int]*session{}
	for _, pid := range pids {
		id, err := unix.Getsid(int(pid))
		if err != nil || id == own || id <= 1 {
			continue // It has exited since it was listed, or is the agent's or the system's.
		}

		if sessions[id] == nil {
			sessions[id] = &session{}
		}
		sessions[id].members = append(sessions[id].members, int(pid))
		if id == int(pid) {
			sessions[id].leaderParent = parentOf(ctx, id)
		}
	}
	return sessions
}

// parentOf returns the ID of a process's parent, or 0 if the process has gone.
func parentOf(ctx context.Context, pid int) int {
	// On Linux, gopsutil also reads the statistics of every CPU, which is too slow for a scan.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		parent, _ := processWithID(pid).PpidWithContext(ctx)
		return int(parent)
	}

	// The line begins "pid (name) state parent", and the name can hold any character.
	var state string
	var parent int
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return parent
}

// withDescendants adds to some sessions' IDs those of all the sessions that their processes have created.
func withDescendants(ids []int, sessions map[int]*session) []int {
	for i := 0; i < len(ids); i++ { // The list grows as sessions are found.
		members := sessions[ids[i]].members
		for id, other := range sessions {
			if slices.Contains(members, other.leaderParent) && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

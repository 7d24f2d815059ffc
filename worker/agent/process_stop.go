package agent

import (
	"slices"
	"syscall"
	"time"
)

// maxStopPollInterval is the longest pause between two checks of whether a stopping task's processes have gone.
const maxStopPollInterval = 200 * time.Millisecond

// terminate sends SIGTERM to every process of the task, once.
//
// It signals whole groups, so that a process which is being forked is not missed. It looks for them
// first, because a child can no longer be recognised by its parent once that has exited.
func (p *processGroup) terminate() {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.stopping = true
	groups := append(p.findGroups(), p.cmd.Process.Pid)
	slices.Sort(groups)

	// A negative ID addresses a whole group. The call fails if the group has already exited.
	for _, group := range slices.Compact(groups) {
		_ = syscall.Kill(-group, syscall.SIGTERM)
		_ = syscall.Kill(-group, syscall.SIGCONT) // A suspended process cannot handle SIGTERM.
	}
}

// kill sends SIGKILL to every process of the task, and ends their grace period. It returns the groups that it found.
func (p *processGroup) kill() []int {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.killed = true
	groups := p.findGroups()
	for _, group := range append(groups, p.cmd.Process.Pid) {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	return groups
}

func (p *processGroup) isStopping() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopping
}

// waitWhileStopping gives the other processes of a stopping task the rest of
// their grace period. It returns as soon as they have gone, or have been killed.
func (p *processGroup) waitWhileStopping() {
	pause := exitPollInterval
	emptyScans := 0
	for emptyScans < 2 { // One scan can miss a process that forks and exits meanwhile.
		if !p.hasProcessesInGrace() {
			emptyScans++
			continue
		}
		emptyScans = 0
		time.Sleep(pause)
		pause = min(2*pause, maxStopPollInterval)
	}
}

func (p *processGroup) hasProcessesInGrace() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopping && !p.killed && len(p.findGroups()) > 0
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"
)

const (
	// killTimeout is how long processes may take to disappear after SIGKILL.
	killTimeout = 10 * time.Second

	// exitPollInterval is how often to check whether a signalled process has exited.
	exitPollInterval = 5 * time.Millisecond

	// startTimeTolerance allows for the imprecise start time that the system gives for a process.
	startTimeTolerance = 5 * time.Second
)

// removeLeftovers kills the processes that earlier agents left running, and removes
// their containers, scratch folders and cache. The caller must hold the state folder's lock.
func removeLeftovers(ctx context.Context, state stateDir, docker *dockerRuntime) error {
	dirs, err := state.listAttempts()
	if err != nil {
		return err
	}

	// An attempt's main process leads its process group, so the two have the same ID.
	var groups []int
	for _, dir := range dirs {
		if pid, ok := findMainProcess(ctx, dir); ok {
			groups = append(groups, pid)
		}
	}
	anyScratch := state.attemptsDir() + string(filepath.Separator)
	if err := killProcesses(ctx, anyScratch, groups); err != nil {
		return err
	}

	for _, dir := range dirs {
		if err := removeLeftoverContainer(ctx, dir, docker); err != nil {
			return err
		}
		dir.removeScratch()
	}
	return os.RemoveAll(state.cacheDir())
}

// removeLeftoverContainer removes an attempt's container, if it had one. It returns
// an error if the container may still be running.
func removeLeftoverContainer(ctx context.Context, dir attemptDir, docker *dockerRuntime) error {
	name, err := os.ReadFile(dir.containerFile())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	e, err := docker.connect(ctx)
	if err == nil {
		err = e.removeWithRetry(ctx, string(name))
	}
	if dir.hasResult() {
		return nil // The attempt has ended, so a failure leaves at worst a stopped container.
	}
	return err
}

// findMainProcess returns the ID of an attempt's main process, if that is still running.
func findMainProcess(ctx context.Context, dir attemptDir) (pid int, ok bool) {
	text, _ := os.ReadFile(dir.processFile())
	pid, _ = strconv.Atoi(string(text)) // A missing or damaged file gives 0.
	pidFile, err := os.Stat(dir.processFile())
	if err != nil || pid <= 1 || dir.hasResult() {
		return 0, false
	}

	// The system reuses process IDs. The process is the attempt's only if it started
	// at about the time when the file was written.
	candidate := &ps.Process{Pid: int32(pid)}
	startedUnixMilli, err := candidate.CreateTimeWithContext(ctx)
	if err != nil {
		return 0, false
	}
	difference := pidFile.ModTime().Sub(time.UnixMilli(startedUnixMilli))
	return pid, difference.Abs() < startTimeTolerance
}

// killProcesses kills the given process groups. It also kills the group of every
// process whose scratchVariable starts with scratchPrefix, which catches a process
// that has left its task's group. It returns when none of them is left.
func killProcesses(ctx context.Context, scratchPrefix string, groups []int) error {
	ctx, cancel := context.WithTimeout(ctx, killTimeout)
	defer cancel()

	// A process can fork while it is being killed, so scan until a scan finds nothing.
	for {
		pids, err := ps.PidsWithContext(ctx)
		if err != nil {
			return fmt.Errorf("listing processes: %w", err)
		}

		alive := 0
		for _, pid := range pids {
			p := &ps.Process{Pid: pid}
			marked := hasScratchPrefix(ctx, p, scratchPrefix)
			group, err := syscall.Getpgid(int(pid))
			if err != nil {
				continue // The process has exited since it was listed.
			}

			isTarget := marked || slices.Contains(groups, group)
			if isTarget && !isZombie(ctx, p) {
				alive++
				groups = append(groups, group)
				_ = syscall.Kill(-group, syscall.SIGKILL) // The next scan shows whether this worked.
			}
		}
		if alive == 0 {
			return nil
		}

		if err := sleep(ctx, exitPollInterval); err != nil {
			return fmt.Errorf("%d processes are still running after SIGKILL", alive)
		}
	}
}

// hasScratchPrefix reports whether a process has a scratchVariable that starts with
// prefix. A process whose environment cannot be read was not started by the agent.
func hasScratchPrefix(ctx context.Context, p *ps.Process, prefix string) bool {
	env, _ := p.EnvironWithContext(ctx)
	wanted := scratchVariable + "=" + prefix
	return slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, wanted) })
}

// isZombie reports whether a process has exited, and is only waiting for its parent to notice.
func isZombie(ctx context.Context, p *ps.Process) bool {
	status, _ := p.StatusWithContext(ctx)
	return slices.Contains(status, ps.Zombie)
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/berth-dispatch/berth/lib/host"
)

const (
	// agentPatience is how long an agent has to end by itself before it is killed.
	agentPatience = 10 * time.Second
	pollPause     = 5 * time.Millisecond
	// clockSlack allows for how roughly the system tells when a process began.
	clockSlack = 5 * time.Second
)

// ShutDown ends the agent of a state folder, and every process and container
// that it started, whether or not it is still alive. No agent starts there
// afterwards. It is to a local node what a power-off is to a VM.
func ShutDown(ctx context.Context, stateDir string) error {
	state, err := openStateDir(stateDir)
	if err != nil {
		return err
	}
	if err := os.WriteFile(state.shutDownFile(), nil, 0o600); err != nil {
		return err
	}
	lock, err := evict(ctx, state)
	if err != nil {
		return err
	}
	defer lock.Close()
	return sweep(ctx, state, newDockerRuntime(ctx))
}

// evict ends whichever agent holds the folder, and takes it.
func evict(ctx context.Context, state stateDir) (io.Closer, error) {
	asked, deadline := 0, time.Now().Add(agentPatience)
	for {
		lock, err := host.LockDir(string(state))
		holder, held := errors.AsType[*host.LockedError](err)
		switch { // a signal fails only if the holder has just ended
		case !held:
			return lock, err
		case holder.PID <= 0:
		case time.Now().After(deadline):
			_ = syscall.Kill(holder.PID, syscall.SIGKILL)
		case holder.PID != asked:
			asked = holder.PID
			_, _ = syscall.Kill(asked, syscall.SIGTERM), syscall.Kill(asked, syscall.SIGCONT)
		}
		if err := sleep(ctx, pollPause); err != nil {
			return nil, err
		}
	}
}

// sweep ends all that earlier agents left running. The caller holds the folder.
func sweep(ctx context.Context, state stateDir, d *dockerRuntime) error {
	dirs, err := state.attempts()
	if err != nil {
		return err
	}
	var groups []int
	for _, dir := range dirs {
		if pid, ok := dir.liveProcess(ctx); ok {
			groups = append(groups, pid)
		}
	}
	if err := killStrays(ctx, state.attemptsDir()+string(filepath.Separator), groups); err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := removeContainer(ctx, dir, d); err != nil {
			return err
		}
		removeScratch(dir)
	}
	return nil
}

func removeContainer(ctx context.Context, dir attemptDir, d *dockerRuntime) error {
	name, err := os.ReadFile(dir.path("container"))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	e, err := d.connect(ctx)
	if err == nil {
		err = e.remove(ctx, string(name))
	}
	if dir.hasResult() {
		return nil // it has ended, so at worst a stopped container is left
	}
	return err
}

// removeScratch also removes what a task has made read-only, as Go's module cache is.
func removeScratch(dir attemptDir) {
	if os.RemoveAll(dir.scratch()) == nil {
		return
	}
	_ = filepath.WalkDir(dir.scratch(), func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir.scratch()) // what is left goes with the node
}

// liveProcess returns the attempt's first process, unless its id has passed to another.
func (d attemptDir) liveProcess(ctx context.Context) (int, bool) {
	text, _ := os.ReadFile(d.path("process"))
	pid, _ := strconv.Atoi(string(text))
	noted, err := os.Stat(d.path("process"))
	if err != nil || pid <= 1 || d.hasResult() {
		return 0, false
	}
	created, err := (&ps.Process{Pid: int32(pid)}).CreateTimeWithContext(ctx)
	return pid, err == nil && noted.ModTime().Sub(time.UnixMilli(created)).Abs() < clockSlack
}

// killStrays kills the given process groups, and every process whose scratch
// folder begins with prefix together with its group. It returns when none is left.
func killStrays(ctx context.Context, prefix string, groups []int) error {
	ctx, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	marked := func(pair string) bool { return strings.HasPrefix(pair, scratchVariable+"="+prefix) }
	for {
		pids, err := ps.PidsWithContext(ctx)
		if err != nil {
			return fmt.Errorf("listing processes: %w", err)
		}
		left := 0
		for _, pid := range pids {
			p := &ps.Process{Pid: pid}
			env, _ := p.EnvironWithContext(ctx) // those that cannot be read are not ours
			group, err := syscall.Getpgid(int(pid))
			if err != nil || !slices.Contains(groups, group) && !slices.ContainsFunc(env, marked) {
				continue
			}
			if status, _ := p.StatusWithContext(ctx); !slices.Contains(status, ps.Zombie) {
				left, groups = left+1, append(groups, group)
				_ = syscall.Kill(-group, syscall.SIGKILL) // the next round shows whether it worked
			}
		}
		if left == 0 {
			return nil
		}
		if sleep(ctx, pollPause) != nil {
			return fmt.Errorf("%d processes will not end", left)
		}
	}
}

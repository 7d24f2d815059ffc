package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// scratchVariable names an attempt's scratch folder. Descendants inherit it,
	// so it also marks those that have left the process group.
	scratchVariable = "BERTH_SCRATCH"

	// If the output is still open this long after the group has ended, something has left the group.
	straySuspicion = 100 * time.Millisecond
	drainPatience  = 2 * time.Second
)

// processRuntime runs each task as a plain process, in a group of its own. It
// isolates nothing and enforces no limit but time.
type processRuntime struct{}

type processGroup struct {
	cmd     *exec.Cmd
	dir     attemptDir
	pipes   []*os.File
	drained chan struct{}
	stopped atomic.Bool
}

func (processRuntime) start(_ context.Context, t *task) (process, error) {
	if err := os.MkdirAll(t.dir.scratch(), 0o700); err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Args: t.Command, Dir: processWorkdir(t), Env: processEnv(t),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if info, err := os.Stat(cmd.Dir); err != nil || !info.IsDir() {
		return nil, cannotRun(statusCannotRun, fmt.Errorf("its workdir %s is not a folder on this node", cmd.Dir))
	}
	var err error
	if cmd.Path, err = lookPath(t.Command[0], cmp.Or(t.Env["PATH"], os.Getenv("PATH")), cmd.Dir); err != nil {
		return nil, cannotRun(statusNotFound, err)
	}
	if stdin := t.stdin(); stdin != nil {
		cmd.Stdin = stdin
	}
	p := &processGroup{cmd: cmd, dir: t.dir, drained: make(chan struct{})}
	return p, p.begin(t.outputs())
}

// processWorkdir is among the task's files if it has any, or if the node has no such folder.
func processWorkdir(t *task) string {
	if t.area != nil {
		if _, err := os.Stat(t.Workdir); err != nil || len(t.Files.Inputs)+len(t.Files.Outputs)+len(t.Files.Volumes) > 0 {
			return t.area.Outside(t.Workdir)
		}
	}
	return cmp.Or(t.Workdir, t.dir.scratch())
}

// begin starts the process, with one pipe for both streams if they go to one place, which keeps their order.
func (p *processGroup) begin(stdout, stderr io.Writer) error {
	var copying sync.WaitGroup
	for _, to := range slices.Compact([]io.Writer{stdout, stderr}) {
		reader, writer, err := os.Pipe()
		if err != nil {
			p.closePipes()
			return err
		}
		defer writer.Close()
		p.pipes, p.cmd.Stdout, p.cmd.Stderr = append(p.pipes, reader), cmp.Or[io.Writer](p.cmd.Stdout, writer), writer
		copying.Go(func() { _, _ = io.Copy(to, reader) }) // it ends at the end of the output, or at the deadline that cleanUp sets
	}
	go func() { copying.Wait(); close(p.drained) }()
	if err := p.cmd.Start(); err != nil {
		p.closePipes()
		return blame(err)
	}
	return nil
}

func (p *processGroup) closePipes() {
	for _, pipe := range p.pipes {
		_ = pipe.Close() // it was only read
	}
}

// processEnv passes on only what a program needs to work, and so none of the agent's secrets.
func processEnv(t *task) []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains([]string{"PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR"}, name) && !strings.HasPrefix(name, "LC_")
	})
	return append(slices.Concat(env, t.env()), scratchVariable+"="+t.dir.scratch(), "CUDA_VISIBLE_DEVICES="+strings.Join(t.gpuIDs(), ","))
}

func (t *task) gpuIDs() []string {
	ids := make([]string, len(t.gpus))
	for i, index := range t.gpus {
		ids[i] = strconv.Itoa(index)
	}
	return ids
}

// lookPath is exec.LookPath with the task's PATH and folder, not the agent's.
func lookPath(name, path, workdir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(workdir, dir)
		}
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("%q: command not found in PATH", name)
}

// blame tells a node that is out of resources from a command that cannot run.
func blame(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE, syscall.EIO:
		return fmt.Errorf("starting a process: %w", errno)
	case syscall.ENOENT:
		return cannotRun(statusNotFound, err)
	default:
		return cannotRun(statusCannotRun, err)
	}
}

func (p *processGroup) signal(sig syscall.Signal) {
	p.stopped.Store(true)
	_ = syscall.Kill(-p.cmd.Process.Pid, sig) // it may have ended already
}

func (p *processGroup) wait() wire.Result {
	p.dir.noteProcess(p.cmd.Process.Pid)
	_ = p.cmd.Wait() // the state says how it went
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return exited(status.ExitStatus())
	}
	result := exited(statusKilledBase + int(status.Signal()))
	result.Message = fmt.Sprintf("it was ended by signal %d (%s)", int(status.Signal()), status.Signal())
	return result
}

// cleanUp looks through all processes only if it has cause to, since that is slow.
func (p *processGroup) cleanUp() error {
	defer p.closePipes()
	suspect := p.stopped.Load()
	p.signal(syscall.SIGKILL)
	select {
	case <-p.drained:
	case <-time.After(straySuspicion):
		suspect = true
	}
	if suspect {
		_ = killStrays(context.Background(), p.dir.scratch(), nil) // the node's shutdown looks again
		for _, pipe := range p.pipes {
			_ = pipe.SetReadDeadline(time.Now().Add(drainPatience))
		}
		<-p.drained
	}
	return nil
}

package agent

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/worker/agent/internal/execrun"
)

// A processExec is the command of an exec session beside a plain process.
//
// It is a child of the agent and leads a session, so [processGroup.findGroups] does not take
// it for one of the task's. An open shell thus cannot hold up a stop for the whole grace period.
type processExec struct {
	group   *processGroup
	command *execrun.Command
}

func (p *processGroup) startExec(_ context.Context, spec frame.Spec) (execCommand, error) {
	// Holding the lock ensures that endExecs sees every command that starts.
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.execsEnded {
		return nil, errTaskEnded
	}

	command, err := execrun.Start(execrun.Options{
		Spec:         spec,
		BaseEnv:      p.cmd.Env,
		Dir:          p.cmd.Dir,
		FindProgram:  p.findProgram,
		OpenTerminal: openTerminal,
	})
	if err != nil {
		return nil, err
	}
	p.execs = append(p.execs, command)
	p.hadExec = true
	return &processExec{group: p, command: command}, nil
}

// findProgram looks for a program as the task itself would.
func (p *processGroup) findProgram(name string) (path string, found bool) {
	searchPath := ""
	for _, pair := range p.cmd.Env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			searchPath = value
		}
	}
	path, err := lookPath(name, searchPath, p.cmd.Dir)
	return path, err == nil
}

// endExecs kills the commands of the task's sessions, and lets no more start. It
// reports whether there have ever been any, since they may have left processes behind.
func (p *processGroup) endExecs() (hadExec bool) {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.execsEnded = true
	for _, command := range p.execs {
		command.Kill()
	}
	return p.hadExec
}

func (e *processExec) handle(f frame.Frame) { e.command.Handle(f) }

func (e *processExec) hangUp() { e.command.HangUp() }

func (e *processExec) wait(send func(frame.Frame) error) (int, error) {
	status := e.command.Wait(send)

	e.group.mu.Lock()
	defer e.group.mu.Unlock()
	e.group.execs = slices.DeleteFunc(e.group.execs, func(other *execrun.Command) bool { return other == e.command })
	return status, nil
}

func openTerminal() (ours, theirs *os.File, err error) {
	blocking, theirs, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()

	// Only a file that is non-blocking when it is made has reads that a deadline can interrupt.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	_ = syscall.SetNonblock(fd, true) // This fails only for a descriptor that is not open.
	return os.NewFile(uintptr(fd), blocking.Name()), theirs, nil
}

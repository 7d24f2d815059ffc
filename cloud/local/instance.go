package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

// The contents of an instance's folder.
const (
	recordFile  = "instance.json"
	pulseFile   = "pulse"   // locked for as long as the agent lives
	startedFile = "started" // the agent was started, and never is again
	endingFile  = "ending"  // it has been told to end
	endedFile   = "ended"   // nothing of it runs
	logFile     = "agent.log"
	agentDir    = "agent"
)

type instance struct{ id, dir string }

type record struct {
	Type string     `json:"type"`
	Tags cloud.Tags `json:"tags"`
}

func (in instance) path(name string) string { return filepath.Join(in.dir, name) }

func (in instance) has(name string) bool {
	_, err := os.Stat(in.path(name))
	return err == nil
}

func (in instance) mark(name string) error { return os.WriteFile(in.path(name), nil, 0o600) }

func (in instance) endedBefore(t time.Time) bool {
	info, err := os.Stat(in.path(endedFile))
	return err == nil && info.ModTime().Before(t)
}

// start runs the agent with a locked file as its standard input. The lock then
// lasts exactly as long as the agent, which no process id could promise.
func (in instance) start(executable string, req cloud.LaunchRequest) error {
	if err := os.MkdirAll(in.dir, 0o700); err != nil {
		return err
	}
	pulse, err := os.OpenFile(in.path(pulseFile), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	defer pulse.Close()
	if in.alive() { // a dispatcher died between starting it and saying so
		return in.mark(startedFile)
	}
	log, err := os.OpenFile(in.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	data, err := json.Marshal(record{Type: req.Offering.Type, Tags: req.Tags})
	if err := errors.Join(err, syscall.Flock(int(pulse.Fd()), syscall.LOCK_EX), host.WriteFile(in.path(recordFile), data)); err != nil {
		return err
	}
	size := req.Offering.Size
	agent := exec.Command(executable, "agent", "--instance-id", in.id, "--state-dir", in.path(agentDir), //nolint:noctx // it outlives every context
		"--cpus", size.CPUs.String(), "--memory", size.Memory.String(), "--disk", size.Disk.String(), "--gpus", strconv.Itoa(size.GPUs))
	agent.Env = append(withoutSecrets(os.Environ()), wire.JoinVariable+"="+req.Join)
	agent.Stdin, agent.Stdout, agent.Stderr, agent.Dir = pulse, log, log, in.dir
	agent.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := agent.Start(); err != nil {
		return err
	}
	go func() { _ = agent.Wait() }() // only to leave no zombie
	_ = in.mark(startedFile)         // it runs now, so this must not fail the launch; the pulse tells the same
	return nil
}

// withoutSecrets leaves out the dispatcher's credentials for itself, its database and its cloud.
func withoutSecrets(env []string) []string {
	return slices.DeleteFunc(env, func(pair string) bool {
		return strings.HasPrefix(pair, "BERTH_") || strings.HasPrefix(pair, "PG") || strings.HasPrefix(pair, "AWS_")
	})
}

func (in instance) alive() bool {
	pulse, err := os.Open(in.path(pulseFile))
	if err != nil {
		return !errors.Is(err, os.ErrNotExist) // not being able to look is no proof of death
	}
	defer pulse.Close()
	return syscall.Flock(int(pulse.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

func (in instance) state() cloud.InstanceState {
	switch {
	case in.has(endedFile):
		return cloud.Terminated
	case in.has(endingFile) || !in.alive():
		return cloud.Ending
	default:
		return cloud.Alive
	}
}

func (in instance) describe() (cloud.Instance, error) {
	var r record
	data, err := os.ReadFile(in.path(recordFile))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	found := cloud.Instance{ID: in.id, Type: r.Type, State: in.state(), Tags: r.Tags}
	if found.State != cloud.Alive {
		found.Note = "its agent was stopped or killed; see " + in.path(logFile)
		if complaint, ok := strings.CutPrefix(in.lastWords(), "berth: "); ok {
			found.Note = "its agent exited: " + complaint
		}
	}
	return found, err
}

func (in instance) lastWords() string {
	const most = 512
	log, err := os.Open(in.path(logFile))
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(-most, io.SeekEnd) // a shorter log is read from its start
	tail, _ := io.ReadAll(io.LimitReader(log, most))
	tail = bytes.TrimSpace(tail)
	return string(tail[bytes.LastIndexByte(tail, '\n')+1:])
}

// shutDown does what a power-off does for a VM. The berth program does the work,
// since only the agent's code knows what an agent may have left running.
func (in instance) shutDown(ctx context.Context, executable string) error {
	if in.has(endedFile) {
		return nil
	}
	if err := in.mark(endingFile); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, executable, "agent", "--state-dir", in.path(agentDir), "--shut-down")
	command.Env = withoutSecrets(os.Environ())
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	for in.alive() { // it is on its way out, or so new that it has yet to see that it must go
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return errors.Join(os.RemoveAll(in.path(agentDir)), in.mark(endedFile))
}

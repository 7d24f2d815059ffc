package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// The contents of an instance's folder. Instances outlive upgrades of the
// dispatcher, so these names must not change.
const (
	recordFile = "instance.json" // the instance's type and tags
	logFile    = "agent.log"     // the agent's output
	peersFile  = "peers.json"    // the dispatchers that the driver has told the agent of
	agentDir   = "agent"         // the agent's state folder

	// lockFile is locked for exactly as long as the agent runs. A process ID could
	// not show that, because the system reuses them.
	lockFile = "pulse"

	// These empty files mark the instance's progress.
	startedFile = "started" // The agent was started, and must never be started again.
	endingFile  = "ending"  // The instance was told to terminate.
	endedFile   = "ended"   // Nothing runs on the instance any more.
)

// exitPollInterval is how often a shutdown checks whether the agent has exited.
const exitPollInterval = 10 * time.Millisecond

// An instance refers to the folder of one local node. All its state is in that folder.
type instance struct {
	id  string
	dir string
}

// A record is the contents of recordFile.
type record struct {
	Type string     `json:"type"`
	Tags cloud.Tags `json:"tags"`
}

func (in instance) path(name string) string { return filepath.Join(in.dir, name) }

func (in instance) exists() bool { return in.has(".") }

// has reports whether the instance's folder contains the named file.
func (in instance) has(name string) bool {
	_, err := os.Stat(in.path(name))
	return err == nil
}

// mark creates one of the empty marker files.
func (in instance) mark(name string) error { return os.WriteFile(in.path(name), nil, 0o600) }

// start creates the instance's folder and starts its agent.
func (in instance) start(executable string, req cloud.LaunchRequest) error {
	if err := os.MkdirAll(in.dir, 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(in.path(lockFile), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if in.agentRunning() {
		// An earlier dispatcher started the agent, and died before it wrote the marker.
		return in.mark(startedFile)
	}

	log, err := os.OpenFile(in.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	// The lock must come before the record. Otherwise a listing could find the
	// record with no lock, and conclude that the agent had died.
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if err := in.writeRecord(record{Type: req.Offering.Type, Tags: req.Tags}); err != nil {
		return err
	}

	// The agent inherits the locked file as its standard input, and so holds the lock until it exits.
	agent := in.agentCommand(executable, req)
	agent.Stdin = lock
	agent.Stdout = log
	agent.Stderr = log
	if err := agent.Start(); err != nil {
		return err
	}
	go func() { _ = agent.Wait() }() // Waiting keeps the process from becoming a zombie.

	// The agent is running, so the launch has succeeded even if the marker cannot
	// be written. The lock still prevents a second agent.
	_ = in.mark(startedFile)
	return nil
}

func (in instance) agentCommand(executable string, req cloud.LaunchRequest) *exec.Cmd {
	size := req.Offering.Size
	agent := exec.Command(executable, "agent", //nolint:noctx // The agent must outlive every context of the dispatcher.
		"--instance-id", in.id,
		"--state-dir", in.path(agentDir),
		"--cpus", size.CPUs.String(),
		"--memory", size.Memory.String(),
		"--disk", size.Disk.String(),
		"--gpus", strconv.Itoa(size.GPUs),
	)
	agent.Dir = in.dir
	agent.Env = append(withoutSecrets(os.Environ()),
		wire.JoinVariable+"="+req.Join,
		wire.PeersFileVariable+"="+in.path(peersFile))
	// In its own session, the agent does not receive a Ctrl-C that is meant for the dispatcher.
	agent.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return agent
}

// withoutSecrets removes the variables that may hold the dispatcher's credentials
// for berth, PostgreSQL and AWS, so that work on the node cannot inherit them.
func withoutSecrets(env []string) []string {
	return slices.DeleteFunc(env, func(pair string) bool {
		return strings.HasPrefix(pair, "BERTH_") || strings.HasPrefix(pair, "PG") || strings.HasPrefix(pair, "AWS_")
	})
}

func (in instance) writeRecord(r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return host.WriteFile(in.path(recordFile), data)
}

func (in instance) readRecord() (record, error) {
	data, err := os.ReadFile(in.path(recordFile))
	if err != nil {
		return record{}, err
	}
	var r record
	err = json.Unmarshal(data, &r)
	return r, err
}

// agentRunning reports whether the agent still holds its lock. If it cannot tell,
// it says yes, because an instance that is wrongly thought dead would be shut down.
func (in instance) agentRunning() bool {
	lock, err := os.Open(in.path(lockFile))
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	defer lock.Close()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

func (in instance) state() cloud.InstanceState {
	switch {
	case in.has(endedFile):
		return cloud.Terminated
	case in.has(endingFile) || !in.agentRunning():
		return cloud.Ending
	default:
		return cloud.Alive
	}
}

func (in instance) terminatedBefore(t time.Time) bool {
	info, err := os.Stat(in.path(endedFile))
	return err == nil && info.ModTime().Before(t)
}

// describe returns the instance as a listing shows it.
func (in instance) describe() (cloud.Instance, error) {
	r, err := in.readRecord()
	if err != nil {
		return cloud.Instance{}, err
	}
	described := cloud.Instance{ID: in.id, Type: r.Type, State: in.state(), Tags: r.Tags}
	if described.State != cloud.Alive {
		described.Note = in.exitReason()
	}
	return described, nil
}

// exitReason explains why the agent is not running. When the berth program fails,
// its last line of output is "berth: " followed by the error.
func (in instance) exitReason() string {
	if message, ok := strings.CutPrefix(in.lastLogLine(), "berth: "); ok {
		return "its agent exited: " + message
	}
	return "its agent was stopped or killed; see " + in.path(logFile)
}

// lastLogLine returns the last line of the agent's log, or "" if the log cannot be read.
func (in instance) lastLogLine() string {
	const maxBytes = 512
	tail, _ := in.logTail(maxBytes)
	tail = strings.TrimSpace(tail)
	return tail[strings.LastIndexByte(tail, '\n')+1:]
}

// shutDown stops the agent and everything that it started, as powering off a
// virtual machine would. It runs "berth agent --shut-down" to do so, because only
// the agent's code knows which processes and containers it may have left running.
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

	// The agent may still be exiting. Or it may have only just started, and not yet
	// have seen that it must stop.
	for in.agentRunning() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(exitPollInterval):
		}
	}

	// The instance is terminated even if the agent's files cannot be removed.
	removeErr := os.RemoveAll(in.path(agentDir))
	markErr := in.mark(endedFile)
	return errors.Join(removeErr, markErr)
}

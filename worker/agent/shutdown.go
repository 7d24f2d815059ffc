package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/host"
)

// agentExitTimeout is how long an agent has to exit after SIGTERM, on top of
// its attempts' grace period, before it gets SIGKILL.
const agentExitTimeout = 10 * time.Second

// ShutDown stops the agent that uses a state folder, and every process and container
// that was started there. It works even if that agent has already died. No agent can
// start in the folder afterwards. For a local node, this is the equivalent of
// powering off a virtual machine.
func ShutDown(ctx context.Context, stateDir string) error {
	state, err := openStateDir(stateDir)
	if err != nil {
		return err
	}

	// Write the marker first, so that an agent that is just starting cannot outlive the shutdown.
	if err := os.WriteFile(state.shutDownFile(), nil, 0o600); err != nil {
		return err
	}

	lock, err := stopAgentAndLock(ctx, state)
	if err != nil {
		return err
	}
	defer lock.Close()

	return removeLeftovers(ctx, state, newDockerRuntime(ctx))
}

// recordStopGrace tells a later [ShutDown] how long the attempts may take to stop. The caller must hold a.mu.
func (a *agent) recordStopGrace(grace time.Duration) {
	if grace <= a.recordedGrace {
		return
	}
	a.recordedGrace = grace
	if err := os.WriteFile(a.state.stopGraceFile(), []byte(grace.String()), 0o600); err != nil {
		a.log.Warn("the grace period could not be saved, so terminating this node may cut it short", "error", err)
	}
}

// readStopGrace returns what recordStopGrace saved, or 0.
func (s stateDir) readStopGrace() time.Duration {
	text, _ := os.ReadFile(s.stopGraceFile())
	grace, _ := time.ParseDuration(string(text))
	return grace
}

// stopAgentAndLock signals whichever process holds the state folder's lock, until it can take the lock itself.
func stopAgentAndLock(ctx context.Context, state stateDir) (io.Closer, error) {
	deadline := time.Now().Add(state.readStopGrace() + agentExitTimeout)
	signalledPID := 0

	for {
		lock, err := host.LockDir(string(state))
		holder, locked := errors.AsType[*host.LockedError](err)
		if !locked {
			return lock, err
		}

		// Errors from Kill are ignored, since they mean that the holder has just exited.
		pidKnown := holder.PID > 0
		switch {
		case pidKnown && time.Now().After(deadline):
			_ = syscall.Kill(holder.PID, syscall.SIGKILL)
		case pidKnown && holder.PID != signalledPID:
			signalledPID = holder.PID
			_ = syscall.Kill(holder.PID, syscall.SIGTERM)
			_ = syscall.Kill(holder.PID, syscall.SIGCONT) // A suspended process cannot handle SIGTERM.
		}

		if err := sleep(ctx, exitPollInterval); err != nil {
			return nil, err
		}
	}
}

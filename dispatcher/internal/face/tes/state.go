package tes

import (
	"errors"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/service"
	"github.com/berth-dispatch/berth/lib/container"
)

// A state is a tesState.
type state string

// The states that berth reports.
const (
	queued        state = "QUEUED"
	initializing  state = "INITIALIZING"
	running       state = "RUNNING"
	complete      state = "COMPLETE"
	executorError state = "EXECUTOR_ERROR"
	systemError   state = "SYSTEM_ERROR"
	canceled      state = "CANCELED"
)

// The other states of the specification. berth never reports them, because some
// clients fail on them or poll for ever. A listing may still ask for them.
const (
	unknown   state = "UNKNOWN"
	paused    state = "PAUSED"
	preempted state = "PREEMPTED"
	canceling state = "CANCELING"
)

// parseState reads the name of any state in the specification, in either case, or its number in the protocol buffer.
func parseState(text string) (state, error) {
	byNumber := []state{
		unknown, queued, initializing, running, paused, complete, executorError, systemError, canceled, preempted, canceling,
	}
	for number, known := range byNumber {
		if strings.EqualFold(text, string(known)) || text == strconv.Itoa(number) {
			return known, nil
		}
	}
	return "", errors.New("unknown state")
}

// stateOf returns the state of a container's task.
func stateOf(status service.ContainerStatus) state {
	switch {
	case status.State == container.Running:
		return running
	case status.State == container.Complete:
		return complete
	case status.State == container.Cancelled:
		return canceled
	case isCommandsFault(status.Outcome):
		return executorError
	case status.State == container.Failed:
		return systemError
	case status.Reason == container.Starting:
		return initializing
	default:
		return queued
	}
}

// isCommandsFault reports whether a container failed because of its own command, and not because of berth or the node.
func isCommandsFault(outcome container.OutcomeCode) bool {
	return outcome == container.OutcomeExit || outcome == container.OutcomeOutOfMemory ||
		outcome == container.OutcomeTimeout
}

// containerStates returns the states that a container can be in while its task is in s. It is the reverse of [stateOf].
func (s state) containerStates() []container.State {
	switch s {
	case queued:
		return []container.State{container.Pending, container.Queued, container.Locked}
	case initializing:
		return []container.State{container.Locked}
	case running:
		return []container.State{container.Running}
	case complete:
		return []container.State{container.Complete}
	case executorError, systemError:
		return []container.State{container.Failed}
	case canceled:
		return []container.State{container.Cancelled}
	default:
		return nil
	}
}

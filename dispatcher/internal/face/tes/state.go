package tes

import (
	"errors"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

// A State is a tesState.
type State string

// The states that a task is shown in. Clients fail on the others, or poll for ever.
const (
	queued        State = "QUEUED"
	initializing  State = "INITIALIZING"
	running       State = "RUNNING"
	complete      State = "COMPLETE"
	executorError State = "EXECUTOR_ERROR"
	systemError   State = "SYSTEM_ERROR"
	canceled      State = "CANCELED"
)

var errUnknown = errors.New("not known")

// ParseState reads any state that TES has.
func ParseState(text string) (State, error) {
	state := State(strings.ToUpper(text))
	if len(state.Within()) == 0 && !slices.Contains([]State{"UNKNOWN", "PAUSED", "PREEMPTED", "CANCELING"}, state) {
		return "", errUnknown
	}
	return state, nil
}

// Within returns the states that a container is in when its task is in s.
func (s State) Within() []container.State {
	return map[State][]container.State{
		queued:        {container.Pending, container.Queued, container.Locked},
		initializing:  {container.Locked},
		running:       {container.Running},
		complete:      {container.Complete},
		executorError: {container.Failed},
		systemError:   {container.Failed},
		canceled:      {container.Cancelled},
	}[s]
}

// StateOf returns the state of a container's task.
func StateOf(c store.Glance) State {
	switch {
	case c.State == container.Running:
		return running
	case c.State == container.Complete:
		return complete
	case c.State == container.Cancelled:
		return canceled
	case c.Outcome == container.OutcomeExit, c.Outcome == container.OutcomeOutOfMemory, c.Outcome == container.OutcomeTimeout:
		return executorError
	case c.State == container.Failed:
		return systemError
	case c.Reason == container.Starting:
		return initializing
	default:
		return queued
	}
}

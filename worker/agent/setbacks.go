package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A setback is a fault that does not end a sequence: a failure that ignore_error excuses, or
// a process that ran out of memory although its executor succeeded. Workflow engines such as
// Sprocket and Cromwell meet every failure in one of those ways, so users need to see them.

// maxSetbacksInMessage keeps a result's message short. The attempt's warnings have the others too.
const maxSetbacksInMessage = 3

// noteSetback records what went wrong, if anything, in an executor after which the sequence goes on.
func (s *sequence) noteSetback(index int, t *task, result wire.Result) {
	setback := result.Message
	switch {
	case *result.ExitCode != 0:
		setback += "; ignore_error is set"
	case !t.hadMemoryKill:
		return
	}

	withIndex := fmt.Sprintf("executors[%d]: %s", index, setback)
	s.area.Warnf("%s", withIndex)
	if len(s.task.Executors) > 1 {
		setback = withIndex
	}
	s.setbacks = append(s.setbacks, setback)
}

// withSetbacks returns the message for a sequence's final result.
func (s *sequence) withSetbacks(result wire.Result) string {
	if len(s.setbacks) == 0 {
		return result.Message
	}

	parts := slices.Clone(s.setbacks[:min(len(s.setbacks), maxSetbacksInMessage)])
	if others := len(s.setbacks) - len(parts); others > 0 {
		parts = append(parts, fmt.Sprintf("%d more executors had errors", others))
	}
	setbacks := strings.Join(parts, "; ")

	// The sequence's own "it exited with status 0" would contradict them.
	if result.Ending == wire.Exited && *result.ExitCode == 0 {
		return setbacks
	}
	return result.Message + "; before that, " + setbacks
}

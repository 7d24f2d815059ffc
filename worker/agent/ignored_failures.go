package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/wire"
)

// Two kinds of failure do not end a sequence: one that ignore_error excuses, and a limit, such as
// that on memory, that was reached although its executor succeeded. Every failure of a task from Sprocket
// or Cromwell is of one of those kinds, so this file puts them in the result's message.

// maxFailuresInMessage keeps a result's message short. The attempt's warnings have the others too.
const maxFailuresInMessage = 3

// noteIgnoredFailure records what went wrong, if anything, in an executor after which the sequence goes on.
func (s *sequence) noteIgnoredFailure(index int, t *task, result wire.Result) {
	failure := result.Message
	switch {
	case *result.ExitCode != 0:
		failure += "; ignore_error is set"
	case !t.hadMemoryKill && len(t.limitNotes) == 0:
		return
	}

	withIndex := fmt.Sprintf("executors[%d]: %s", index, failure)
	s.area.Warnf("%s", withIndex)
	if len(s.task.Executors) > 1 {
		failure = withIndex
	}
	s.ignoredFailures = append(s.ignoredFailures, failure)
}

// withIgnoredFailures returns the message for a sequence's final result.
func (s *sequence) withIgnoredFailures(result wire.Result) string {
	if len(s.ignoredFailures) == 0 {
		return result.Message
	}

	parts := slices.Clone(s.ignoredFailures[:min(len(s.ignoredFailures), maxFailuresInMessage)])
	if others := len(s.ignoredFailures) - len(parts); others > 0 {
		parts = append(parts, fmt.Sprintf("%d more executors had errors", others))
	}
	failures := strings.Join(parts, "; ")

	// The sequence's own "it exited with status 0" would contradict them.
	if result.Ending == wire.Exited && *result.ExitCode == 0 {
		return failures
	}
	return result.Message + "; before that, " + failures
}

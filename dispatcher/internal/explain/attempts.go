package explain

import (
	"cmp"
	"fmt"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// Notes for a container's timeline, about what a user did to it.
const (
	NoteCancelling          = "cancelled; its node has been told to stop it"
	NoteReleased            = "released"
	NoteDependenciesSkipped = "released from its dependencies"
	NotePriorityChanged     = "its priority was changed"
)

// Cancelled is the outcome of a container that a user cancelled.
func Cancelled() container.Outcome {
	return container.Outcome{Code: container.OutcomeCancelled, Message: "it was cancelled"}
}

// AgentHasNoRecord says why an attempt was lost, when a reconnected agent does not list it.
func AgentHasNoRecord(node container.NodeID) string {
	return fmt.Sprintf("%s has no record of it", node)
}

// NodeReports says why an attempt was lost, when the agent reported a fault of the node.
func NodeReports(node container.NodeID, result *wire.Result) string {
	return fmt.Sprintf("%s reports: %s", node, cmp.Or(result.Message, string(result.Ending)))
}

// LostWithNode says why an attempt was lost, when its node no longer exists.
func LostWithNode(n *worker.Node) string {
	return fmt.Sprintf("%s is gone (%s)", n.ID, n.Cause.Message)
}

// NoteAttemptLost is the timeline's note for an attempt that was lost to a node's fault.
func NoteAttemptLost(attempt wire.Attempt, why string) string {
	return fmt.Sprintf("attempt %d was lost: %s", attempt.Number, why)
}

// NoteAttemptInterrupted is the timeline's note for an attempt whose spot node the cloud took back.
func NoteAttemptInterrupted(attempt wire.Attempt, n *worker.Node, nowOnDemand bool) string {
	note := fmt.Sprintf("attempt %d was interrupted on %s, which does not count against max_attempts: %s",
		attempt.Number, n.ID, n.Cause.Message)
	if nowOnDemand {
		note += "; it runs on demand from now on"
	}
	return note
}

// AttemptsExhausted is the outcome of a container whose every attempt was lost.
func AttemptsExhausted(maxAttempts int, lastWhy string) container.Outcome {
	return container.Outcome{
		Code:    container.OutcomeAttemptsExhausted,
		Message: fmt.Sprintf("max_attempts is %d, and that many attempts were lost to node failures; the last: %s", maxAttempts, lastWhy),
	}
}

package explain

// This file has the sentences about nodes whose agents are too old for some work, or that lack a mount.

import (
	"fmt"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

const launchesAreHeld = "berth launches only an occasional node for such work, until one can run it"

// NewAgentsTooOld is the reason for work that needs something which the agent of a new node cannot do.
func NewAgentsTooOld(n *worker.Node) container.Reason {
	version := ""
	if n.AgentVersion != "" {
		version = fmt.Sprintf(" (version %q)", n.AgentVersion)
	}
	return container.Reason{
		Code: container.UnsuitableNodes,
		Message: fmt.Sprintf("even the new node %s runs an older agent%s, which does not support %s; %s",
			n.ID, version, n.Lacks(), launchesAreHeld),
	}
}

// FixOldAgents is the fix for [NewAgentsTooOld].
func FixOldAgents(n *worker.Node) string {
	return fmt.Sprintf("give new %[1]s nodes the dispatcher's version of berth (on EC2, update or remove cloud.ec2.agents.%[1]s)%[2]s",
		n.Offering.Arch, ThenReload)
}

// NodesLackMount is the reason for work that mounts a folder which a node has found missing.
func NodesLackMount(n *worker.Node, name string, folder wire.MissingFolder) container.Reason {
	return container.Reason{
		Code:    container.UnsuitableNodes,
		Message: fmt.Sprintf("%s lacks the mount %s: %s %.200s; %s", n.ID, name, folder.Path, folder.Problem, launchesAreHeld),
	}
}

// FixMissingMount is the fix for [NodesLackMount].
func FixMissingMount(name, path string) string {
	return fmt.Sprintf("make %s available on every node, in every zone (in the nodes' image or start-up script), "+
		"or correct mounts.%s.path%s", path, name, ThenReload)
}

// AgentTooOld says why an attempt was not sent to a node's agent.
func AgentTooOld(node container.NodeID, lacked capability.Set) string {
	return fmt.Sprintf("%s now runs an older agent, which does not support %s", node, lacked)
}

// NoteAttemptTakenBack is the timeline's note for an attempt that its node could not start.
func NoteAttemptTakenBack(attempt wire.Attempt, why string) string {
	return fmt.Sprintf("attempt %d did not start, which does not count against max_attempts: %s", attempt.Number, why)
}

package explain

// This file describes the troubles of containers that are on a node and do not start.
//
// Every user sees stalls and the causes of drains. An image's name and a registry's
// answer belong to one owner's work, so they go only in the private part.

import (
	"fmt"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// StartsStalled describes containers that make no progress on their nodes. total counts
// them all. alike counts those that are stuck in the same way as example, including it.
func StartsStalled(example *model.StartingContainer, alike, total int, c *config.Config) model.Stall {
	problem, fix := startProblem(example)
	private := fmt.Sprintf("%s: %s", example.ID, example.Message)
	if example.Activity == wire.PullingImage {
		problem, fix = pullProblem(example, registryName(example.Pull, c.Registries))
		private = PullDetails(example.Node, example.Pull)
	}

	message := fmt.Sprintf("%s %s (for example %s on %s)", plural(alike, "container"), problem, example.ID, example.Node)
	if total > alike {
		message += fmt.Sprintf(", and %d more cannot start for other reasons", total-alike)
	}
	return model.Stall{
		Reason:  container.Reason{Code: container.Starting, Message: message},
		Fix:     fix,
		Count:   total,
		Private: private,
		Owner:   example.Owner,
	}
}

func startProblem(c *model.StartingContainer) (problem, fix string) {
	switch c.Activity {
	case wire.FetchingInputs:
		return "cannot fetch inputs: no data arrives",
			fmt.Sprintf("check that %s can reach the server of each input; `berth ps %s --json` lists them", c.Node, c.ID)
	case wire.AssumingRole:
		return "cannot start: the dispatcher gets no credentials for the owner's aws_role",
			fmt.Sprintf("run `berth why %s` to read the error, and check that the dispatcher has AWS credentials "+
				"of its own and a route to STS; each container fails once it has waited for ten minutes", c.ID)
	case wire.WaitingForEngine:
		return "cannot start: the node's container engine does not answer",
			fmt.Sprintf("restart Docker or Podman on the node, or replace the node with `berth nodes terminate %s`", c.Node)
	default:
		return "cannot start: the node reports no progress",
			fmt.Sprintf("run `berth why %s` to see its last step, and check the node's container engine "+
				"and its route to the registry; `berth nodes terminate %s` moves the work to another node", c.ID, c.Node)
	}
}

func pullProblem(c *model.StartingContainer, registry string) (problem, fix string) {
	const prefix = "cannot pull an image: "
	switch c.Pull.State {
	case wire.PullRateLimited:
		return prefix + registry + " answers that its rate limit is used up",
			fmt.Sprintf("add a login for %s under registries%s; or use a mirror; %s", registry, ThenReload, busyRegistryLimit)
	case wire.PullServerError:
		return prefix + registry + " answers with a server error",
			fmt.Sprintf("check the status of %s, or use a mirror; %s", registry, busyRegistryLimit)
	case wire.PullUnreachable:
		return prefix + "nodes cannot reach " + registry,
			fmt.Sprintf("check that %s is up and correctly spelled in the image's name, and that %s", registry, routeAdvice)
	case wire.PullFailing:
		return prefix + "every try to pull from " + registry + " fails",
			fmt.Sprintf("run `berth why %s` to read the error, and check the certificate of %s and its login under registries",
				c.ID, registry)
	default:
		return prefix + "no data arrives from " + registry,
			fmt.Sprintf("check that %s is up and is not limiting pulls (if it is, add a login under registries, "+
				"or use a mirror), and that %s", registry, routeAdvice)
	}
}

// busyRegistryLimit states the agent's limit on tries, which is maxPullTriesIfBusy in worker/agent/pull.go.
const busyRegistryLimit = "each container fails once its node has tried for about ten minutes"

const routeAdvice = "the nodes have DNS and a route to it (a NAT gateway, a public address or a proxy)"

// registryName names a pull's registry if that is public, or is in the settings.
// Any other host comes from one owner's request, and other users must not see it.
func registryName(pull wire.Pull, configured map[string]config.Registry) string {
	host := pull.Registry()
	if model.IsConfiguredRegistry(configured, host) || model.IsPublicRegistry(host) {
		return host
	}
	return "the image's registry"
}

// PullDetails gives the image of a pull, and the registry's own words. Not every user may see it.
func PullDetails(node container.NodeID, pull wire.Pull) string {
	if pull.Error == "" {
		return fmt.Sprintf("%s is pulling %s", node, pull.Image)
	}
	return fmt.Sprintf("%s cannot pull %s: %s", node, pull.Image, pull.Error)
}

// RegistryUnreachable is for a node that is drained because it cannot reach a registry.
func RegistryUnreachable(pull wire.Pull, configured map[string]config.Registry) worker.Cause {
	return causef("node_failed", "it cannot reach %s", registryName(pull, configured))
}

// NoteRegistryUnreachable is the timeline's note for an attempt whose node could not reach the registry.
func NoteRegistryUnreachable(attempt wire.Attempt, node container.NodeID) string {
	return fmt.Sprintf("attempt %d could not reach its image's registry from %s, which does not count against max_attempts",
		attempt.Number, node)
}

package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

// An engineOperation is what the engine was doing when it failed. The same words
// can mean different things: "not found" may be about an image or about a command.
type engineOperation int

const (
	pullingImage engineOperation = iota

	// startingContainer covers both creating a container and starting it.
	startingContainer
)

// An engineFailure is the class of an error from a container engine.
type engineFailure string

// These failures can come from either operation.
const (
	engineUnreachable engineFailure = "engine unreachable"
	unknownFailure    engineFailure = "unknown"
)

// These failures come from pulling an image.
const (
	engineDiskFull engineFailure = "engine's disk is full"

	// registryRateLimited and registryBusy mean that the registry answers, and will probably recover.
	registryRateLimited engineFailure = "registry limits the rate of pulls"
	registryBusy        engineFailure = "registry is busy"

	// registryUnreachable means that its name does not resolve, or that no connection can be made.
	registryUnreachable engineFailure = "registry is unreachable"

	// imageUnavailable means that the image does not exist, or that the node may not pull it.
	imageUnavailable engineFailure = "image is unavailable"
)

// nodeBroken comes from starting a container, and means that no other container would start either.
const nodeBroken engineFailure = "node is broken"

// limitTooHigh comes from starting a container, and means that the engine may not grant a limit such as
// that on open files. That is the task's fault if it chose the limit, and otherwise lies in the engine's settings.
const limitTooHigh engineFailure = "limit is too high"

// These failures come from starting a container. All of them are the task's fault.
const (
	commandNotFound      engineFailure = "command not found"
	commandCannotExecute engineFailure = "command cannot be executed"
	memoryLimitTooLow    engineFailure = "memory limit is too low"
	unknownUser          engineFailure = "user or group is not in the image"

	// containerRejected means that the engine does not accept the container's settings or mounts.
	containerRejected engineFailure = "container rejected"
)

// classifyEngineError decides what a non-nil error from a container engine means.
//
// Engines pass on the errors of registries and of OCI runtimes (runc and crun) as
// text, with no code. This is the only file in the agent that may look at that
// text. The first case that matches wins, so their order matters. When you add a
// phrase, add the whole message to a test in engine_errors_test.go.
func classifyEngineError(operation engineOperation, err error) engineFailure {
	text := strings.ToLower(err.Error())
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	diskFull := mentions("no space left on device")

	if operation == pullingImage {
		switch {
		case diskFull:
			return engineDiskFull
		case client.IsErrConnectionFailed(err):
			return engineUnreachable
		case mentions("toomanyrequests", "too many requests", "throttlingexception"):
			return registryRateLimited
		case mentions("service unavailable", "bad gateway", "gateway timeout", "internal server error"),
			mentions("unexpected http status: 5", "unexpected eof", "connection reset"):
			return registryBusy
		case mentions("dial tcp", "dial udp", "no such host", "server misbehaving", "name resolution"),
			mentions("connection refused", "no route to host", "network is unreachable", "i/o timeout"),
			mentions("handshake timeout", "client.timeout exceeded", "context deadline exceeded"):
			return registryUnreachable
		case errdefs.IsNotFound(err), errdefs.IsInvalidArgument(err),
			errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err),
			mentions("manifest unknown", "name unknown", "not found", "no matching manifest", "no image found"),
			mentions("denied", "unauthorized", "authentication required"),
			mentions("invalid reference", "invalid repository"):
			return imageUnavailable
		default:
			return unknownFailure
		}
	}

	// Phrases such as "no such file" also appear when the node is broken, so they
	// count against the task only if the message is about its command.
	aboutCommand := mentions("exec:", "exec ", "executable file", "stat ")

	// A path in the scratch folder means that a staged file could not be mounted where the task wants it.
	badMount := mentions("/scratch/") && !diskFull

	switch {
	case client.IsErrConnectionFailed(err):
		return engineUnreachable
	case mentions("unable to find user", "unable to find group"):
		return unknownUser
	case mentions("setting rlimit", "setrlimit"):
		return limitTooHigh
	case aboutCommand && mentions("not found", "no such file"):
		return commandNotFound
	case aboutCommand && mentions("permission denied", "is a directory", "format error", "not executable"),
		mentions("chdir", "workdir", "cwd", "not a directory"),
		mentions("argument list too long"):
		return commandCannotExecute
	case errdefs.IsInvalidArgument(err), badMount:
		return containerRejected
	case mentions("oom-killed", "memory limit too low", "unable to set memory limit"):
		return memoryLimitTooLow
	case diskFull, errors.Is(err, context.DeadlineExceeded),
		mentions("cgroup", "/run/", "network", "iptables", "device driver", "nvidia"),
		mentions("read-only file system", "input/output error", "oci runtime not found", "unknown runtime"):
		return nodeBroken
	default:
		return unknownFailure
	}
}

// isAboutInit reports whether an engine could not start a container because of the init's own files.
func isAboutInit(err error) bool {
	return strings.Contains(err.Error(), pid1.Folder+"/") || strings.Contains(err.Error(), "bind source path does not exist")
}

// readOnlyMountInTheWay returns the target of the read-only mount in which an OCI runtime failed to create
// something, or "". The path is all that tells this fault of the task from a node whose own disk is read-only.
func readOnlyMountInTheWay(err error, targets []string) string {
	text := err.Error()
	lowerCase := strings.ToLower(text)
	if !strings.Contains(lowerCase, "oci runtime") || !strings.Contains(lowerCase, "read-only file system") {
		return ""
	}
	for _, target := range targets {
		for _, before := range []string{" ", `"`, "`"} {
			if strings.Contains(text, before+target+"/") {
				return target
			}
		}
	}
	return ""
}

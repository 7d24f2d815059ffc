package agent

// This file gives a task the credentials of its owner's aws_role. Package awscreds serves them.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/awscreds"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// runWithRole is [agent.runAttempt], with an endpoint for credentials if the job has a role.
func (a *agent) runWithRole(
	ctx context.Context, t *task, settings wire.Welcome, onStart func(time.Time),
) (wire.Result, error) {
	if t.AWSRole == "" {
		return a.runAttempt(ctx, t, settings, onStart)
	}

	endpoint, err := openEndpoint(ctx, t, new(a.dispatcherFor(t.id)))
	if err != nil {
		_ = t.dir.create() // The result is saved there. If that fails too, it is logged.
		return handleStartFailure(ctx, t, err), nil
	}
	defer endpoint.Close()
	t.aws = endpoint

	result, err := a.runAttempt(ctx, t, settings, onStart)
	// Many programs say only that they found no credentials, or that their request timed out.
	commandFailed := result.Ending == wire.Exited && *result.ExitCode != 0
	if failure := endpoint.Failure(); failure != nil && commandFailed {
		result.Message += fmt.Sprintf("; it had asked for AWS credentials, but %v", failure)
	}
	return result, err
}

// openEndpoint starts a task's endpoint, once the dispatcher has confirmed that it can assume the role.
func openEndpoint(ctx context.Context, t *task, dispatcher *stage.Dispatcher) (*awscreds.Endpoint, error) {
	hasWaited := false
	role, err := awscreds.Check(ctx, dispatcher, func(cause error) {
		hasWaited = true
		t.setPhase(phase{message: "waiting for its AWS role: " + cause.Error(), activity: wire.AssumingRole})
	})
	if errors.Is(err, stage.ErrDispatcherUnreachable) {
		return nil, newTaskError(wire.Interrupted, "its AWS role could not be checked: "+err.Error())
	}
	if err != nil {
		return nil, newTaskError(wire.BadRole, err.Error())
	}
	if hasWaited {
		t.setPhase(phase{message: "about to start"}) // If a later step hangs, the role must not get the blame.
	}

	endpoint, err := awscreds.Listen(dispatcher, role)
	if err != nil {
		return nil, fmt.Errorf("opening a port for AWS credentials: %w", err)
	}
	return endpoint, nil
}

// withRoleForProcess adds the variables for a task's role, if it has one, to the environment of a plain process.
func withRoleForProcess(t *task, env []string) []string {
	if t.aws == nil {
		return env
	}
	return append(t.aws.Env(env, nil), awscreds.HideAgentKeys(t.Env, string(t.dir))...)
}

// addRole changes a request for a container so that its programs find the credentials of its role, if it has one.
func (c *dockerContainer) addRole(ctx context.Context, options client.ContainerCreateOptions) error {
	t := c.task
	if t.aws == nil {
		return nil
	}

	image, err := c.engine.client.ImageInspect(ctx, t.engineImage())
	if err != nil {
		return fmt.Errorf("inspecting the image: %w", err)
	}
	var fromImage []string
	if image.Config != nil {
		fromImage = image.Config.Env
	}
	options.Config.Env = dropOverridden(t.aws.Env(options.Config.Env, fromImage))

	if options.HostConfig.NetworkMode.IsHost() {
		return nil // It reaches the agent's own port.
	}
	if c.init == nil {
		fmt.Fprintf(t.output, "[berth: this container runs without berth's init, so it cannot get the credentials of %s "+
			"unless containers.network is host]\n", t.AWSRole)
		return nil
	}
	if err := t.aws.ListenOnSocket(t.dir.awsSocket()); err != nil {
		return fmt.Errorf("making a socket for AWS credentials: %w", err)
	}
	addInitFile(options, initFile{source: t.dir.awsSocket(), target: pid1.AWSSocketPath, isOurs: true})
	return nil
}

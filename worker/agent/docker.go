package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire"
)

// dockerRuntime runs each task in a container, through the Docker Engine API. It
// works with Docker and with Podman. All the attempts of an agent share one.
type dockerRuntime struct {
	puller  *puller
	mirrors mirrors
	log     *slog.Logger

	initProgram initProgram
	// warnOfNoInit keeps the warning that the init cannot run from being logged for every container.
	warnOfNoInit sync.Once

	// startOutageTimeout is how long a task waits to start while the engine does not answer. Tests lower it.
	startOutageTimeout time.Duration

	// mu guards engine. It is held while connecting, so that concurrent tasks share one client.
	mu sync.Mutex

	// engine is nil until a connection has succeeded.
	engine *engine
}

// newDockerRuntime returns a runtime that has not yet connected to an engine. Cancelling ctx cancels its image pulls.
func newDockerRuntime(ctx context.Context) *dockerRuntime {
	return &dockerRuntime{
		puller:             newPuller(ctx),
		log:                slog.New(slog.DiscardHandler),
		startOutageTimeout: engineOutageTimeout,
	}
}

// connect returns the engine, and connects to it on first use. Connecting late lets
// a node that has no engine still run plain processes.
func (d *dockerRuntime) connect(ctx context.Context) (*engine, error) {
	d.mu.Lock()
	defer d.mu.Unlock()

	if d.engine == nil {
		e, err := connectEngine(ctx)
		if err != nil {
			return nil, err
		}
		d.engine = e
	}
	return d.engine, nil
}

// connectedEngine returns the engine, or nil if no task has needed it yet.
func (d *dockerRuntime) connectedEngine() *engine {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine
}

func (d *dockerRuntime) start(ctx context.Context, t *task) (process, error) {
	if t.Image == "" {
		return nil, newTaskError(wire.BadImage, "it names no image, and the runtime is docker")
	}

	t.mirroredImage = d.mirrors.nameOf(t.Image)
	releaseImage := d.holdImage(t)
	c, err := d.createAndStart(ctx, t)
	if err != nil {
		releaseImage()
		return nil, err
	}
	c.releaseImage = releaseImage
	return c, nil
}

// createAndStart starts a task under berth's init if that works, and otherwise without it.
func (d *dockerRuntime) createAndStart(ctx context.Context, t *task) (*dockerContainer, error) {
	c, initErr := d.startWithInit(ctx, t)
	if !errors.Is(initErr, errInitUnusable) {
		return c, initErr
	}
	if len(t.Secrets) > 0 {
		return nil, secretsWithoutInitError(initErr)
	}

	// If this fails too, the init was not the problem, and this error is the one that explains it.
	c, err := d.startContainer(ctx, t, nil)
	if err == nil {
		d.warnOfNoInit.Do(func() {
			d.log.Warn("a container runs without berth's init, so a stop may not give all of its processes "+
				"SIGTERM and the grace period; the init needs an engine on the same Linux machine as the agent",
				"attempt", t.id.String(), "error", initErr)
		})
	}
	return c, err
}

// startWithInit fails with errInitUnusable if the task's command never ran, and might run without the init.
func (d *dockerRuntime) startWithInit(ctx context.Context, t *task) (*dockerContainer, error) {
	init, err := newContainerInit(&d.initProgram, t)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errInitUnusable, err)
	}

	c, err := d.startContainer(ctx, t, init)
	// A container that uses the init closes it in cleanUp.
	if err != nil || c.init == nil {
		init.close()
	}
	return c, err
}

// startContainer creates and starts a task's container. init may be nil.
func (d *dockerRuntime) startContainer(ctx context.Context, t *task, init *containerInit) (*dockerContainer, error) {
	c, err := d.createWithRetry(ctx, t, init)
	if err != nil {
		return nil, err
	}

	if startErr := c.start(ctx); startErr != nil {
		// A start that failed may still have taken effect. Only removing the
		// container proves that it is not running.
		if err := c.engine.removeWithRetry(context.WithoutCancel(ctx), t.name); err != nil {
			return nil, err
		}
		return nil, c.startError(ctx, "starting the container", startErr)
	}
	return c, nil
}

// createWithRetry calls create until the engine answers, so that a task survives a restart of the engine.
func (d *dockerRuntime) createWithRetry(ctx context.Context, t *task, init *containerInit) (*dockerContainer, error) {
	c, err := d.create(ctx, t, init)

	deadline := time.Now().Add(d.startOutageTimeout)
	for client.IsErrConnectionFailed(err) && time.Now().Before(deadline) {
		if cancelled := sleep(ctx, engineRetryInterval); cancelled != nil {
			break
		}
		t.setPhase(phase{
			message:  "waiting for the container engine, which does not answer",
			activity: wire.WaitingForEngine,
		})
		c, err = d.create(ctx, t, init)
	}
	return c, err
}

// create pulls a task's image and creates its container. It starts nothing, so it is safe to repeat.
func (d *dockerRuntime) create(ctx context.Context, t *task, init *containerInit) (*dockerContainer, error) {
	e, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	e.preferLocalImage(ctx, t)
	if err := d.puller.ensureImage(ctx, e, t.engineImage(), t.setPhase); err != nil {
		return nil, err
	}
	if err := t.dir.saveContainerName(t.name); err != nil {
		return nil, err
	}

	if t.hasStagedFiles() {
		if err := e.prepareView(ctx, t); err != nil {
			return nil, err
		}
	}

	ctx, cancel := uninterruptible(ctx)
	defer cancel()

	c := &dockerContainer{engine: e, task: t}
	options := e.createOptions(t)
	c.init, err = e.addInit(ctx, t, options, init)
	if err != nil {
		return nil, err
	}
	if err := c.addRole(ctx, options); err != nil {
		return nil, err
	}
	if _, err := e.client.ContainerCreate(ctx, options); err != nil {
		// The container may exist despite the error. It was never started, so it is harmless if this fails.
		_ = e.remove(ctx, t.name)
		return nil, c.startError(ctx, "creating the container", err)
	}
	if err := e.copyIn(ctx, t); err != nil {
		_ = e.remove(ctx, t.name)
		return nil, err
	}
	return c, nil
}

// startError returns the error for a container that did not start, and has been removed.
// That is errInitUnusable if the command never ran, and might run without the init.
func (c *dockerContainer) startError(ctx context.Context, action string, err error) error {
	failure := classifyEngineError(startingContainer, err)
	readOnlyTarget := readOnlyMountInTheWay(err, c.task.readOnlyTargets())
	switch {
	case readOnlyTarget != "":
		return newReadOnlyMountError(readOnlyTarget, err)
	case failure == unknownUser && c.task.User != "":
		return newUnknownUserError(c.task)
	case failure == limitTooHigh && c.task.MaxOpenFiles > 0:
		return newOpenFilesError(c.task)
	case c.init == nil:
		return containerStartError(action, err)
	}

	report := c.init.read()
	engineAnswered := !client.IsErrConnectionFailed(err) && !errors.Is(err, context.DeadlineExceeded)
	commandErr := c.init.commandError()
	switch {
	case commandErr != nil:
		return commandErr
	case !report.Alive && engineAnswered && ctx.Err() == nil:
		return fmt.Errorf("%w: %w", errInitUnusable, &initStartError{action: action, err: err})
	default:
		return containerStartError(action, err)
	}
}

// containerStartError turns an engine's error from creating or starting a container
// into a [taskError] if the task is, or may be, at fault. Otherwise it says which action failed.
func containerStartError(action string, err error) error {
	switch classifyEngineError(startingContainer, err) {
	case commandNotFound:
		return newCommandError(statusNotFound, err)
	case commandCannotExecute, unknownUser:
		return newCommandError(statusCannotExecute, err)
	case containerRejected:
		return newCommandError(statusEngineRejected, err)
	case memoryLimitTooLow:
		return newTaskError(wire.OutOfMemory,
			"its memory limit is too low for a container to start; ask for more in resources.memory")
	case unknownFailure, limitTooHigh:
		return &taskError{result: wire.Result{Ending: wire.NodeFailed, Message: action + ": " + err.Error(), Refused: true}}
	default:
		return fmt.Errorf("%s: %w", action, err)
	}
}

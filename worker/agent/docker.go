package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// The least limits that Docker accepts.
	leastCPUs   = container.CPU / 100
	leastMemory = 6 * container.MiB

	// enginePatience bounds each call that is not a pull or a wait.
	enginePatience = 2 * time.Minute
	// removalPatience is how long a container's removal is tried before the node gives up.
	removalPatience = time.Minute
	// tailPatience is how long output may go on arriving after the container has ended.
	tailPatience = 10 * time.Second
)

// dockerRuntime runs each task in a container, through the Docker Engine API.
type dockerRuntime struct {
	pulls puller

	mu     sync.Mutex
	engine *engine // nil until one has answered
}

type engine struct {
	*client.Client
	cpus   container.CPUs
	podman bool
}

// newDockerRuntime returns a runtime whose pulls end with life.
func newDockerRuntime(life context.Context) *dockerRuntime {
	return &dockerRuntime{pulls: puller{life: life, firstPause: time.Second, underWay: map[string]*pull{}}}
}

// connect finds the engine when it is first needed, so a node without one still runs processes.
func (d *dockerRuntime) connect(ctx context.Context) (*engine, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.engine != nil {
		return d.engine, nil
	}
	c, err := host.Engine()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	info, infoErr := c.Info(ctx, client.InfoOptions{})
	version, err := c.ServerVersion(ctx, client.ServerVersionOptions{})
	if infoErr != nil || err != nil {
		return nil, fmt.Errorf("reaching the container engine: %w", errors.Join(cmp.Or(infoErr, err), c.Close()))
	}
	d.engine = &engine{Client: c, cpus: container.CPUs(info.Info.NCPU) * container.CPU,
		podman: slices.ContainsFunc(version.Components, func(c system.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") })}
	return d.engine, nil
}

func (d *dockerRuntime) start(ctx context.Context, t *task) (process, error) {
	if t.Image == "" {
		return nil, &refusal{wire.Result{Ending: wire.BadImage, Message: "it names no image, and the runtime is docker"}}
	}
	e, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := d.pulls.ensure(ctx, e, t.Image, t.phase); err != nil {
		return nil, err
	}
	if err := t.dir.noteContainer(t.name); err != nil {
		return nil, err
	}
	// A call that is abandoned may still take effect, so a stop waits for these.
	calls, cancel := context.WithTimeout(context.WithoutCancel(ctx), enginePatience)
	defer cancel()
	c := &dockerContainer{engine: e, task: t, drained: make(chan error, 1)}
	if _, err := e.ContainerCreate(calls, e.specify(t)); err != nil {
		_ = e.removeOnce(calls, t.name) // if it exists, it was never started
		return nil, blameEngine("creating the container", err)
	}
	if err := c.start(calls, ctx); err != nil {
		if unconfirmed := e.remove(context.WithoutCancel(ctx), t.name); unconfirmed != nil {
			return nil, unconfirmed
		}
		return nil, blameEngine("starting the container", err)
	}
	return c, nil
}

// specify keeps the image's entry point, as docker run does.
func (e *engine) specify(t *task) client.ContainerCreateOptions {
	memory := int64(max(t.Resources.Memory, leastMemory))
	cpus := max(min(t.Resources.CPUs, e.cpus), leastCPUs)
	limits := docker.Resources{NanoCPUs: int64(cpus) * 1e9 / int64(container.CPU), Memory: memory, MemorySwap: memory}
	env := t.env
	if len(t.gpus) > 0 {
		limits.DeviceRequests = []docker.DeviceRequest{{DeviceIDs: t.gpuIDs(), Capabilities: [][]string{{"gpu"}}}}
	} else { // CUDA images ask for every GPU, and some engines are set to oblige
		env = append(slices.Clip(env), "NVIDIA_VISIBLE_DEVICES=void")
	}
	return client.ContainerCreateOptions{
		Name: t.name,
		Config: &docker.Config{Image: t.Image, Cmd: t.Command, Env: lastOfEach(env), WorkingDir: t.Workdir,
			AttachStdout: true, AttachStderr: true, Labels: map[string]string{"berth.attempt": t.name}},
		// The agent keeps the output itself, within bounds.
		HostConfig: &docker.HostConfig{Resources: limits, NetworkMode: docker.NetworkMode(t.network), LogConfig: docker.LogConfig{Type: "none"}},
	}
}

// lastOfEach drops the variables that a later one overrides, which engines do not all do.
func lastOfEach(env []string) []string {
	last := map[string]string{}
	for _, pair := range env {
		name, _, _ := strings.Cut(pair, "=")
		last[name] = pair
	}
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return last[name] != pair
	})
}

// blameEngine tells a task that cannot run from an engine that cannot run it.
// Engines give no code for this, so it goes by the words of the OCI runtimes.
func blameEngine(doing string, err error) error {
	aboutCommand := mentions(err, "exec:", "exec ", "executable file", "stat ")
	switch {
	case client.IsErrConnectionFailed(err):
	case aboutCommand && mentions(err, "not found", "no such file"):
		return cannotRun(statusNotFound, err)
	case aboutCommand && mentions(err, "permission denied", "is a directory", "format error", "not executable"),
		mentions(err, "chdir", "workdir", "cwd", "not a directory", "unable to find user", "unable to find group", "argument list too long"):
		return cannotRun(statusCannotRun, err)
	case errdefs.IsInvalidArgument(err):
		return cannotRun(statusRefused, err)
	case mentions(err, "oom-killed", "memory limit too low", "unable to set memory limit"):
		return &refusal{wire.Result{Ending: wire.OutOfMemory, Message: "its memory is too little for a container to start; ask for more in resources.memory"}}
	}
	return fmt.Errorf("%s: %w", doing, err)
}

func mentions(err error, phrases ...string) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// remove returns once the container is known not to exist, or fails with errUnconfirmed.
func (e *engine) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, removalPatience)
	defer cancel()
	for {
		err := e.removeOnce(ctx, name)
		if err == nil {
			return nil
		}
		if sleep(ctx, time.Second) != nil {
			return fmt.Errorf("%w: %w", errUnconfirmed, err)
		}
	}
}

func (e *engine) removeOnce(ctx context.Context, name string) error {
	// Podman's forced removal would first give the container ten seconds.
	_, _ = e.ContainerKill(ctx, name, client.ContainerKillOptions{Signal: "KILL"})
	_, err := e.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// A dockerContainer is a task in an engine.
type dockerContainer struct {
	*engine
	*task
	stream  client.ContainerAttachResult
	drained chan error
	kills   killCounter
}

// start attaches first, so that no output is missed. It does not start a task that is no longer wanted.
func (c *dockerContainer) start(ctx, wanted context.Context) error {
	stream, attachErr := c.ContainerAttach(ctx, c.name, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	err := wanted.Err()
	if c.kills = newKillCounter(); err == nil {
		// Podman refuses to attach to a container that cannot start, and only the start says why.
		_, err = c.ContainerStart(ctx, c.name, client.ContainerStartOptions{})
	}
	if attachErr != nil {
		return cmp.Or(err, attachErr)
	}
	if err != nil {
		stream.Close()
		return err
	}
	c.stream = stream
	go func() {
		_, err := stdcopy.StdCopy(c.output, c.output, stream.Reader)
		c.drained <- err
	}()
	return nil
}

func (c *dockerContainer) signal(sig syscall.Signal) {
	ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
	defer cancel()
	_, _ = c.ContainerKill(ctx, c.name, client.ContainerKillOptions{Signal: strconv.Itoa(int(sig))}) // it may have ended already
}

func (c *dockerContainer) wait() (wire.Result, error) {
	ctx := context.Background()
	defer c.stream.Close()
	status, err := c.awaitExit(ctx)
	if err != nil {
		return wire.Result{Ending: wire.Interrupted, Message: "the container engine lost it: " + err.Error()}, c.remove(ctx, c.name)
	}
	result := exited(status)
	if status != 0 && c.outOfMemory(ctx, status) {
		result.Ending = wire.OutOfMemory
		result.Message = fmt.Sprintf("it ran out of memory, having %s; ask for more in resources.memory", c.Resources.Memory.Rounded())
	}
	_ = c.stream.Conn.SetReadDeadline(time.Now().Add(tailPatience))
	if err := <-c.drained; err != nil && !errors.Is(err, syscall.ECONNRESET) {
		_, _ = fmt.Fprintf(c.output, "\n[berth: output may be missing here: %v]\n", err) // a spool takes everything
	}
	_ = c.remove(ctx, c.name) // it has ended either way, and the node's shutdown tries again
	return result, nil
}

func (c *dockerContainer) awaitExit(ctx context.Context) (status int, err error) {
	wait := c.ContainerWait(ctx, c.name, client.ContainerWaitOptions{Condition: docker.WaitConditionNotRunning})
	ticks := time.NewTicker(killWindow)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			c.kills.advance()
		case err := <-wait.Error:
			return 0, err
		case exit := <-wait.Result:
			if exit.Error != nil && exit.Error.Message != "" {
				return 0, errors.New(exit.Error.Message)
			}
			return int(exit.StatusCode), nil
		}
	}
}

func (c *dockerContainer) outOfMemory(ctx context.Context, status int) bool {
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	found, err := c.ContainerInspect(ctx, c.name, client.ContainerInspectOptions{})
	if state := found.Container.State; err == nil && state != nil && state.OOMKilled {
		return true
	}
	// Podman 4 does not say. There, a SIGKILL just as the kernel killed something for memory is taken for one.
	return c.podman && status == statusKilledBase+int(syscall.SIGKILL) && c.kills.lately()
}

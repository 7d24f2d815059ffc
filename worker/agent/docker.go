package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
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
	// outagePatience is how long an engine may be away, as it is in a restart,
	// before that counts as the node's fault.
	outagePatience = time.Minute
	outagePause    = 250 * time.Millisecond
)

// dockerRuntime runs each task in a container, through the Docker Engine API.
type dockerRuntime struct {
	pulls    puller
	patience time.Duration // for an engine that is away when a task is to start

	mu     sync.Mutex
	engine *engine // nil until one has answered
}

type engine struct {
	*client.Client
	cpus    container.CPUs
	podman  bool
	layouts layouts
	root    string // the folder that holds its images
}

// newDockerRuntime returns a runtime whose pulls end with life.
func newDockerRuntime(life context.Context) *dockerRuntime {
	return &dockerRuntime{patience: outagePatience, pulls: puller{life: life, firstPause: time.Second,
		underWay: map[string]*pull{}, logins: logins{tokens: map[string]ecrToken{}}}}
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
	d.engine = &engine{Client: c, cpus: container.CPUs(info.Info.NCPU) * container.CPU, root: info.Info.DockerRootDir,
		podman: slices.ContainsFunc(version.Components, func(c system.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") })}
	return d.engine, nil
}

func (d *dockerRuntime) start(ctx context.Context, t *task) (process, error) {
	if t.Image == "" {
		return nil, &refusal{wire.Result{Ending: wire.BadImage, Message: "it names no image, and the runtime is docker"}}
	}
	release := d.pulls.pruner.use(t.Image)
	c, err := d.startUsing(ctx, t)
	if err != nil {
		release()
		return nil, err
	}
	c.release = release
	return c, nil
}

func (d *dockerRuntime) startUsing(ctx context.Context, t *task) (*dockerContainer, error) {
	e, err := d.create(ctx, t)
	for began := time.Now(); client.IsErrConnectionFailed(err) && time.Since(began) < d.patience && sleep(ctx, outagePause) == nil; {
		t.phase(phase{words: "waiting for the container engine, which does not answer"})
		e, err = d.create(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	c := &dockerContainer{engine: e, task: t}
	if err := c.start(ctx); err != nil {
		return nil, cmp.Or(e.remove(context.WithoutCancel(ctx), t.name), blameEngine("starting the container", err))
	}
	return c, nil
}

// create does all that comes before the start, and so may be repeated.
func (d *dockerRuntime) create(ctx context.Context, t *task) (*engine, error) {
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
	ctx, cancel := seeThrough(ctx)
	defer cancel()
	if t.area != nil {
		if err := e.planMounts(ctx, t); err != nil {
			return nil, err
		}
	}
	if _, err := e.ContainerCreate(ctx, e.specify(t)); err != nil {
		_ = e.removeOnce(ctx, t.name) // if it exists, it was never started
		return nil, blameEngine("creating the container", err)
	}
	return e, nil
}

// seeThrough bounds a call that a stop must wait for, since one that is abandoned may still take effect.
func seeThrough(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), enginePatience)
}

// specify keeps the image's entry point, as docker run does, unless the task is an executor.
func (e *engine) specify(t *task) client.ContainerCreateOptions {
	memory := int64(max(t.Resources.Memory, leastMemory))
	cpus := max(min(t.Resources.CPUs, e.cpus), leastCPUs)
	limits := docker.Resources{NanoCPUs: int64(cpus) * 1e9 / int64(container.CPU), Memory: memory, MemorySwap: memory}
	env := t.env()
	if len(t.gpus) > 0 {
		limits.DeviceRequests = []docker.DeviceRequest{{DeviceIDs: t.gpuIDs(), Capabilities: [][]string{{"gpu"}}}}
	} else { // CUDA images ask for every GPU, and some engines are set to oblige
		env = append(env, "NVIDIA_VISIBLE_DEVICES=void")
	}
	options := client.ContainerCreateOptions{
		Name: t.name,
		Config: &docker.Config{Image: t.Image, Cmd: t.Command, Env: lastOfEach(env), WorkingDir: t.Workdir,
			AttachStdout: true, AttachStderr: true, Labels: map[string]string{"berth.attempt": t.name}},
		// The agent keeps the output itself, within bounds.
		HostConfig: &docker.HostConfig{Resources: limits, NetworkMode: docker.NetworkMode(t.network), LogConfig: docker.LogConfig{Type: "none"}},
	}
	if c := options.Config; t.stdin() != nil {
		c.OpenStdin, c.AttachStdin, c.StdinOnce = true, true, true
	}
	if c := options.Config; len(t.Executors) > 0 {
		c.Entrypoint, c.Cmd = t.Command[:1], t.Command[1:]
	}
	addMounts(options.HostConfig, t)
	return options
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
	case errdefs.IsInvalidArgument(err), mentions(err, "/scratch/") && !mentions(err, diskFull): // the latter is a file that cannot be mounted there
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
	ctx, cancel := context.WithTimeout(ctx, outagePatience)
	defer cancel()
	for {
		err := e.removeOnce(ctx, name)
		if err == nil {
			return nil
		}
		if sleep(ctx, outagePause) != nil {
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

package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	enginePatience = 5 * time.Second
	engineTrust    = 5 * time.Second // how long one answer of the engine is relied on
)

// Resolve checks the settings, and fills in what they leave to this machine. It changes nothing on disk.
func Resolve(ctx context.Context, c config.Config) (_ config.Config, err error) {
	if err := c.Check(); err != nil {
		return c, err
	}
	if c.StateDir, err = absolute(c.StateDir); err != nil {
		return c, err
	}
	expandHomes(&c)
	if network := strings.ToLower(c.Containers.Network); network == "none" || network == "host" || network == "bridge" {
		c.Containers.Network = network // any other is a name, and keeps its case
	}
	if !drivers.Named(c.Cloud.Driver).SameMachine {
		c.Defaults.Arch = cmp.Or(c.Defaults.Arch, container.AMD64)
		return c, nil
	}
	machine, err := host.Size(ctx, c.StateDir)
	if err != nil {
		return c, err
	}
	if c.InstanceTypes = slices.Clone(c.InstanceTypes); len(c.InstanceTypes) == 0 {
		if c.Runtime != wire.Process {
			machine = withinEngine(ctx, machine)
		}
		c.InstanceTypes = []config.InstanceType{{Name: "local", CPUs: machine.CPUs, Memory: machine.Memory, GPUs: machine.GPUs}}
		c.Pool.MaxNodes, c.Pool.MinIdle = min(c.Pool.MaxNodes, 1), min(c.Pool.MinIdle, 1) // there is one of this machine
	}
	c.Defaults.Arch = cmp.Or(c.Defaults.Arch, container.Arch(runtime.GOARCH))
	for i := range c.InstanceTypes {
		t := &c.InstanceTypes[i]
		t.Arch, t.Disk = cmp.Or(t.Arch, container.Arch(runtime.GOARCH)), cmp.Or(t.Disk, machine.Disk)
	}
	return c, nil
}

func absolute(stateDir string) (string, error) {
	if stateDir == "" {
		return host.StateDir()
	}
	stateDir, err := fromHome(stateDir)
	if err != nil {
		return "", err
	}
	return filepath.Abs(stateDir)
}

// fromHome reads the ~/ that a name may begin with.
func fromHome(name string) (string, error) {
	rest, ok := strings.CutPrefix(name, "~/")
	if !ok {
		return name, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}

// expandHomes reads ~/ in the names of files. With no home a name stays, and is then not found.
func expandHomes(c *config.Config) {
	expand := func(name *string) {
		if expanded, err := fromHome(*name); err == nil {
			*name = expanded
		}
	}
	expand(&c.TLS.CertFile)
	expand(&c.TLS.KeyFile)
	c.Registries, c.Cloud.EC2.Agents = maps.Clone(c.Registries), maps.Clone(c.Cloud.EC2.Agents)
	for name, r := range c.Registries {
		expand(&r.PasswordFile)
		c.Registries[name] = r
	}
	for arch, agent := range c.Cloud.EC2.Agents {
		expand(&agent.File)
		c.Cloud.EC2.Agents[arch] = agent
	}
}

// withinEngine shrinks a size to that of the container engine's VM, if there is one.
func withinEngine(ctx context.Context, size container.Resources) container.Resources {
	_ = askEngine(ctx, func(ctx context.Context, engine *client.Client) error { // with no engine, the size stands
		reply, err := engine.Info(ctx, client.InfoOptions{})
		if info := reply.Info; err == nil && info.NCPU > 0 && info.MemTotal > 0 {
			size.CPUs = min(size.CPUs, container.CPUs(info.NCPU)*container.CPU)
			size.Memory = min(size.Memory, container.Bytes(info.MemTotal))
		}
		return err
	})
	return size
}

func askEngine(ctx context.Context, ask func(context.Context, *client.Client) error) error {
	engine, err := host.Engine()
	if err != nil {
		return err
	}
	defer engine.Close()
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	return ask(ctx, engine)
}

// An engineCheck tells whether local nodes have a container engine.
type engineCheck struct{ answered atomic.Pointer[time.Time] }

func (e *engineCheck) run(ctx context.Context) error {
	if last := e.answered.Load(); last != nil && time.Since(*last) < engineTrust {
		return nil
	}
	return askEngine(ctx, func(ctx context.Context, engine *client.Client) error {
		_, err := engine.Ping(ctx, client.PingOptions{})
		if err == nil {
			e.answered.Store(new(time.Now()))
		}
		return err
	})
}

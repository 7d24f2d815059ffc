package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire"
)

// tailPatience is how long output may go on arriving after a container has ended.
const tailPatience = 10 * time.Second

// A dockerContainer is a task in an engine.
type dockerContainer struct {
	*engine
	*task
	stream  client.ContainerAttachResult
	drained chan error
	kills   killCounter
	lost    bool // it was not seen to end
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

func (c *dockerContainer) wait() wire.Result {
	ctx := context.Background()
	status, err := c.awaitExit(ctx)
	if c.lost = err != nil; c.lost {
		return wire.Result{Ending: wire.Interrupted, Message: "the container engine lost it: " + err.Error()}
	}
	result := exited(status)
	if status != 0 && c.outOfMemory(ctx, status) {
		result.Ending = wire.OutOfMemory
		result.Message = fmt.Sprintf("it ran out of memory, having %s; ask for more in resources.memory", c.Resources.Memory.Rounded())
	}
	return result
}

func (c *dockerContainer) cleanUp() error {
	defer c.stream.Close()
	_ = c.stream.Conn.SetReadDeadline(time.Now().Add(tailPatience))
	if err := <-c.drained; err != nil && !errors.Is(err, syscall.ECONNRESET) {
		_, _ = fmt.Fprintf(c.output, "\n[berth: output may be missing here: %v]\n", err) // a spool takes everything
	}
	if err := c.remove(context.Background(), c.name); c.lost {
		return err
	}
	return nil // it has ended, so at worst a stopped container is left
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

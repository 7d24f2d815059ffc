package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// tailPatience is how long output may go on arriving after a container has ended.
	tailPatience = 10 * time.Second
	// mostRejoins is how many restarts of the engine one container is followed through.
	mostRejoins = 100
)

// A dockerContainer is a task in an engine.
type dockerContainer struct {
	*engine
	*task
	attached  []client.ContainerAttachResult
	drained   chan struct{} // closed when its output has ended; nil if it is not attached
	kills     killCounter
	release   func()       // its image
	signalled atomic.Int32 // the last signal that it was to get
	lost      bool         // it was not seen to end
}

// start attaches first, so that no output is missed. It does not start a task that is no longer wanted.
func (c *dockerContainer) start(wanted context.Context) error {
	ctx, cancel := seeThrough(wanted)
	defer cancel()
	attachErr, err := c.attach(ctx), wanted.Err()
	if c.kills = newKillCounter(); err == nil {
		// Podman refuses to attach to a container that cannot start, and only the start says why.
		_, err = c.ContainerStart(ctx, c.name, client.ContainerStartOptions{})
	}
	if err != nil {
		c.detach(0)
	}
	return cmp.Or(err, attachErr)
}

func (c *dockerContainer) attach(ctx context.Context) error {
	out, err := c.ContainerAttach(ctx, c.name, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return err
	}
	drained := make(chan struct{})
	c.attached, c.drained = []client.ContainerAttachResult{out}, drained
	go func() {
		defer close(drained)
		stdout, stderr := c.outputs()
		_, _ = stdcopy.StdCopy(stdout, stderr, out.Reader) // if the engine breaks it off, the wait fails too
	}()
	return c.feed(ctx)
}

// feed gives stdin a connection of its own, since Podman breaks off one whose input is left unread.
func (c *dockerContainer) feed(ctx context.Context) error {
	stdin := c.stdin()
	if stdin == nil {
		return nil
	}
	in, err := c.ContainerAttach(ctx, c.name, client.ContainerAttachOptions{Stream: true, Stdin: true})
	if err != nil {
		return err
	}
	c.attached = append(c.attached, in)
	go func() { _, _ = io.Copy(io.Discard, in.Reader) }() // Podman sends the output here too, unasked
	go func() {
		_, _ = io.Copy(in.Conn, stdin) // a command need not read it all
		_ = in.CloseWrite()
	}()
	return nil
}

// detach gives the output some time to end by itself.
func (c *dockerContainer) detach(patience time.Duration) {
	if c.drained == nil {
		return
	}
	select {
	case <-c.drained:
	case <-time.After(patience):
	}
	for _, stream := range c.attached {
		stream.Close()
	}
	<-c.drained
	c.drained = nil
}

func (c *dockerContainer) signal(sig syscall.Signal) {
	c.signalled.Store(int32(sig))
	ctx, cancel := seeThrough(context.Background())
	defer cancel()
	_, _ = c.ContainerKill(ctx, c.name, client.ContainerKillOptions{Signal: strconv.Itoa(int(sig))}) // it may have ended already
}

func (c *dockerContainer) wait() wire.Result {
	ctx := context.Background()
	status, err := c.awaitExit(ctx)
	for tries := 0; err != nil && tries < mostRejoins && !c.redirected() && c.rejoin(ctx); tries++ {
		status, err = c.awaitExit(ctx)
	}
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

// redirected reports whether a stream of the task is a file, which an engine's restart would leave with a gap.
func (c *dockerContainer) redirected() bool {
	return c.streams != nil && cmp.Or(c.streams.stdin, c.streams.stdout.file, c.streams.stderr.file) != nil
}

// rejoin waits for an engine that has broken off, since containers can outlive
// its restart. It reports whether the engine is back and still has this one.
func (c *dockerContainer) rejoin(ctx context.Context) bool {
	c.detach(outagePause)
	_, _ = fmt.Fprint(c.output, "\n[berth: the container engine went away; output may be missing here]\n") // a spool takes everything
	ctx, cancel := context.WithTimeout(ctx, outagePatience)
	defer cancel()
	for sleep(ctx, outagePause) == nil {
		found, err := c.ContainerInspect(ctx, c.name, client.ContainerInspectOptions{})
		switch state := found.Container.State; {
		case errdefs.IsNotFound(err):
			return false
		case err != nil || state == nil:
		case !state.Running:
			// An engine that takes its containers down with it leaves them killed by a signal, or with no status.
			return state.ExitCode >= 0 && state.ExitCode < statusKilledBase || c.signalled.Load() != 0
		default:
			_ = c.attach(ctx) // the note above covers a failure
			if sig := c.signalled.Load(); sig != 0 {
				c.signal(syscall.Signal(sig))
			}
			return true
		}
	}
	return false
}

func (c *dockerContainer) cleanUp() error {
	defer c.release()
	if c.detach(tailPatience); c.area != nil && !c.lost {
		c.uncollected = c.collect()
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

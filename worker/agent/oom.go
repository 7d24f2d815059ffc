package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/wire"
)

// maxKernelRecordBytes is the size of the largest record in the kernel's log.
const maxKernelRecordBytes = 8192

// hadMemoryKill reports whether the kernel killed any process of a container for lack
// of memory. The container must have exited, and must not have been removed.
func (c *dockerContainer) hadMemoryKill(ctx context.Context) bool {
	if report := c.init.read(); report.HasMemoryKills {
		return report.MemoryKills > int(c.execMemoryKills.Load())
	}

	// The init was killed, or the container had none. Its cgroup has gone, and the count with it.
	ctx, cancel := context.WithTimeout(ctx, engineCallTimeout)
	defer cancel()

	response, err := c.engine.client.ContainerInspect(ctx, c.task.name, client.ContainerInspectOptions{})
	if err != nil || response.Container.State == nil {
		return false
	}
	// Podman 4 never sets the flag, and Docker 20.10 with cgroup v2 often fails to.
	return response.Container.State.OOMKilled || kernelLoggedMemoryKill(response.Container.ID)
}

// kernelLoggedMemoryKill reports whether the kernel's log has an out-of-memory kill
// in a container. It finds nothing if the agent is not allowed to read the log.
func kernelLoggedMemoryKill(containerID string) bool {
	// With os.File, a read at the end of the log would wait for the next record.
	log, err := syscall.Open("/dev/kmsg", syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(log) //nolint:errcheck // Nothing was written.

	record := make([]byte, maxKernelRecordBytes)
	for {
		length, err := syscall.Read(log, record)
		if errors.Is(err, syscall.EPIPE) {
			continue // The next record has been overwritten, so reading goes on from the oldest one.
		}
		if err != nil || length == 0 {
			return false
		}

		// Every engine and cgroup driver puts the container's ID in the name of its cgroup.
		_, victimCgroup, _ := strings.Cut(string(record[:length]), ",task_memcg=")
		if strings.Contains(victimCgroup, containerID) {
			return true
		}
	}
}

// withMemoryKill returns the result of a task of which some process was killed for lack of memory.
//
// A command that failed is taken to have failed for that reason, whatever status a wrapper turned it into.
// One that succeeded may have recovered, or may record the failure itself, so only its message changes.
func withMemoryKill(result wire.Result, t *task) wire.Result {
	const fix = "ask for more in resources.memory"
	limit := t.Resources.Memory.Rounded()
	status := *result.ExitCode
	result.HadMemoryKill = true

	switch {
	case result.Ending != wire.Exited:
		result.Message += fmt.Sprintf(", and one of its processes ran out of memory at its limit of %s; %s", limit, fix)
	case status == 0:
		result.Message += fmt.Sprintf(", but one of its processes ran out of memory at its limit of %s; %s", limit, fix)
	case status == statusKilled:
		result.Ending = wire.OutOfMemory
		result.Message = fmt.Sprintf("it ran out of memory at its limit of %s; %s", limit, fix)
	default:
		result.Ending = wire.OutOfMemory
		result.Message = fmt.Sprintf("it ran out of memory at its limit of %s, and exited with status %d; %s", limit, status, fix)
	}
	return result
}

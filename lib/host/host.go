// Package host has what both the dispatcher and the agent need from the machine that they run
// on: its size, its container engine, berth's state folder, and files that survive a crash.
package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/berth-dispatch/berth/lib/container"
)

// gpuQueryTimeout limits the wait for nvidia-smi, which a broken driver can hang for ever.
const gpuQueryTimeout = 30 * time.Second

// Size returns the total resources of this machine, not those that are free. Disk is the size of
// the file system that holds dir, or that would hold it if it does not exist yet. Memory and Disk
// are rounded down to whole MiB.
func Size(ctx context.Context, dir string) (container.Resources, error) {
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return container.Resources{}, fmt.Errorf("measuring memory: %w", err)
	}
	space, err := disk.UsageWithContext(ctx, nearestExisting(dir))
	if err != nil {
		return container.Resources{}, fmt.Errorf("measuring the disk of %s: %w", dir, err)
	}
	return container.Resources{
		CPUs:   container.CPUs(runtime.NumCPU()) * container.CPU,
		Memory: roundDownToMiB(memory.Total),
		Disk:   roundDownToMiB(space.Total),
		GPUs:   CountGPUs(ctx),
	}, nil
}

func roundDownToMiB(bytes uint64) container.Bytes {
	return container.Bytes(bytes) / container.MiB * container.MiB
}

// nearestExisting returns path if it exists, and otherwise its nearest parent that does.
func nearestExisting(path string) string {
	_, err := os.Stat(path)
	parent := filepath.Dir(path)
	if err == nil || parent == path {
		return path
	}
	return nearestExisting(parent)
}

// CountGPUs returns the number of NVIDIA GPUs that nvidia-smi lists. It returns 0 if that program
// is missing, fails or does not answer in 30 seconds, since containers could not use the GPUs then.
func CountGPUs(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, gpuQueryTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "nvidia-smi", "--list-gpus")
	command.WaitDelay = time.Second
	output, err := command.Output()
	if err != nil {
		return 0
	}

	// Each device has a line such as "GPU 0: NVIDIA A10G". Its partitions, if any, have indented lines.
	count := 0
	for line := range strings.Lines(string(output)) {
		if strings.HasPrefix(line, "GPU ") {
			count++
		}
	}
	return count
}

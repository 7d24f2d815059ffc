// Package host is what the dispatcher and the agent both need of the machine
// that they run on: its size, its container engine, and files that survive a crash.
package host

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/berth-dispatch/berth/lib/container"
)

// Size measures this machine. Its disk is the file system that holds dir, or would.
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
		Memory: container.Bytes(memory.Total) / container.MiB * container.MiB,
		Disk:   container.Bytes(space.Total) / container.MiB * container.MiB,
		GPUs:   CountGPUs(ctx),
	}, nil
}

func nearestExisting(path string) string {
	if _, err := os.Stat(path); err != nil && filepath.Dir(path) != path {
		return nearestExisting(filepath.Dir(path))
	}
	return path
}

// CountGPUs finds none unless NVIDIA's driver is installed and works.
func CountGPUs(ctx context.Context) int {
	const patience = 30 * time.Second // a broken driver can hang it for good
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	command := exec.CommandContext(ctx, "nvidia-smi", "--list-gpus")
	command.WaitDelay = time.Second
	list, err := command.Output()
	if err != nil {
		return 0
	}
	return bytes.Count(append([]byte("\n"), list...), []byte("\nGPU "))
}

// release is set by the linker, for make dist.
var release string

// Version returns the version of this program.
func Version() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "(unknown)"
}

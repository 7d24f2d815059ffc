package explain

import (
	"github.com/berth-dispatch/berth/internal/fit"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// This file says why a request is refused because no node could ever run it.

// OverOwnerLimit refuses a container that alone needs more CPUs than its owner may use.
func OverOwnerLimit(r *container.Request, limit container.CPUs) *document.Error {
	return document.Errorf("resources.cpus", "%s is over owners.%s.max_cpus, which is %s; ask for less, or raise that setting",
		r.Resources.CPUs, r.Owner, limit)
}

// NoSubnetInZones refuses a request for zones in which berth cannot launch.
func NoSubnetInZones(zones container.Zones) *document.Error {
	return document.Errorf("zones", "no subnet is in %s; name other zones, or add a subnet there to cloud.ec2.subnets", zones)
}

// NoTypeWithArch refuses a request for an architecture that is not on offer to it.
func NoTypeWithArch(arch container.Arch) *document.Error {
	return document.Errorf("arch", "no instance type is %s; ask for another architecture, or add such a type to instance_types", arch)
}

// NoTypeLargeEnough refuses a request that is too large. tooSmall holds the
// resources that every type has too little of, and maxSize the most of each that any has.
func NoTypeLargeEnough(r *container.Request, tooSmall fit.Mismatch, maxSize container.Resources) *document.Error {
	const (
		fix     = "ask for less, or add a larger type to instance_types"
		tooMuch = "%v is more than any instance type has (the most is %v); " + fix
	)
	needs := r.Resources
	switch {
	case tooSmall.Has(fit.CPUs):
		return document.Errorf("resources.cpus", tooMuch, needs.CPUs, maxSize.CPUs)
	case tooSmall.Has(fit.Memory):
		return document.Errorf("resources.memory", tooMuch, needs.Memory, maxSize.Memory.Rounded())
	case tooSmall.Has(fit.Disk):
		problem := document.Errorf("resources.disk", tooMuch, needs.Disk, maxSize.Disk.Rounded())
		if len(r.Inputs) > 0 {
			problem.Problem += " (the disk is raised to hold the inputs)"
		}
		return problem
	case tooSmall.Has(fit.GPUs):
		return document.Errorf("resources.gpus", tooMuch, needs.GPUs, maxSize.GPUs)
	default:
		return document.Errorf("resources", "no single instance type has all of %s; "+fix, needs)
	}
}

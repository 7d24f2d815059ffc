package container

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
)

// Resources is an amount of each thing that containers share on a node. It describes
// both what a container reserves and what a node has.
type Resources struct {
	// CPUs is in thousandths of a processor, so write 2*[CPU] for two. A container
	// engine enforces it as a hard limit.
	CPUs CPUs `json:"cpus,omitzero" check:"positive"`

	// Memory is also a hard limit under a container engine, with no swap.
	Memory Bytes `json:"memory,omitzero" check:"positive"`

	// Disk is scratch space. A container may use more, but is the first to be ended and
	// run again if its node's disk runs low. At submission berth raises it if that is needed
	// to hold the container's inputs. Those that are [Input.ReadOnly] are reserved once on
	// each node, in addition to this.
	Disk Bytes `json:"disk,omitzero"`

	// GPUs is a number of whole devices. Containers never share one.
	GPUs int `json:"gpus,omitzero"`
}

// Holds reports whether r has at least as much of every resource as need.
func (r Resources) Holds(need Resources) bool {
	return need.CPUs <= r.CPUs && need.Memory <= r.Memory && need.Disk <= r.Disk && need.GPUs <= r.GPUs
}

// Fits returns how many containers that each reserve need fit in r at the same time.
// The result is at most [math.MaxInt32], which is also the result if need is zero.
func (r Resources) Fits(need Resources) int {
	if !r.Holds(need) {
		return 0
	}
	return min(
		howManyFit(r.CPUs, need.CPUs),
		howManyFit(r.Memory, need.Memory),
		howManyFit(r.Disk, need.Disk),
		howManyFit(r.GPUs, need.GPUs),
	)
}

// howManyFit is [Resources.Fits] for one resource.
func howManyFit[T ~int | ~int64](have, need T) int {
	if need == 0 {
		return math.MaxInt32
	}
	return int(min(have/need, math.MaxInt32))
}

// Plus returns r + n×other. A negative n subtracts, and the result may be negative.
func (r Resources) Plus(n int, other Resources) Resources {
	return Resources{
		CPUs:   r.CPUs + CPUs(n)*other.CPUs,
		Memory: r.Memory + Bytes(n)*other.Memory,
		Disk:   r.Disk + Bytes(n)*other.Disk,
		GPUs:   r.GPUs + n*other.GPUs,
	}
}

// Max returns the larger amount of each resource. That is the smallest size that
// holds either r or other.
func (r Resources) Max(other Resources) Resources {
	return Resources{
		CPUs:   max(r.CPUs, other.CPUs),
		Memory: max(r.Memory, other.Memory),
		Disk:   max(r.Disk, other.Disk),
		GPUs:   max(r.GPUs, other.GPUs),
	}
}

// String describes the resources for a person, as in "cpus 2, memory 14.8GiB". It
// rounds sizes, and leaves out disk and GPUs if there are none.
func (r Resources) String() string {
	text := fmt.Sprintf("cpus %s, memory %s", r.CPUs, r.Memory.Rounded())
	if r.Disk > 0 {
		text += ", disk " + r.Disk.Rounded()
	}
	if r.GPUs > 0 {
		text += fmt.Sprintf(", gpus %d", r.GPUs)
	}
	return text
}

// Needs is everything that decides which nodes a container can run on. It is
// comparable, so that containers with equal needs can be scheduled together.
type Needs struct {
	Resources

	// Arch is the architecture that the node must have.
	Arch Arch

	// Spot means that the container may run on a spot instance. It may still run on
	// an on-demand one.
	Spot bool

	// SpotOnly means that the container must run on a spot instance. Spot is then true too.
	SpotOnly bool

	// Capabilities is what the node's agent must be able to do. It is for berth's own use.
	Capabilities capability.Set

	// Zones is where the node may be.
	Zones Zones

	// Types is the instance types that the node may have.
	Types Types

	// Mounts names the folders that the node must have.
	Mounts MountNames
}

// Types is a set of names and patterns of instance types, such as "r6i.*". The
// empty set allows every type. Like [Zones], it is a string so that it is
// comparable. Make one with [TypesOf].
type Types string

// TypesOf returns the set of the given patterns. Their order and any duplicates do not matter.
func TypesOf(patterns []string) Types { return Types(ZonesOf(patterns)) }

// Allow reports whether the set is empty, or one of its patterns matches the
// instance type. The patterns are those of [path.Match].
func (t Types) Allow(instanceType string) bool { return t == "" || t.matches(instanceType) }

func (t Types) matches(instanceType string) bool {
	for pattern := range strings.SplitSeq(string(t), ",") {
		// A malformed pattern matches nothing, and is refused at submission.
		if matched, _ := path.Match(pattern, instanceType); matched {
			return true
		}
	}
	return false
}

// Zones is a set of zones and whole regions. The empty set allows every zone.
//
// It holds the names sorted and joined with commas, so that equal sets compare equal
// and can be part of a map key. Make one with [ZonesOf].
type Zones string

// ZonesOf returns the set of the given names. Their order and any duplicates do not matter.
func ZonesOf(names []string) Zones {
	if len(names) == 0 {
		return ""
	}
	sorted := slices.Sorted(slices.Values(names))
	return Zones(strings.Join(slices.Compact(sorted), ","))
}

// Allow reports whether a container may run in the given zone. That is so if the set
// is empty, or names the zone or its region. A node with no zone, such as a local one,
// is always allowed.
func (z Zones) Allow(zone string) bool { return z == "" || zone == "" || z.contains(zone) }

func (z Zones) contains(zone string) bool {
	region := RegionOf(zone)
	// Local Zones in one place form a group, whose name lacks their letter: us-west-2-lax-1.
	group := strings.TrimRight(zone, "abcdefghijklmnopqrstuvwxyz")
	for name := range strings.SplitSeq(string(z), ",") {
		if name == zone || name == region || name == group {
			return true
		}
	}
	return false
}

// An Arch is a processor architecture, named as in Go and in container images.
type Arch string

// The architectures that berth supports.
const (
	AMD64 Arch = "amd64" // 64-bit Intel and AMD, also called x86_64.
	ARM64 Arch = "arm64" // 64-bit Arm, such as AWS Graviton, also called aarch64.
)

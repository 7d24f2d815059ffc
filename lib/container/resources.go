package container

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Resources is what a container reserves, or what a node has.
type Resources struct {
	CPUs   CPUs  `json:"cpus,omitzero" check:"positive"`
	Memory Bytes `json:"memory,omitzero" check:"positive"`
	Disk   Bytes `json:"disk,omitzero"`
	GPUs   int   `json:"gpus,omitzero"`
}

// Holds reports whether need fits in r.
func (r Resources) Holds(need Resources) bool {
	return need.CPUs <= r.CPUs && need.Memory <= r.Memory && need.Disk <= r.Disk && need.GPUs <= r.GPUs
}

// Fits returns how many of need fit in r side by side.
func (r Resources) Fits(need Resources) int {
	if !r.Holds(need) {
		return 0
	}
	return min(times(r.CPUs, need.CPUs), times(r.Memory, need.Memory), times(r.Disk, need.Disk), times(r.GPUs, need.GPUs))
}

func times[T ~int | ~int64](have, need T) int {
	if need == 0 {
		return math.MaxInt32
	}
	return int(min(have/need, math.MaxInt32))
}

// Plus returns r with n of other added; n may be negative.
func (r Resources) Plus(n int, other Resources) Resources {
	return Resources{
		CPUs:   r.CPUs + CPUs(n)*other.CPUs,
		Memory: r.Memory + Bytes(n)*other.Memory,
		Disk:   r.Disk + Bytes(n)*other.Disk,
		GPUs:   r.GPUs + n*other.GPUs,
	}
}

// Max returns the larger amount of each resource.
func (r Resources) Max(other Resources) Resources {
	return Resources{CPUs: max(r.CPUs, other.CPUs), Memory: max(r.Memory, other.Memory), Disk: max(r.Disk, other.Disk), GPUs: max(r.GPUs, other.GPUs)}
}

// String is for people: it rounds.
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

// Needs is all that decides which nodes a container can run on.
type Needs struct {
	Resources
	Arch  Arch
	Spot  bool // it may run on a spot node
	Zones Zones
}

// Zones is the names of zones or of whole regions, in order and with commas between. None stands for any.
type Zones string

// ZonesOf returns the set of some names.
func ZonesOf(names []string) Zones {
	if len(names) == 0 {
		return ""
	}
	return Zones(strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ","))
}

// Allow reports whether work may run in a zone. It may in one that is not known, as a local node's is not.
func (z Zones) Allow(zone string) bool { return z == "" || zone == "" || z.has(zone) }

func (z Zones) has(zone string) bool {
	region := strings.TrimRight(zone, "abcdefghijklmnopqrstuvwxyz")
	for name := range strings.SplitSeq(string(z), ",") {
		if name == zone || name == region {
			return true
		}
	}
	return false
}

// An Arch is a processor architecture.
type Arch string

// The architectures.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

package coretest

import (
	"fmt"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// A series is instance types that differ only in their number of CPUs.
type series struct {
	name         string
	quota        string
	arch         container.Arch
	memoryPerCPU container.Bytes
	pricePerCPU  float64
	gpus         int
	cpus         []int
	zones        []string
}

// Catalog returns 26 instance types in three zones, both on demand and on spot,
// which makes 152 offerings. A type is named for its series and its CPUs, as in "m.8".
//
//	series  CPUs     memory/CPU  price/CPU  zones
//	c       2 to 64  2GiB        0.04       a, b, c
//	m       2 to 64  4GiB        0.05       a, b, c
//	r       2 to 64  8GiB        0.06       a, b, c
//	arm     2 to 64  4GiB        0.03       a, b, c
//	gpu     8, 16    4GiB        0.20       a, b     with one GPU, and a quota of its own
//
// Spot costs half as much. Every node has a volume of 100GiB, of which containers can reserve 80GiB.
func Catalog() cloud.Catalog {
	const gib = container.GiB
	sizes := []int{2, 4, 8, 16, 32, 64}
	zones := []string{"a", "b", "c"}

	var catalog cloud.Catalog
	for _, s := range []series{
		{name: "c", arch: container.AMD64, memoryPerCPU: 2 * gib, pricePerCPU: 0.04, cpus: sizes, zones: zones},
		{name: "m", arch: container.AMD64, memoryPerCPU: 4 * gib, pricePerCPU: 0.05, cpus: sizes, zones: zones},
		{name: "r", arch: container.AMD64, memoryPerCPU: 8 * gib, pricePerCPU: 0.06, cpus: sizes, zones: zones},
		{name: "arm", arch: container.ARM64, memoryPerCPU: 4 * gib, pricePerCPU: 0.03, cpus: sizes, zones: zones},
		{
			name: "gpu", arch: container.AMD64, memoryPerCPU: 4 * gib, pricePerCPU: 0.20, cpus: []int{8, 16},
			zones: []string{"a", "b"}, gpus: 1, quota: "gpu",
		},
	} {
		for _, cpus := range s.cpus {
			for _, zone := range s.zones {
				onDemand := s.offering(cpus, zone)
				spot := onDemand
				spot.Spot = true
				spot.Price /= 2
				catalog.Offerings = append(catalog.Offerings, onDemand, spot)
			}
		}
	}
	return catalog
}

func (s *series) offering(cpus int, zone string) cloud.Offering {
	o := cloud.Offering{
		Type:   fmt.Sprintf("%s.%d", s.name, cpus),
		Zone:   zone,
		Subnet: "subnet-" + zone,
		Family: s.quota,
		Arch:   s.arch,
		Price:  float64(cpus) * s.pricePerCPU,
		Size: container.Resources{
			CPUs:   container.CPUs(cpus) * container.CPU,
			Memory: container.Bytes(cpus) * s.memoryPerCPU,
			GPUs:   s.gpus,
		},
	}
	return o.WithVolume(cloud.Volume{Size: 100 * container.GiB, GiBPrice: 0.0001})
}

// OnDemand returns one of the on-demand offerings of [Catalog].
func OnDemand(instanceType, zone string) cloud.Offering { return find(instanceType, zone, false) }

// Spot returns one of the spot offerings of [Catalog].
func Spot(instanceType, zone string) cloud.Offering { return find(instanceType, zone, true) }

func find(instanceType, zone string, spot bool) cloud.Offering {
	for _, o := range Catalog().Offerings {
		if o.Type == instanceType && o.Zone == zone && o.Spot == spot {
			return o
		}
	}
	panic("the catalog has no " + instanceType + " in zone " + zone)
}

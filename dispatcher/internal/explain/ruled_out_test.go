package explain_test

import (
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// usableSizes returns the 26 types of [coretest.Catalog]. Those with a GPU are not in zone c.
func usableSizes() []model.UsableSize {
	var sizes []model.UsableSize
	for _, o := range coretest.Catalog().Offerings {
		if o.Spot || o.Zone != "a" {
			continue
		}
		size := model.UsableSize{Type: o.Type, Arch: o.Arch, Size: o.Size, OnDemand: true, Zones: "a,b,c"}
		if o.Size.GPUs > 0 {
			size.Zones = "a,b"
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// ruledOut returns the message for each type that cannot hold an amd64 container.
func ruledOut(sizes []model.UsableSize, c api.Container) map[string]string {
	c.Arch = container.AMD64
	history := &model.ContainerHistory{Statuses: []model.PastStatus{submitted()}, UsableSizes: sizes}
	messages := map[string]string{}
	for _, r := range explain.Container(history, &c, at(0)).RuledOut {
		messages[r.Type] = r.Message
	}
	return messages
}

func TestATypeIsRuledOutWithOneThingThatItLacks(t *testing.T) {
	for _, test := range []struct {
		instanceType string
		needs        container.Resources
		want         string
	}{
		{"m.4", container.Resources{CPUs: 4 * container.CPU, Memory: 16 * container.GiB}, ""},
		{"m.4", container.Resources{CPUs: 5 * container.CPU}, "it has 4 of the 5 CPUs needed"},
		{"m.4", container.Resources{Memory: 17 * container.GiB}, "it has 16GiB of the 17GiB of memory needed"},
		{"m.4", container.Resources{Disk: 81 * container.GiB}, "it has 80GiB of the 81GiB of disk needed"},
		{"m.4", container.Resources{CPUs: 5 * container.CPU, GPUs: 1}, "it has 0 of the 1 GPUs needed"},
		{"arm.4", container.Resources{CPUs: 5 * container.CPU}, "it is arm64, not amd64"},
	} {
		messages := ruledOut(usableSizes(), api.Container{Resources: test.needs})
		coretest.Equal(t, test.instanceType+" for "+test.needs.String(), messages[test.instanceType], test.want)
	}
}

func TestATypeIsRuledOutIfItIsInNoneOfTheContainersZones(t *testing.T) {
	messages := ruledOut(usableSizes(), api.Container{Zones: []string{"d", "c"}})
	coretest.Equal(t, "gpu.8", messages["gpu.8"], "it is offered only in a, b, and the container must run in c or d")
	coretest.Equal(t, "types ruled out: six for arm64, and two for the zone", len(messages), 8)

	for _, common := range []string{"a", "b"} {
		messages = ruledOut(usableSizes(), api.Container{Zones: []string{common, "c"}})
		coretest.Equal(t, "gpu.8, with zone "+common+" in common", messages["gpu.8"], "")
	}
}

func TestATypeWhoseZonesAreUnknownIsNotRuledOutByZone(t *testing.T) {
	sizes := []model.UsableSize{{Type: "m.4", Arch: container.AMD64, OnDemand: true}}
	coretest.Equal(t, "ruled out", ruledOut(sizes, api.Container{Zones: []string{"c"}}), nil)
}

func TestASpotOnlyTypeIsRuledOutUnlessTheContainerAllowsSpot(t *testing.T) {
	sizes := []model.UsableSize{{Type: "m.4", Arch: container.AMD64}}
	coretest.Equal(t, "on demand", ruledOut(sizes, api.Container{})["m.4"], "it is offered only on spot")
	coretest.Equal(t, "spot", ruledOut(sizes, api.Container{Spot: true}), nil)
}

func TestATypeIsRuledOutByInstanceTypesAndBySpotOnly(t *testing.T) {
	sizes := []model.UsableSize{
		{Type: "c.4", Arch: container.AMD64, OnDemand: true},
		{Type: "m.4", Arch: container.AMD64, OnDemand: true, NoSpot: true},
		{Type: "r.4", Arch: container.AMD64, OnDemand: true},
	}
	c := api.Container{Spot: true, SpotOnly: true, InstanceTypes: []string{"r.*", "m.4"}}
	coretest.Equal(t, "ruled out", ruledOut(sizes, c), map[string]string{
		"c.4": "the container's instance_types allows only m.4 or r.*",
		"m.4": "it is not offered on spot, and the container has spot_only",
	})
}

package capacity_test

import (
	"slices"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	cpu = container.CPU
	gib = container.GiB
)

// checkRequest returns the text of a request's refusal, or "" if it is accepted.
func (f *fixture) checkRequest(r container.Request) string {
	f.Config.Fill(&r)
	if problem := f.catalog.CheckRequest(&r, 0); problem != nil {
		return problem.Error()
	}
	return ""
}

func needing(r container.Resources) container.Request { return container.Request{Resources: r} }

func TestARequestThatNoNodeCouldRunIsRefused(t *testing.T) {
	const fix = "; ask for less, or add a larger type to instance_types"
	for name, test := range map[string]struct {
		request container.Request
		want    string
	}{
		"the largest type, exactly": {request: needing(container.Resources{CPUs: 64 * cpu, Memory: 512 * gib})},
		"a disk that can be bought": {request: needing(container.Resources{Disk: 2000 * gib})},
		"too many CPUs": {
			needing(container.Resources{CPUs: 65 * cpu}),
			"resources.cpus: 65 is more than any instance type has (the most is 64)" + fix,
		},
		"memory that only another architecture has": {
			container.Request{Arch: container.ARM64, Resources: container.Resources{Memory: 300 * gib}},
			"resources.memory: 300GiB is more than any arm64 instance type has (the most is 256GiB); " +
				"set arch to amd64, or ask for less, or add a larger type to instance_types",
		},
		"a GPU in the zone that has none": {
			container.Request{Zones: []string{"c"}, Resources: container.Resources{GPUs: 1}},
			"resources.gpus: no amd64 instance type in c has a GPU; ask for none, or add a type with a GPU to instance_types",
		},
		"CPUs and a GPU that no one type has": {
			needing(container.Resources{CPUs: 32 * cpu, GPUs: 1}),
			"resources.cpus: 32 is more than any instance type with 1 GPU has (the most is 16)" + fix,
		},
		"an unknown zone": {
			container.Request{Zones: []string{"z"}},
			"zones: no subnet is in z; name other zones, or add a subnet there to cloud.ec2.subnets",
		},
		"over the owner's limit": {
			container.Request{Owner: "bob", Resources: container.Resources{CPUs: 9 * cpu}},
			"resources.cpus: 9 is over owners.bob.max_cpus, which is 8; ask for less, or raise that setting",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Config.Owners = map[string]config.Owner{"bob": {MaxCPUs: 8 * cpu}}
			coretest.Equal(t, "refusal", f.checkRequest(test.request), test.want)
		})
	}
}

func TestARequestForAnArchitectureThatNoTypeHasIsRefused(t *testing.T) {
	catalog := coretest.Catalog()
	catalog.Offerings = slices.DeleteFunc(catalog.Offerings, func(o cloud.Offering) bool { return o.Arch == container.ARM64 })
	f := newFixtureWithCatalog(t, catalog)
	refusal := f.checkRequest(container.Request{Arch: container.ARM64})
	coretest.Equal(t, "refusal", refusal, explain.NoTypeWithArch(&container.Needs{Arch: container.ARM64}).Error())
}

func TestNothingIsTooLargeWhileATypeIsStillUnknown(t *testing.T) {
	catalog := coretest.Catalog()
	catalog.Gaps = []cloud.UnavailableType{{Type: "x.128", Problem: "x.128 has no price"}}
	f := newFixtureWithCatalog(t, catalog)

	coretest.Equal(t, "refusal", f.checkRequest(needing(container.Resources{CPUs: 128 * cpu})), "")
	want := container.Reason{Code: container.CloudError, Message: "x.128 has no price"}
	coretest.Equal(t, "reason to wait", f.catalog.WhyIncomplete(), want)
}

func TestTheSizeOfATypeIsEstimatedUntilOneOfItsNodesReports(t *testing.T) {
	f := newFixture(t, func(c *config.Config) { c.Pool.MemoryOverhead = 0.25 })
	otherZone := coretest.Spot("m.4", "c")
	coretest.Equal(t, "estimated memory", f.catalog.UsableSize(otherZone).Memory, 12*gib)

	node := f.ReadyNode(usual().WithDisk(1000 * gib))
	node.Size.Memory = 15 * gib
	f.catalog.LearnSize(node)
	f.catalog.LearnSize(node)

	// That node's enlarged volume says nothing about the disk of the next.
	want := container.Resources{CPUs: 4 * cpu, Memory: 15 * gib, Disk: 80 * gib}
	coretest.Equal(t, "learned size", f.catalog.UsableSize(otherZone), want)
	coretest.Equal(t, "stored sizes", f.Step.Out.Changes.ReportedSizes, []model.ReportedSize{{
		Type:    "m.4",
		Nominal: container.Resources{CPUs: 4 * cpu, Memory: 16 * gib},
		Real:    container.Resources{CPUs: 4 * cpu, Memory: 15 * gib},
	}})
}

func TestAStoredSizeAppliesOnlyWhileTheAdvertisedSizeIsTheSame(t *testing.T) {
	f := newFixture(t)
	advertised := container.Resources{CPUs: 4 * cpu, Memory: 16 * gib}
	reported := container.Resources{CPUs: 4 * cpu, Memory: 15 * gib}
	f.catalog.Load(&model.Stored{ReportedSizes: []model.ReportedSize{
		{Type: "m.4", Nominal: advertised, Real: reported},
		{Type: "r.4", Nominal: advertised, Real: reported},
	}})
	coretest.Equal(t, "unchanged", f.catalog.UsableSize(usual()).Memory, 15*gib)
	coretest.Equal(t, "changed", f.catalog.UsableSize(coretest.OnDemand("r.4", "a")).Memory, 32*gib)
}

func TestAfterAFullDiskTheNextAttemptGetsTwiceAsMuchIfANodeCanHaveThat(t *testing.T) {
	f := newFixture(t)
	needs := container.Needs{Arch: container.AMD64, Resources: container.Resources{Disk: 10 * gib}}
	maxDisk := cloud.RoomOn(config.MaxVolume)

	coretest.Equal(t, "twice what it used", f.catalog.WithMoreDisk(needs, 80*gib, 0).Disk, 160*gib)
	coretest.Equal(t, "twice what it asked for", f.catalog.WithMoreDisk(needs, gib, 0).Disk, 20*gib)
	coretest.Equal(t, "only what it used", f.catalog.WithMoreDisk(needs, maxDisk, 0).Disk, maxDisk)
	coretest.Equal(t, "beside shared inputs", f.catalog.WithMoreDisk(needs, 80*gib, maxDisk-100*gib).Disk, 80*gib)
	coretest.Equal(t, "no more than before", f.catalog.WithMoreDisk(needs, maxDisk+gib, 0).Disk, 10*gib)
}

// recordSizes returns the usable sizes that a new step would store, by type.
func (f *fixture) recordSizes() map[string]model.UsableSize {
	f.Step.Take()
	f.catalog.RecordUsableSizes()
	sizes := map[string]model.UsableSize{}
	for _, size := range f.Step.Out.Changes.UsableSizes {
		sizes[size.Type] = size
	}
	return sizes
}

func TestUsableSizesAreStoredWithTheirZonesWhenTheyChange(t *testing.T) {
	f := newFixture(t)
	sizes := f.recordSizes()
	coretest.Equal(t, "types", len(sizes), 26)
	coretest.Equal(t, "zones of m.4", sizes["m.4"].Zones, "a,b,c")
	coretest.Equal(t, "gpu.8", sizes["gpu.8"], model.UsableSize{
		Type:     "gpu.8",
		Arch:     container.AMD64,
		Size:     container.Resources{CPUs: 8 * cpu, Memory: 32 * gib, Disk: cloud.RoomOn(config.MaxVolume), GPUs: 1},
		OnDemand: true,
		Zones:    "a,b",
	})
	coretest.Equal(t, "stored with no change", f.recordSizes(), nil)

	f.calls.HandleLookedUp(model.LookedUp{Catalog: &cloud.Catalog{Offerings: []cloud.Offering{coretest.Spot("gpu.8", "b")}}})
	refreshed := f.recordSizes()["gpu.8"]
	coretest.Equal(t, "zones after a refresh", refreshed.Zones, "b")
	coretest.Equal(t, "on demand after a refresh", refreshed.OnDemand, false)
}

func TestATypeWithAnOfferingInAnUnknownZoneIsStoredWithNoZones(t *testing.T) {
	anywhere := usual()
	anywhere.Zone = ""
	catalog := coretest.Catalog()
	catalog.Offerings = append(catalog.Offerings, anywhere)

	sizes := newFixtureWithCatalog(t, catalog).recordSizes()
	coretest.Equal(t, "zones of m.4", sizes["m.4"].Zones, "")
	coretest.Equal(t, "zones of m.8", sizes["m.8"].Zones, "a,b,c")
}

package capacity_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/lib/container"
)

// expectRefusal checks how a request's refusal begins. An empty prefix means that it must be accepted.
func (f *fixture) expectRefusal(r container.Request, wantPrefix string) {
	f.t.Helper()
	got := f.checkRequest(r)
	if !strings.HasPrefix(got, wantPrefix) || wantPrefix == "" && got != "" {
		f.t.Errorf("\n got %q\nwant %q", got, wantPrefix)
	}
}

func ofTypes(patterns ...string) container.Request { return container.Request{InstanceTypes: patterns} }

func TestARefusalBlamesTheRuleThatLeavesNoType(t *testing.T) {
	catalog := coretest.Catalog()
	catalog.Offerings = slices.DeleteFunc(catalog.Offerings, func(o cloud.Offering) bool {
		return o.Spot && (o.Type == "m.64" || o.Zone == "b")
	})
	f := newFixtureWithCatalog(t, catalog)

	f.expectRefusal(ofTypes("m.4", "r.*"), "")
	f.expectRefusal(ofTypes("m.4", "x.*"), `instance_types: "x.*" matches no configured instance type (the settings have c.`)
	f.expectRefusal(ofTypes("arm.*"), "arch: no instance type matching arm.* is amd64")

	request := ofTypes("m.4", "c.4")
	request.Resources.CPUs = 5 * cpu
	f.expectRefusal(request, "resources.cpus: 5 is more than any instance type matching c.4 or m.4 has (the most is 4); "+
		"ask for less, or allow more types in the request's instance_types")

	request = ofTypes("gpu.*")
	request.Zones = []string{"c"}
	f.expectRefusal(request, "zones: no instance type matching gpu.* is offered in c")

	request = ofTypes("m.64")
	request.SpotOnly = new(true)
	f.expectRefusal(request, "spot_only: no instance type matching m.64 is offered on spot")

	request = container.Request{SpotOnly: new(true), Zones: []string{"b"}}
	f.expectRefusal(request, "zones: no spot instance type is offered in b; name other zones, or set spot_only to false")
}

func TestRulesAreCheckedAgainstWhatMayYetBeLookedUp(t *testing.T) {
	f := newFixtureWithCatalog(t, cloud.Catalog{
		Offerings:   []cloud.Offering{usual()},
		Gaps:        []cloud.UnavailableType{{Type: "x.1"}},
		Provisional: true,
	})
	f.expectRefusal(ofTypes("x.*"), "")
	f.expectRefusal(ofTypes("y.*"), `instance_types: "y.*" matches no configured instance type (the settings have m.4, x.1)`)

	request := ofTypes("m.4")
	request.SpotOnly = new(true)
	f.expectRefusal(request, "") // its spot price has not been looked up yet
	request.Resources.CPUs = 5 * cpu
	f.expectRefusal(request, "resources.cpus: 5 is more") // the missing type is not allowed, so it cannot help
}

func TestNoTypeIsRefusedUntilPatternsAreResolved(t *testing.T) {
	f := newFixtureWithCatalog(t, cloud.Catalog{Gaps: []cloud.UnavailableType{{Type: "x.*"}}, Provisional: true})
	f.expectRefusal(ofTypes("x.1"), "")
}

// The offerings come from the settings alone, as they do in a simulation.
func TestZonesOnEC2AreRefusedUnlessTheyCanBeHonoured(t *testing.T) {
	const otherRegion = "zones: this cluster runs in us-west-2, so it cannot run a container in "
	const noSubnets = "zones: berth cannot keep a container in "
	for _, test := range []struct {
		subnets, zones []string
		wantPrefix     string
	}{
		{zones: nil},
		{zones: []string{"us-west-2"}},
		{zones: []string{"us-west-2a", "us-west-2"}},
		{zones: []string{"us-west-2a"}, wantPrefix: noSubnets + "us-west-2a, because cloud.ec2.subnets is empty"},
		{zones: []string{"us-east-1", "us-west-2-lax-1a"}, wantPrefix: noSubnets},
		{zones: []string{"us-east-1"}, wantPrefix: otherRegion + "us-east-1;"},
		{zones: []string{"us-west-20"}, wantPrefix: otherRegion},
		{subnets: []string{"subnet-a"}, zones: []string{"us-west-2a"}},
		{subnets: []string{"subnet-a"}, zones: []string{"us-east-1a"}, wantPrefix: otherRegion},
	} {
		settings := config.DefaultEC2()
		settings.Cloud.EC2.Region = "us-west-2"
		settings.Cloud.EC2.Subnets = test.subnets
		settings.InstanceTypes = []config.InstanceType{{Name: "m6i.large", CPUs: 2 * cpu, Memory: 8 * gib, Price: 0.1}}
		catalog := cloud.Catalog{Offerings: ec2.Offerings(&settings)}
		f := newFixtureWithCatalog(t, catalog, func(c *config.Config) { *c = settings })
		f.expectRefusal(container.Request{Zones: test.zones}, test.wantPrefix)
	}
}

// Otherwise work with spot_only would be unsatisfiable after each restart.
func TestWorkThatNoOfferingHoldsWaitsForTheFirstRefresh(t *testing.T) {
	f := newFixtureWithCatalog(t, cloud.Catalog{Offerings: []cloud.Offering{usual()}, Provisional: true})
	coretest.Equal(t, "reason to wait", f.catalog.WhyIncomplete().Code, container.Launching)
}

func TestARefusalNamesTheMemoryOverhead(t *testing.T) {
	f := newFixture(t, func(c *config.Config) { c.Pool.MemoryOverhead = 0.25 })
	request := container.Request{InstanceTypes: []string{"m.4"}, Resources: container.Resources{Memory: 16 * container.GiB}}
	f.expectRefusal(request, "resources.memory: 16GiB does not fit: m.4 has 12GiB usable after pool.memory_overhead (0.25), "+
		"out of 16GiB; ask for less, or allow more types in the request's instance_types")
}

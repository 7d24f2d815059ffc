package ec2_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	inThreeZones = "cloud: {driver: ec2, ec2: {image_id: ami-x86, subnets: [subnet-a, subnet-b, subnet-c]}}\n"
	// allTypes matches 300 of the types from UseManyTypes.
	allTypes = `instance_types: [{name: "[cmr]?g.*", image_id: ami-arm}, "[cmr]?[ain].*"]` + "\n"
)

func startLargeRegion(t *testing.T) *ec2face.Face {
	server := startFakeEC2(t, fake.Options{})
	server.Change((*ec2face.Account).UseManyTypes)
	return server
}

// typeNames returns the types that have offerings, in the catalogue's order.
func typeNames(catalog *cloud.Catalog) []string {
	var names []string
	for _, o := range catalog.Offerings {
		names = append(names, o.Type)
	}
	return slices.Compact(names)
}

func expectPhrase(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("got %s\nwant it to contain %s", text, want)
	}
}

func TestThreeHundredTypesTakeAFewRequests(t *testing.T) {
	server := startLargeRegion(t)
	d := newDriver(t, inThreeZones+allTypes, nil)
	catalog, err := refresh(t, d)
	must(t, err)

	expectEqual(t, "types", len(typeNames(catalog)), 300)
	expectEqual(t, "offerings, with 60 types missing from one zone", len(catalog.Offerings), 2*(3*300-60))
	expectEqual(t, "requests", len(server.Requests("")), 16)

	_, err = refresh(t, d)
	must(t, err)
	expectEqual(t, "requests after a second refresh", len(server.Requests("")), 19)

	named := newDriver(t, inThreeZones+"instance_types: ["+strings.Join(typeNames(catalog), ", ")+"]", nil)
	catalog, err = refresh(t, named)
	must(t, err)
	expectEqual(t, "named types", len(typeNames(catalog)), 300)
}

func TestANameOverridesAMatchAndAPatternKeepsToItsLimit(t *testing.T) {
	startLargeRegion(t)
	catalog, err := refresh(t, newDriver(t, inThreeZones+`
instance_types: [{name: r6i.*, max_cpus: 8}, {name: r6i.xlarge, price: 7}, c6i.metal]`, nil))
	must(t, err)
	expectEqual(t, "types", fmt.Sprint(typeNames(catalog)), "[r6i.large r6i.2xlarge r6i.xlarge c6i.metal]")
	expectPhrase(t, describe(catalog),
		"r6i.xlarge in subnet-a us-east-1a amd64 Standard: cpus 4, memory 32GiB, disk 80GiB; /dev/xvda 100GiB; 7.0110")
}

func TestTheDefaultIsTheCurrentFamiliesThatHaveAnImageAndAnAgent(t *testing.T) {
	startLargeRegion(t)
	for want, programs := range map[string]map[container.Arch]ec2.Program{
		"and 86 more, because there is no Linux agent for arm64":  {container.AMD64: {}},
		"and 86 more, because the image ami-x86 is not for arm64": {container.AMD64: {}, container.ARM64: {}},
	} {
		catalog, err := refresh(t, newDriver(t, inThreeZones, programs))
		must(t, err)
		expectEqual(t, "types: 6a, 6i, 7a, 7i and 8i of three series", len(typeNames(catalog)), 150)
		expectEqual(t, "gaps", len(catalog.Gaps), 0)
		expectPhrase(t, catalog.Notes, want)
	}
}

func TestAnEntryThatSelectsNothingIsAFinalError(t *testing.T) {
	startLargeRegion(t)
	for entry, want := range map[string]string{
		`[m7j.*]`:                      `"m7j.*" matches no instance type in us-east-1; did you mean m7a.* or m7g.* or m7i.*?`,
		`[m7i.lrage]`:                  `did you mean m7i.large?`,
		`["*.metal"]`:                  `"*.metal" matches only bare metal`,
		`[{name: m7i.*, max_cpus: 1}]`: `"m7i.*" matches no type within its max_cpus`,
		`[m8i.*]`:                      `"m8i.*" matches no type that the zones of cloud.ec2.subnets offer`,
		`[m7g.*]`:                      `no type is left of "m7g.*"`,

		"[m7i.*]\ndefaults: {instance_types: [c*]}": `defaults.instance_types: "c*" matches no configured instance type`,
	} {
		catalog, err := refresh(t, newDriver(t,
			"cloud: {driver: ec2, ec2: {image_id: ami-x86, subnets: [subnet-c]}}\ninstance_types: "+entry, nil))
		must(t, err)
		if len(catalog.Gaps) != 1 || !catalog.Gaps[0].Final {
			t.Fatalf("%s: the gaps are %+v, want one that is final", entry, catalog.Gaps)
		}
		expectPhrase(t, catalog.Gaps[0].Problem, want)
	}
}

func TestARefusedZoneLookupLeavesEveryZoneAndIsNotRepeated(t *testing.T) {
	server := startLargeRegion(t)
	refuseAction(server, "DescribeInstanceTypeOfferings", "UnauthorizedOperation")
	d := newDriver(t, inThreeZones+"instance_types: [m8i.*]", nil)
	catalog, _ := refresh(t, d)
	expectEqual(t, "offerings", len(catalog.Offerings), 10*3*2)
	_, err := refresh(t, d)
	must(t, err)
}

func TestRefusedPricesAreEstimatedUnlessThereIsACostLimit(t *testing.T) {
	server := startLargeRegion(t)
	refuseAction(server, "GetProducts", "AccessDeniedException")
	const settings = inThreeZones + "instance_types: [m7i.*, c7i.*]\n"

	d := newDriver(t, settings, nil)
	catalog, _ := refresh(t, d)
	expectEqual(t, "types", len(typeNames(catalog)), 20)
	expectPhrase(t, describe(catalog)[0], "; 0.1310")
	expectPhrase(t, catalog.Notes, "berth estimates the prices of m7i.large")

	limited, _ := refresh(t, newDriver(t, settings+"pool: {max_cost_per_hour: 5}", nil))
	expectEqual(t, "offerings under a cost limit", len(limited.Offerings), 0)
	expectEqual(t, "gaps, one for each pattern", len(limited.Gaps), 2)

	server.Change(func(a *ec2face.Account) { a.Before = nil })
	catalog, err := refresh(t, d)
	must(t, err)
	expectPhrase(t, describe(catalog)[0], "; 0.1070")
}

func TestAPatternIsNoMistakeWhileTheTypesCannotBeListed(t *testing.T) {
	server := startLargeRegion(t)
	refuseAction(server, "DescribeInstanceTypes", "Unavailable")
	catalog, _ := refresh(t, newDriver(t, inThreeZones+"instance_types: [m7i.*]", nil))
	expectPhrase(t, describe(catalog), `[false the types that "m7i.*" matches cannot be looked up (Unavailable: no)`)
}

func TestMatchesGetStockImagesOrAreLeftOutWithANote(t *testing.T) {
	server := startLargeRegion(t)
	catalog, err := refresh(t, newDriver(t, "cloud: {driver: ec2}\ninstance_types: [m7i.*, c7g.*, g5.*]", nil))
	must(t, err)
	images := map[string]bool{}
	for _, o := range catalog.Offerings {
		images[o.Image.ID] = true
	}
	expectEqual(t, "types", len(typeNames(catalog)), 21)
	expectEqual(t, "images", len(images), 3)

	refuseAction(server, "GetParameters", "AccessDeniedException")
	catalog, _ = refresh(t, newDriver(t,
		"cloud: {driver: ec2, ec2: {images: {amd64: ami-x86}}}\ninstance_types: [m7i.*, c7g.*]", nil))
	expectEqual(t, "types without SSM", len(typeNames(catalog)), 10)
	expectEqual(t, "gaps", len(catalog.Gaps), 0)
	expectPhrase(t, catalog.Notes, "leaves out the types that have no image; for example, the image of c7g.large")
}

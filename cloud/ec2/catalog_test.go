package ec2_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
)

// describe returns one line for each offering and each unavailable type.
func describe(catalog *cloud.Catalog) []string {
	var lines []string
	for _, o := range catalog.Offerings {
		lines = append(lines, fmt.Sprintf("%s %s %s %s: %s; %s %s; %.4f",
			o, o.Zone, o.Arch, o.Family, o.Size, o.Image.RootDevice, o.Volume.Size, o.Price))
	}
	for _, unavailable := range catalog.Gaps {
		lines = append(lines, fmt.Sprint(unavailable.Final, " ", unavailable.Problem))
	}
	return lines
}

func expectCatalog(t *testing.T, catalog *cloud.Catalog, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, describe(catalog)); diff != "" {
		t.Error(diff)
	}
}

// The prices include the volume: 100GiB costs 8 a month, or 0.0110 an hour.
func TestSizesAndPricesAreLookedUpByName(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	d := newDriver(t, `
cloud: {driver: ec2, ec2: {image_id: ami-x86, subnets: [subnet-a, subnet-b]}}
instance_types:
  - {name: m6i.xlarge}
  - {name: m7g.large, image_id: ami-arm, price: 0.05}
  - {name: g5.xlarge, image_id: ami-gpu}
  - {name: m6i.huge}`, nil)
	catalog, err := refresh(t, d)
	must(t, err)
	expectCatalog(t, catalog,
		"m6i.xlarge in subnet-a us-east-1a amd64 Standard: cpus 4, memory 16GiB, disk 80GiB; /dev/xvda 100GiB; 0.2030",
		"m6i.xlarge (spot) in subnet-a us-east-1a amd64 Standard: cpus 4, memory 16GiB, disk 80GiB; /dev/xvda 100GiB; 0.0910",
		"m6i.xlarge in subnet-b us-east-1b amd64 Standard: cpus 4, memory 16GiB, disk 80GiB; /dev/xvda 100GiB; 0.2030",
		"m7g.large in subnet-a us-east-1a arm64 Standard: cpus 2, memory 8GiB, disk 80GiB; /dev/sda1 100GiB; 0.0610",
		"m7g.large in subnet-b us-east-1b arm64 Standard: cpus 2, memory 8GiB, disk 80GiB; /dev/sda1 100GiB; 0.0610",
		"g5.xlarge in subnet-a us-east-1a amd64 G and VT: cpus 4, memory 16GiB, disk 125GiB, gpus 1; /dev/sda1 150GiB; 1.0224",
		"g5.xlarge in subnet-b us-east-1b amd64 G and VT: cpus 4, memory 16GiB, disk 125GiB, gpus 1; /dev/sda1 150GiB; 1.0224",
		"true AWS gives no size for m6i.huge in us-east-1; check its name, or give its cpus and memory in instance_types; "+
			"did you mean m6i.large?")
	if n := len(server.Requests("GetProducts")); n != 3 {
		t.Errorf("%d prices were looked up, want the 3 that the settings leave out", n)
	}
}

func TestLaterRefreshAsksOnlyForSpotPrices(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	d := newDriver(t, oneTypeSettings, nil)
	_, err := refresh(t, d)
	must(t, err)
	server.Change(func(a *ec2face.Account) { a.Types["m6i.large"].SpotPrices["us-east-1a"] = 0.05 })
	before := len(server.Requests(""))
	catalog, err := refresh(t, d)
	must(t, err)
	if got := describe(catalog)[1]; !strings.HasSuffix(got, "0.0610") {
		t.Errorf("the spot offering is %s, want the new price", got)
	}
	if sent := len(server.Requests("")) - before; sent != 1 {
		t.Errorf("the refresh took %d requests, want 1", sent)
	}
}

func TestTypeWithUnknownPriceIsNotOffered(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	d := newDriver(t, oneTypeSettings, nil)
	refuseAction(server, "GetProducts", "AccessDeniedException")
	catalog, _ := refresh(t, d)
	expectCatalog(t, catalog, "false the price of m6i.large cannot be looked up (AccessDeniedException: no); "+
		"fix that error, or give its price in instance_types")

	server.Change(func(a *ec2face.Account) {
		a.Before = nil
		a.Types["m6i.large"] = ec2face.Type{}
	})
	catalog, _ = refresh(t, d)
	expectCatalog(t, catalog,
		"true AWS gives no price for m6i.large in us-east-1; check its name, or give its price in instance_types")
}

func TestCompleteSettingsNeedOnlyTheImageLookup(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	catalog, err := refresh(t, newDriver(t, `
cloud: {driver: ec2, ec2: {image_id: ami-arm, volume: {size: 20GiB, type: io2, iops: 1000, price_per_gib_month: 0.2}}}
instance_types: [{name: c7gn.large, cpus: 2, memory: 4GiB, disk: 35GiB, price: 1, spot_price: 0.5}]`, nil))
	must(t, err)

	// The volume costs (50 × 0.2 + 1000 × 0.065) / 730 = 0.1027 an hour.
	expectCatalog(t, catalog,
		"c7gn.large  arm64 Standard: cpus 2, memory 4GiB, disk 35GiB; /dev/sda1 50GiB; 1.1027",
		"c7gn.large (spot)  arm64 Standard: cpus 2, memory 4GiB, disk 35GiB; /dev/sda1 50GiB; 0.6027")
	if requests := server.Requests(""); len(requests) != 1 {
		t.Errorf("the driver sent %v, want one request", requests)
	}
}

func TestImageLookupIsRetriedAndItsFailureKeepsTheType(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	refuseAction(server, "DescribeImages", "RequestLimitExceeded")
	catalog, _ := refresh(t, newDriver(t, oneTypeSettings, nil))
	if len(catalog.Offerings) == 0 {
		t.Errorf("there are no offerings: %v", describe(catalog))
	}
	if n := len(server.Requests("DescribeImages")); n != 3 {
		t.Errorf("the image was requested %d times, want 3", n)
	}
}

func TestArchAndFamilyAreInferredFromTheName(t *testing.T) {
	startFakeEC2(t, fake.Options{})
	for name, want := range map[string]string{
		"m6i.large":         "amd64 Standard",
		"im4gn.large":       "arm64 Standard",
		"i3en.large":        "amd64 Standard",
		"d3.xlarge":         "amd64 Standard",
		"h1.2xlarge":        "amd64 Standard",
		"t4g.nano":          "arm64 Standard",
		"a1.large":          "arm64 Standard",
		"m7i-flex.large":    "amd64 Standard",
		"inf2.xlarge":       "amd64 Inf",
		"dl1.24xlarge":      "amd64 DL",
		"hpc7g.4xlarge":     "arm64 HPC",
		"trn1.2xlarge":      "amd64 Trn",
		"g4dn.xlarge":       "amd64 G and VT",
		"g5g.xlarge":        "arm64 G and VT",
		"gr6.4xlarge":       "amd64 G and VT",
		"vt1.3xlarge":       "amd64 G and VT",
		"p5.48xlarge":       "amd64 P",
		"x2gd.large":        "arm64 X",
		"f1.2xlarge":        "amd64 F",
		"u-6tb1.56xlarge":   "amd64 High Memory",
		"u7i-8tb.112xlarge": "amd64 High Memory",
	} {
		d := newDriver(t, `
cloud: {driver: ec2, ec2: {image_id: i}}
instance_types: [{cpus: 1, memory: 1GiB, price: 1, name: `+name+`}]`, nil)
		if o := d.Provisional().Offerings[0]; string(o.Arch)+" "+o.Family != want {
			t.Errorf("%s is %s %s, want %s", name, o.Arch, o.Family, want)
		}
	}
}

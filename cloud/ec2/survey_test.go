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

func describe(catalog *cloud.Catalog) (lines []string) {
	for _, o := range catalog.Offerings {
		lines = append(lines, fmt.Sprintf("%s %s %s %s: %s; %s %s; %.4f", o, o.Zone, o.Arch, o.Family, o.Size, o.Image.RootDevice, o.Volume.Size, o.Price))
	}
	for _, gap := range catalog.Gaps {
		lines = append(lines, fmt.Sprint(gap.Final, " ", gap.Problem))
	}
	return lines
}

func expectCatalog(t *testing.T, catalog *cloud.Catalog, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, describe(catalog)); diff != "" {
		t.Error(diff)
	}
}

// A volume of 100GiB costs 8 a month, or 0.0110 an hour.
func TestANameIsEnough(t *testing.T) {
	face := startFace(t, fake.Options{})
	d := open(t, `
cloud: {driver: ec2, ec2: {image_id: ami-x86, subnets: [subnet-a, subnet-b]}}
instance_types: [{name: m6i.xlarge}, {name: m7g.large, image_id: ami-arm, price: 0.05}, {name: g5.xlarge, image_id: ami-gpu}, {name: m6i.huge}]`, nil)
	catalog, err := survey(t, d)
	must(t, err)
	expectCatalog(t, catalog,
		"m6i.xlarge in subnet-a us-east-1a amd64 Standard: cpus 4, memory 16GiB, disk 80GiB; /dev/xvda 100GiB; 0.2030",
		"m6i.xlarge (spot) in subnet-a us-east-1a amd64 Standard: cpus 4, memory 16GiB, disk 80GiB; /dev/xvda 100GiB; 0.0910",
		"m6i.xlarge in subnet-b us-east-1b amd64 Standard: cpus 4, memory 16GiB, disk 80GiB; /dev/xvda 100GiB; 0.2030",
		"m7g.large in subnet-a us-east-1a arm64 Standard: cpus 2, memory 8GiB, disk 80GiB; /dev/sda1 100GiB; 0.0610",
		"m7g.large in subnet-b us-east-1b arm64 Standard: cpus 2, memory 8GiB, disk 80GiB; /dev/sda1 100GiB; 0.0610",
		"g5.xlarge in subnet-a us-east-1a amd64 G and VT: cpus 4, memory 16GiB, disk 125GiB, gpus 1; /dev/sda1 150GiB; 1.0224",
		"g5.xlarge in subnet-b us-east-1b amd64 G and VT: cpus 4, memory 16GiB, disk 125GiB, gpus 1; /dev/sda1 150GiB; 1.0224",
		"true AWS gives no size for m6i.huge in us-east-1; check its name, or give its cpus and memory in instance_types")
	if n := len(face.Requests("GetProducts")); n != 3 {
		t.Errorf("%d prices were asked for, and the settings leave out 3", n)
	}
}

func TestALaterRoundAsksOnlyForSpotPrices(t *testing.T) {
	face := startFace(t, fake.Options{})
	d := open(t, oneType, nil)
	_, err := survey(t, d)
	must(t, err)
	face.Change(func(a *ec2face.Account) { a.Types["m6i.large"].SpotPrices["us-east-1a"] = 0.05 })
	before := len(face.Requests(""))
	catalog, err := survey(t, d)
	if got := describe(catalog)[1]; err != nil || !strings.HasSuffix(got, "0.0610") || len(face.Requests("")) != before+1 {
		t.Errorf("%d more requests gave %s, %v", len(face.Requests(""))-before, got, err)
	}
}

func TestAPriceThatCannotBeFoundIsNeverZero(t *testing.T) {
	face := startFace(t, fake.Options{})
	d := open(t, oneType, nil)
	face.Change(func(a *ec2face.Account) { a.Before = refuse("GetProducts", "AccessDeniedException") })
	catalog, _ := survey(t, d)
	expectCatalog(t, catalog, "false the price of m6i.large cannot be looked up (AccessDeniedException: no); mend that, or give its price in instance_types")

	face.Change(func(a *ec2face.Account) { a.Before, a.Types["m6i.large"] = nil, ec2face.Type{} })
	catalog, _ = survey(t, d)
	expectCatalog(t, catalog, "true AWS gives no price for m6i.large in us-east-1; check its name, or give its price in instance_types")
}

func TestSettingsThatGiveEverythingNeedOnlyTheImage(t *testing.T) {
	face := startFace(t, fake.Options{})
	catalog, err := survey(t, open(t, `
cloud: {driver: ec2, ec2: {image_id: ami-arm, volume: {size: 20GiB, type: io2, iops: 1000, price_per_gib_month: 0.2}}}
instance_types: [{name: c7gn.large, cpus: 2, memory: 4GiB, disk: 35GiB, price: 1, spot_price: 0.5}]`, nil))
	must(t, err)
	expectCatalog(t, catalog, // (50 × 0.2 + 1000 × 0.065) / 730 = 0.1027
		"c7gn.large  arm64 Standard: cpus 2, memory 4GiB, disk 35GiB; /dev/sda1 50GiB; 1.1027",
		"c7gn.large (spot)  arm64 Standard: cpus 2, memory 4GiB, disk 35GiB; /dev/sda1 50GiB; 0.6027")
	if requests := face.Requests(""); len(requests) != 1 {
		t.Errorf("it asked %v", requests)
	}
}

func TestAnImageIsAskedForAgainBeforeALaunchGoesWithout(t *testing.T) {
	face := startFace(t, fake.Options{})
	face.Change(func(a *ec2face.Account) { a.Before = refuse("DescribeImages", "RequestLimitExceeded") })
	if catalog, _ := survey(t, open(t, oneType, nil)); len(catalog.Offerings) == 0 || len(face.Requests("DescribeImages")) != 3 {
		t.Errorf("%d requests for the image gave %v", len(face.Requests("DescribeImages")), describe(catalog))
	}
}

func TestWhatANameSays(t *testing.T) {
	startFace(t, fake.Options{})
	for name, want := range map[string]string{
		"m6i.large": "amd64 Standard", "im4gn.large": "arm64 Standard", "i3en.large": "amd64 Standard", "d3.xlarge": "amd64 Standard",
		"h1.2xlarge": "amd64 Standard", "t4g.nano": "arm64 Standard", "a1.large": "arm64 Standard", "m7i-flex.large": "amd64 Standard",
		"inf2.xlarge": "amd64 Inf", "dl1.24xlarge": "amd64 DL", "hpc7g.4xlarge": "arm64 HPC", "trn1.2xlarge": "amd64 Trn",
		"g4dn.xlarge": "amd64 G and VT", "g5g.xlarge": "arm64 G and VT", "gr6.4xlarge": "amd64 G and VT", "vt1.3xlarge": "amd64 G and VT",
		"p5.48xlarge": "amd64 P", "x2gd.large": "arm64 X", "f1.2xlarge": "amd64 F", "u-6tb1.56xlarge": "amd64 High Memory", "u7i-8tb.112xlarge": "amd64 High Memory",
	} {
		d := open(t, "cloud: {driver: ec2, ec2: {image_id: i}}\ninstance_types: [{cpus: 1, memory: 1GiB, price: 1, name: "+name+"}]", nil)
		if o := d.Provisional().Offerings[0]; string(o.Arch)+" "+o.Family != want {
			t.Errorf("%s is %s %s, want %s", name, o.Arch, o.Family, want)
		}
	}
}

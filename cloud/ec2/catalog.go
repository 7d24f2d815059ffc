package ec2

import (
	"cmp"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// hoursPerMonth is how AWS turns a volume's monthly price into an hourly one.
const hoursPerMonth = 730

// Provisional returns the catalog as far as the settings give it.
func (d *Driver) Provisional() cloud.Catalog {
	d.survey.mu.Lock()
	defer d.survey.mu.Unlock()
	catalog := *d.catalog()
	catalog.Provisional = true
	return catalog
}

// catalog offers each type in each subnet. The caller holds the survey's lock.
func (d *Driver) catalog() *cloud.Catalog {
	var catalog cloud.Catalog
	subnets := d.config.Cloud.EC2.Subnets
	if len(subnets) == 0 {
		subnets = []string{""}
	}
	for _, given := range d.config.InstanceTypes {
		t, gap := d.complete(given)
		if gap != nil {
			catalog.Gaps = append(catalog.Gaps, *gap)
			continue
		}
		image := cloud.Image{ID: d.imageOf(t), RootDevice: aws.ToString(d.survey.images[d.imageOf(t)].RootDeviceName)}
		offer := func(o cloud.Offering) {
			catalog.Offerings = append(catalog.Offerings, o.WithVolume(d.volumeFor(t)))
		}
		for _, subnet := range subnets {
			o := cloud.Offering{Type: t.Name, Subnet: subnet, Zone: aws.ToString(d.survey.subnets[subnet].AvailabilityZone),
				Family: FamilyOf(t.Name), Arch: t.Arch, Price: t.Price, Image: image,
				Size: container.Resources{CPUs: t.CPUs, Memory: t.Memory, GPUs: t.GPUs}}
			offer(o)
			if o.Spot, o.Price = true, cmp.Or(t.SpotPrice, d.spotPrice(t.Name, o.Zone)); o.Price > 0 {
				offer(o)
			}
		}
	}
	return &catalog
}

// complete fills in what the settings leave out of a type, or says what is not known.
func (d *Driver) complete(t config.InstanceType) (config.InstanceType, *cloud.UnavailableType) {
	s := &d.survey
	gap := func(failure error, what, fix string) *cloud.UnavailableType {
		if failure != nil {
			return &cloud.UnavailableType{Type: t.Name, Problem: fmt.Sprintf("the %s of %s cannot be looked up (%v); mend that, or %s", what, t.Name, failure, fix)}
		}
		return &cloud.UnavailableType{Type: t.Name, Final: true,
			Problem: fmt.Sprintf("AWS gives no %s for %s in %s; check its name, or %s", what, t.Name, d.aws.Region, fix)}
	}
	if found := s.sizes[t.Name]; !sized(t) {
		t.CPUs, t.Memory, t.GPUs, t.Arch = cmp.Or(t.CPUs, found.CPUs), cmp.Or(t.Memory, found.Memory), cmp.Or(t.GPUs, found.GPUs), cmp.Or(t.Arch, found.Arch)
	}
	price, answered := s.prices[t.Name]
	t.Arch, t.Price = cmp.Or(t.Arch, ArchOf(t.Name)), cmp.Or(t.Price, price)
	switch {
	case !sized(t):
		return t, gap(s.sizesFailed, "size", "give its cpus and memory in instance_types")
	case t.Price == 0 && answered:
		return t, gap(nil, "price", "give its price in instance_types")
	case t.Price == 0:
		return t, gap(s.pricesFailed, "price", "give its price in instance_types")
	}
	return t, nil
}

// spotPrice returns 0 if there is none. Where the zone is not known, it assumes the dearest.
func (d *Driver) spotPrice(name, zone string) (price float64) {
	for in, there := range d.survey.spot[name] {
		if in == zone || zone == "" {
			price = max(price, there)
		}
	}
	return price
}

// volumeFor returns the least root volume of a type: no smaller than its image,
// and with room for the type's disk. Prices are those of us-east-1.
func (d *Driver) volumeFor(t config.InstanceType) cloud.Volume {
	v := d.config.Cloud.EC2.Volume
	size, image := (v.Size+container.GiB-1)/container.GiB*container.GiB, d.survey.images[d.imageOf(t)]
	for _, mapping := range image.BlockDeviceMappings {
		if mapping.Ebs != nil && aws.ToString(mapping.DeviceName) == aws.ToString(image.RootDeviceName) {
			size = max(size, container.Bytes(aws.ToInt32(mapping.Ebs.VolumeSize))*container.GiB)
		}
	}
	if t.Disk > 0 {
		size = max(size, cloud.VolumeFor(t.Disk))
	}
	var perGiB, performance float64 // a month
	switch v.Type {
	case "gp3":
		const freeIOPS, freeThroughput = 3000, 125
		perGiB, performance = 0.08, 0.005*float64(max(0, v.IOPS-freeIOPS))+0.04*float64(max(0, v.Throughput-freeThroughput))
	case "gp2":
		perGiB = 0.10
	default:
		perGiB, performance = 0.125, 0.065*float64(v.IOPS)
	}
	perGiB = cmp.Or(v.Price, perGiB)
	return cloud.Volume{Size: size, GiBPrice: perGiB / hoursPerMonth, Price: (float64(size/container.GiB)*perGiB + performance) / hoursPerMonth}
}

// Offerings returns what the settings alone say is on offer, volumes included.
// It asks AWS nothing, so it leaves out a type that lacks its size or its price.
func Offerings(c *config.Config) []cloud.Offering { return (&Driver{config: c}).catalog().Offerings }

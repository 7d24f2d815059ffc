package ec2

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// hoursPerMonth is the figure that AWS uses to turn monthly prices into hourly ones.
const hoursPerMonth = 730

// EBS list prices in us-east-1, in dollars per month. The "io" prices apply to io1 and io2.
const (
	gp2PricePerGiB = 0.10

	gp3PricePerGiB        = 0.08
	gp3PricePerIOPS       = 0.005
	gp3PricePerThroughput = 0.04 // for each MiB per second

	ioPricePerGiB  = 0.125
	ioPricePerIOPS = 0.065
)

// The performance that is included in the price of a gp3 volume.
const (
	gp3FreeIOPS       = 3000
	gp3FreeThroughput = 125 // MiB per second
)

// minRootVolume returns the smallest root volume for a node, with its price. The
// volume is at least as large as the settings and the image require, and leaves
// containers at least minDisk.
func minRootVolume(settings config.Volume, image types.Image, minDisk container.Bytes) cloud.Volume {
	size := (settings.Size + container.GiB - 1) / container.GiB * container.GiB // EBS sells whole GiB.
	size = max(size, imageSize(image))
	if minDisk > 0 {
		size = max(size, cloud.VolumeFor(minDisk))
	}

	listPricePerGiB, performancePrice := monthlyListPrices(settings)
	pricePerGiB := cmp.Or(settings.Price, listPricePerGiB)
	monthlyPrice := float64(size/container.GiB)*pricePerGiB + performancePrice
	return cloud.Volume{
		Size:     size,
		Price:    monthlyPrice / hoursPerMonth,
		GiBPrice: pricePerGiB / hoursPerMonth,
	}
}

// imageSize returns the size of an image's root snapshot, or 0 if it is not known.
func imageSize(image types.Image) container.Bytes {
	var size container.Bytes
	for _, mapping := range image.BlockDeviceMappings {
		isRoot := aws.ToString(mapping.DeviceName) == aws.ToString(image.RootDeviceName)
		if isRoot && mapping.Ebs != nil {
			size = max(size, container.Bytes(aws.ToInt32(mapping.Ebs.VolumeSize))*container.GiB)
		}
	}
	return size
}

// monthlyListPrices returns the price of one GiB, and the total price of the
// provisioned IOPS and throughput, which does not depend on the size.
func monthlyListPrices(settings config.Volume) (perGiB, performance float64) {
	switch settings.Type {
	case "gp3":
		extraIOPS := float64(max(0, settings.IOPS-gp3FreeIOPS))
		extraThroughput := float64(max(0, settings.Throughput-gp3FreeThroughput))
		return gp3PricePerGiB, gp3PricePerIOPS*extraIOPS + gp3PricePerThroughput*extraThroughput
	case "gp2":
		return gp2PricePerGiB, 0
	default:
		return ioPricePerGiB, ioPricePerIOPS * float64(settings.IOPS)
	}
}

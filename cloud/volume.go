package cloud

import (
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// systemDisk is reserved on every volume for the operating system and container
// images, in addition to a tenth of the volume.
const systemDisk = 10 * container.GiB

// A Volume is a disk that is bought together with its node. Its size is chosen
// at launch, so it can be enlarged for containers that need more disk.
type Volume struct {
	Size container.Bytes `json:"size"`
	// Least is the minimum size, which the volume has until it is enlarged.
	Least container.Bytes `json:"least"`
	// Price is the cost per hour at the current Size.
	Price float64 `json:"price"`
	// GiBPrice is the cost per hour of each additional GiB.
	GiBPrice float64 `json:"gib_price"`
}

// RoomOn returns how much disk containers can reserve on a volume of the given
// size: nine tenths of it, less 10 GiB.
func RoomOn(volume container.Bytes) container.Bytes {
	return max(0, volume/10*9-systemDisk)
}

// VolumeFor returns the size of the smallest volume, in whole GiB, on which
// containers can reserve the given amount of disk. It is the inverse of [RoomOn].
func VolumeFor(disk container.Bytes) container.Bytes {
	size := divideRoundingUp(disk+systemDisk, 9) * 10
	return divideRoundingUp(size, container.GiB) * container.GiB
}

func divideRoundingUp(n, divisor container.Bytes) container.Bytes {
	return (n + divisor - 1) / divisor
}

// WithVolume returns a copy of the offering that includes v in its disk and its
// price. v.Size becomes the volume's minimum size.
func (o Offering) WithVolume(v Volume) Offering {
	o.Volume = v
	o.Volume.Least = v.Size
	o.Size.Disk = RoomOn(v.Size)
	o.Price += v.Price
	return o
}

// WithDisk returns a copy of the offering whose volume is large enough for
// containers to reserve the given amount of disk, at the corresponding price.
// An offering that has no volume, or enough disk already, is returned unchanged.
func (o Offering) WithDisk(disk container.Bytes) Offering {
	if o.Volume.Size == 0 || disk <= o.Size.Disk {
		return o
	}
	size := VolumeFor(disk)
	extraPrice := float64((size-o.Volume.Size)/container.GiB) * o.Volume.GiBPrice

	o.Volume.Size = size
	o.Volume.Price += extraPrice
	o.Size.Disk = RoomOn(size)
	o.Price += extraPrice
	return o
}

// MostDisk returns the maximum disk that containers can reserve if the volume is
// enlarged until the node costs price per hour, or until it reaches [config.MaxVolume].
func (o *Offering) MostDisk(price float64) container.Bytes {
	if o.Volume.Size == 0 || price <= o.Price {
		return o.Size.Disk
	}
	affordableGiB := (price - o.Price) / o.Volume.GiBPrice
	allowedGiB := float64((config.MaxVolume - o.Volume.Size) / container.GiB)
	extra := container.Bytes(min(affordableGiB, allowedGiB)) * container.GiB
	return RoomOn(o.Volume.Size + extra)
}

package cloud

import (
	"cmp"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// An Offering is one way to buy a node: a type, in a place, on a market.
type Offering struct {
	Type   string              `json:"type"`
	Zone   string              `json:"zone,omitzero"` // empty if it is not known
	Subnet string              `json:"subnet,omitzero"`
	Spot   bool                `json:"spot,omitzero"`
	Family string              `json:"family,omitzero"` // offerings of one family and market share a quota
	Arch   container.Arch      `json:"arch"`
	Size   container.Resources `json:"size"`  // nominal; with a Volume, its Disk is what containers may reserve of that
	Price  float64             `json:"price"` // an hour, the volume included
	Image  Image               `json:"image,omitzero"`
	Volume Volume              `json:"volume,omitzero"`
}

// An Image is what a node boots from.
type Image struct {
	ID         string `json:"id"`
	RootDevice string `json:"root_device,omitzero"` // empty if it is not known
}

// A Volume is a disk that is bought with its node, and can be bought larger.
type Volume struct {
	Size     container.Bytes `json:"size"`
	Least    container.Bytes `json:"least"`     // its size for work that asks for no disk
	Price    float64         `json:"price"`     // an hour, at Size
	GiBPrice float64         `json:"gib_price"` // an hour, for each GiB more
}

// Offerings returns each type on demand, and on spot if it has a spot price.
func Offerings(types []config.InstanceType) []Offering {
	var all []Offering
	for _, t := range types {
		o := Offering{Type: t.Name, Arch: t.Arch, Price: t.Price,
			Size: container.Resources{CPUs: t.CPUs, Memory: t.Memory, Disk: t.Disk, GPUs: t.GPUs}}
		all = append(all, o)
		if t.SpotPrice > 0 {
			o.Spot, o.Price = true, t.SpotPrice
			all = append(all, o)
		}
	}
	return all
}

func (o Offering) String() string {
	name := o.Type
	if o.Spot {
		name += " (spot)"
	}
	if place := cmp.Or(o.Subnet, o.Zone); place != "" {
		name += " in " + place
	}
	return name
}

// Suits reports whether the offering is of a kind that needs may run on, size apart.
func (o *Offering) Suits(needs container.Needs) bool {
	return o.Arch == needs.Arch && (needs.Spot || !o.Spot) && needs.Zones.Allow(o.Zone)
}

// SharesQuota reports whether the two offerings count against one quota.
func (o *Offering) SharesQuota(other Offering) bool {
	return o.Family == other.Family && o.Spot == other.Spot
}

// A volume keeps this much, and a tenth of itself, for the system and for images.
const systemDisk = 10 * container.GiB

// RoomOn returns how much of a volume containers can reserve.
func RoomOn(volume container.Bytes) container.Bytes { return max(0, volume/10*9-systemDisk) }

// VolumeFor returns the smallest volume, in whole GiB, of which containers can reserve so much.
func VolumeFor(disk container.Bytes) container.Bytes {
	return ((disk+systemDisk+8)/9*10 + container.GiB - 1) / container.GiB * container.GiB
}

// WithVolume returns the offering with a volume of the least size.
func (o Offering) WithVolume(v Volume) Offering {
	o.Volume, o.Size.Disk, o.Price = v, RoomOn(v.Size), o.Price+v.Price
	o.Volume.Least = v.Size
	return o
}

// WithDisk returns the offering with its volume raised, if it has one and need
// be, so that containers can reserve so much of it.
func (o Offering) WithDisk(disk container.Bytes) Offering {
	if o.Volume.Size == 0 || disk <= o.Size.Disk {
		return o
	}
	size := VolumeFor(disk)
	more := float64((size-o.Volume.Size)/container.GiB) * o.Volume.GiBPrice
	o.Volume.Size, o.Size.Disk = size, RoomOn(size)
	o.Volume.Price, o.Price = o.Volume.Price+more, o.Price+more
	return o
}

// MostDisk returns the most that containers can reserve of a node that may cost so much an hour.
func (o *Offering) MostDisk(price float64) container.Bytes {
	if o.Volume.Size == 0 || price <= o.Price {
		return o.Size.Disk
	}
	more := min((price-o.Price)/o.Volume.GiBPrice, float64((config.MaxVolume-o.Volume.Size)/container.GiB))
	return RoomOn(o.Volume.Size + container.Bytes(more)*container.GiB)
}

// Share returns what a container's reservation on a node of the offering costs
// an hour. The price is split evenly between CPUs, memory and any GPUs; what
// the volume was raised by is split by disk. So the shares never exceed the price.
func (o *Offering) Share(reserved, node container.Resources) float64 {
	share, parts := fraction(reserved.CPUs, node.CPUs)+fraction(reserved.Memory, node.Memory), 2.0
	if node.GPUs > 0 {
		share, parts = share+fraction(reserved.GPUs, node.GPUs), 3
	}
	raise := float64((o.Volume.Size-o.Volume.Least)/container.GiB) * o.Volume.GiBPrice
	return (o.Price-raise)*share/parts + raise*fraction(reserved.Disk, o.Size.Disk)
}

// leastBilled is the shortest time that a node is charged for.
const leastBilled = time.Minute

// Cost returns what a node of the offering has cost after so long.
func (o *Offering) Cost(age time.Duration) float64 { return o.Price * max(age, leastBilled).Hours() }

func fraction[T ~int | ~int64](part, whole T) float64 { return float64(part) / float64(max(whole, 1)) }

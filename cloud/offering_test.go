package cloud_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// offeringWithVolume returns an offering that costs 1 per hour, plus 0.001 for each GiB of its volume.
func offeringWithVolume(gib int64) cloud.Offering {
	o := cloud.Offering{Price: 1, Size: container.Resources{CPUs: 4 * container.CPU, Memory: 16 * container.GiB}}
	return o.WithVolume(cloud.Volume{
		Size:     container.Bytes(gib) * container.GiB,
		Price:    float64(gib) / 1000,
		GiBPrice: 0.001,
	})
}

func samePrice(a, b float64) bool { return math.Abs(a-b) <= 1e-9 }

func TestWithDiskEnlargesTheVolumeJustEnough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := offeringWithVolume(rapid.Int64Range(1, 500).Draw(t, "minimum GiB"))
		maxDisk := base.MostDisk(math.Inf(1))
		disk := container.Bytes(rapid.Int64Range(0, int64(maxDisk)).Draw(t, "disk"))

		o := base.WithDisk(disk)
		gib := int64(o.Volume.Size / container.GiB)
		switch {
		case o.Size.Disk < disk || o.Volume.Size < base.Volume.Size:
			t.Fatalf("%+v is too small", o)
		case o.Volume.Size > config.MaxVolume:
			t.Fatalf("%+v is too large to buy", o)
		case o != base && offeringWithVolume(gib-1).Size.Disk >= disk:
			t.Fatalf("%+v is larger than necessary", o)
		case !samePrice(o.Price, offeringWithVolume(gib).Price):
			t.Fatalf("%+v has the wrong price", o)
		case base.MostDisk(o.Price+1e-6) != o.Size.Disk:
			t.Fatalf("MostDisk gives a different disk for the price of %+v", o)
		}
	})
}

func TestSharesOfAFullNodeAddUpToItsPrice(t *testing.T) {
	// The volume grows to 1000GiB, which adds 0.9 per hour to the base price of 1.1.
	o := offeringWithVolume(100).WithDisk(890 * container.GiB)
	large := container.Resources{CPUs: container.CPU, Memory: 12 * container.GiB, Disk: 890 * container.GiB}
	remainder := o.Size.Plus(-1, large)

	if got := o.Share(large, o.Size); !samePrice(got, 1.45) {
		t.Errorf("the share of the container that uses all the disk is %g, want 1.45", got)
	}
	if got := o.Share(remainder, o.Size); !samePrice(got, 0.55) {
		t.Errorf("the share of the remainder is %g, want 0.55", got)
	}
}

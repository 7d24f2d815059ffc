package cloud_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

func withVolume(gib int64) cloud.Offering {
	o := cloud.Offering{Price: 1, Size: container.Resources{CPUs: 4 * container.CPU, Memory: 16 * container.GiB}}
	return o.WithVolume(cloud.Volume{Size: container.Bytes(gib) * container.GiB, Price: float64(gib) / 1000, GiBPrice: 0.001})
}

func TestAVolumeIsRaisedJustEnough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		least := withVolume(rapid.Int64Range(1, 500).Draw(t, "least"))
		disk := container.Bytes(rapid.Int64Range(0, int64(least.MostDisk(math.Inf(1)))).Draw(t, "disk"))
		o := least.WithDisk(disk)
		gib := int64(o.Volume.Size / container.GiB)
		switch {
		case o.Size.Disk < disk || o.Volume.Size < least.Volume.Size || o.Volume.Size > config.MaxVolume:
			t.Fatalf("%+v cannot be bought, or is too small", o)
		case o != least && withVolume(gib-1).Size.Disk >= disk:
			t.Fatalf("%+v is larger than need be", o)
		case math.Abs(o.Price-withVolume(gib).Price) > 1e-9 || least.MostDisk(o.Price+1e-6) != o.Size.Disk:
			t.Fatalf("%+v has the wrong price", o)
		}
	})
}

func TestTheSharesOfAFullNodeComeToItsPrice(t *testing.T) {
	o := withVolume(100).WithDisk(890 * container.GiB) // 1000GiB, so 1.1 an hour and 0.9 more
	hungry := container.Resources{CPUs: container.CPU, Memory: 12 * container.GiB, Disk: 890 * container.GiB}
	rest := o.Size.Plus(-1, hungry)
	if a, b := o.Share(hungry, o.Size), o.Share(rest, o.Size); math.Abs(a-1.45) > 1e-9 || math.Abs(b-0.55) > 1e-9 {
		t.Errorf("the shares are %g and %g, want 1.45 and 0.55", a, b)
	}
}

package fit

import (
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
)

func TestCheckNamesEveryUnmetNeed(t *testing.T) {
	size := container.Resources{CPUs: 4 * container.CPU, Memory: 8 * container.GiB, Disk: 20 * container.GiB, GPUs: 1}
	needs := container.Needs{Resources: size, Arch: container.AMD64, Zones: "eu-west-1,us-east-1a"}
	for name, test := range map[string]struct {
		change func(*Node)
		want   Mismatch
	}{
		"an exact fit":             {func(*Node) {}, None},
		"a zone in a named region": {func(n *Node) { n.Zone = "eu-west-1c" }, None},
		"an unknown zone":          {func(n *Node) { n.Zone = "" }, None},
		"another zone":             {func(n *Node) { n.Zone = "us-east-1b" }, Zone},
		"another architecture":     {func(n *Node) { n.Arch = container.ARM64 }, Arch},
		"a spot node":              {func(n *Node) { n.Spot = true }, Market},
		"too few CPUs":             {func(n *Node) { n.Room.CPUs-- }, CPUs},
		"too little memory":        {func(n *Node) { n.Room.Memory-- }, Memory},
		"too little disk":          {func(n *Node) { n.Room.Disk-- }, Disk},
		"too few GPUs":             {func(n *Node) { n.Room.GPUs-- }, GPUs},
		"no room at all":           {func(n *Node) { n.Room = container.Resources{} }, CPUs | Memory | Disk | GPUs},
	} {
		node := Node{Arch: container.AMD64, Zone: "us-east-1a", Room: size}
		test.change(&node)
		if got := Check(&needs, &node); got != test.want {
			t.Errorf("%s: got %07b, want %07b", name, got, test.want)
		}
	}
}

func TestWorkThatAllowsSpotFitsBothMarkets(t *testing.T) {
	needs := container.Needs{Arch: container.AMD64, Spot: true}
	for _, spot := range []bool{false, true} {
		if got := Check(&needs, &Node{Arch: container.AMD64, Spot: spot}); got != None {
			t.Errorf("spot %v: got %07b", spot, got)
		}
	}
}

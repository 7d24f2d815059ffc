package ec2

import "github.com/berth-dispatch/berth/cloud"

// Capabilities describes EC2 nodes to the rest of berth.
func Capabilities() cloud.Capabilities {
	return cloud.Capabilities{GrowsVolumes: true, LooksUpPrices: true}
}

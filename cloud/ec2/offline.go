package ec2

import (
	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
)

// Offerings returns what the settings alone say is on offer, volumes included.
// It asks AWS nothing, so it leaves out a type that lacks its size or its price.
func Offerings(c *config.Config) []cloud.Offering { return (&Driver{config: c}).catalog().Offerings }

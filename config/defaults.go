package config

import (
	"cmp"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const defaultIdleTimeout = container.Duration(5 * time.Minute)

// Default returns the settings of an empty file, which selects the local driver.
func Default() Config {
	return Config{
		Cluster:    "berth",
		Listen:     "127.0.0.1:9280",
		Auth:       AuthToken,
		Runtime:    wire.Auto,
		StallAfter: container.Duration(time.Minute),
		Retention:  container.Duration(30 * 24 * time.Hour),
		FairShare:  FairShare{HalfLife: container.Duration(time.Hour)},
		Dependencies: Dependencies{
			CheckInterval: container.Duration(2 * time.Second),
			CheckTimeout:  container.Duration(30 * time.Second),
		},
		Cloud: Cloud{
			Driver: DriverLocal,
			RateLimits: RateLimits{
				Launch:             Bucket{Rate: 20, Burst: 20},
				LaunchInstances:    Bucket{Rate: 100, Burst: 1000},
				Terminate:          Bucket{Rate: 20, Burst: 100},
				TerminateInstances: Bucket{Rate: 100, Burst: 1000},
				List:               Bucket{Rate: 20, Burst: 100},
			},
			CallTimeout:  container.Duration(30 * time.Second),
			SyncInterval: container.Duration(time.Minute),
		},
		Pool: Pool{
			Strategy:       StrategyBalanced,
			MaxNodes:       100,
			MaxPriceFactor: 8,
			IdleTimeout:    defaultIdleTimeout,
			BootTimeout:    container.Duration(10 * time.Minute),
			LostTimeout:    container.Duration(2 * time.Minute),
		},
		Containers: Containers{
			MaxOutput: 16 * container.MiB,
			StopGrace: container.Duration(5 * time.Second),
		},
		Defaults: Defaults{
			CPUs:        container.CPU,
			Memory:      512 * container.MiB,
			Spot:        new(false),
			MaxAttempts: 3,
		},
	}
}

// DefaultEC2 returns the defaults for a file that selects the EC2 driver. Its rate
// limits are those of a new AWS account. The result is not valid until it has
// instance types and an image.
func DefaultEC2() Config {
	c := Default()
	c.Cloud.Driver = DriverEC2
	c.Cloud.MaxLaunchBatch = 100
	c.Cloud.RateLimits = RateLimits{
		Launch:             Bucket{Rate: 2, Burst: 5},
		LaunchInstances:    Bucket{Rate: 2, Burst: 1000},
		Terminate:          Bucket{Rate: 5, Burst: 100},
		TerminateInstances: Bucket{Rate: 20, Burst: 1000},
		List:               Bucket{Rate: 20, Burst: 100},
	}
	c.Cloud.EC2 = EC2{
		Volume:           Volume{Size: 100 * container.GiB, Type: "gp3"},
		MetadataHopLimit: 1,
	}
	c.Pool.MemoryOverhead = 0.075
	c.Defaults.Arch = container.AMD64
	return c
}

// Fill sets the fields that a request leaves out. It takes each one from the
// defaults of the request's owner if possible, and otherwise from the cluster's.
func (c *Config) Fill(r *container.Request) {
	r.Count = cmp.Or(r.Count, 1)
	c.Owners[r.Owner].Defaults.fill(r)
	c.Defaults.fill(r)
}

// fill sets the fields of r that are still zero.
func (d Defaults) fill(r *container.Request) {
	r.Resources.CPUs = cmp.Or(r.Resources.CPUs, d.CPUs)
	r.Resources.Memory = cmp.Or(r.Resources.Memory, d.Memory)
	r.Resources.Disk = cmp.Or(r.Resources.Disk, d.Disk)
	r.Spot = cmp.Or(r.Spot, d.Spot)
	r.Timeout = cmp.Or(r.Timeout, d.Timeout)
	r.MaxAttempts = cmp.Or(r.MaxAttempts, d.MaxAttempts)
	r.Arch = cmp.Or(r.Arch, d.Arch)
}

// Package config holds berth's settings: their names, their defaults and what
// makes them valid. It does no I/O; docs/settings.md describes each setting.
package config

import (
	"cmp"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
	"github.com/berth-dispatch/berth/lib/wire"
)

// Config is the settings of one dispatcher.
type Config struct {
	Cluster       string              `json:"cluster"`
	Listen        string              `json:"listen"`
	AdvertiseURL  string              `json:"advertise_url"`   // empty: from Listen
	Hosts         []string            `json:"hosts,omitempty"` // further names that clients reach the dispatcher by
	StateDir      string              `json:"state_dir"`       // empty: the user's state folder
	Database      string              `json:"database"`        // empty: SQLite in StateDir
	Auth          string              `json:"auth" form:"keyword"`
	TLS           TLS                 `json:"tls,omitzero"`
	Runtime       wire.Runtime        `json:"runtime" form:"keyword"`
	StallAfter    container.Duration  `json:"stall_after"`
	StallWebhook  string              `json:"stall_webhook,omitzero"` // is told when a stall begins and ends
	Retention     container.Duration  `json:"retention"`              // from the end of a group until it is purged
	FairShare     FairShare           `json:"fair_share"`
	Dependencies  Dependencies        `json:"dependencies"`
	Cloud         Cloud               `json:"cloud"`
	Pool          Pool                `json:"pool"`
	Containers    Containers          `json:"containers"`
	Registries    map[string]Registry `json:"registries,omitempty"` // by host
	InstanceTypes []InstanceType      `json:"instance_types"`
	Defaults      Defaults            `json:"defaults"`
	Owners        map[string]Owner    `json:"owners"`
	Storage       Storage             `json:"storage,omitzero"`
}

// The values of [Config.Auth].
const (
	AuthToken = "token"
	AuthNone  = "none"
)

// The values of [Cloud.Driver].
const (
	DriverLocal = "local"
	DriverEC2   = "ec2"
)

// TLS says how connections from beyond loopback are encrypted. With nothing
// set, the dispatcher makes a certificate of its own.
type TLS struct {
	CertFile string `json:"cert_file,omitzero"`
	KeyFile  string `json:"key_file,omitzero"`
	Disabled bool   `json:"disabled,omitzero"` // a proxy does it
}

// A Registry is the credentials that nodes pull images with from one host.
type Registry struct {
	Username     string `json:"username"`
	Password     string `json:"password,omitzero"`
	PasswordFile string `json:"password_file,omitzero"`
}

// Cloud says where nodes come from, and how fast berth may ask for them.
type Cloud struct {
	Driver          string             `json:"driver" form:"keyword"`
	MaxOpsPerSecond float64            `json:"max_ops_per_second"` // 0: no overall limit
	RateLimits      RateLimits         `json:"rate_limits"`
	MaxLaunchBatch  int                `json:"max_launch_batch"` // instances in one call; 0: no limit
	CallTimeout     container.Duration `json:"call_timeout"`
	SyncInterval    container.Duration `json:"sync_interval"`
	EC2             EC2                `json:"ec2,omitzero"`
}

// FairShare says how the past use of owners counts in their rank.
type FairShare struct {
	HalfLife container.Duration `json:"half_life"`
}

// Dependencies says how the files and scripts that containers wait for are checked.
type Dependencies struct {
	CheckInterval container.Duration  `json:"check_interval"`
	CheckTimeout  container.Duration  `json:"check_timeout"`
	Gates         map[string][]string `json:"gates,omitempty" form:"command"` // the command of each, by the name that requests give
}

// Storage bounds the files and objects that requests may name.
type Storage struct {
	Allow  []string `json:"allow,omitempty"`
	Shared []string `json:"shared,omitempty"`
}

// RateLimits is the token buckets that cloud calls are paid from.
type RateLimits struct {
	Launch             Bucket `json:"launch"`
	LaunchInstances    Bucket `json:"launch_instances"`
	Terminate          Bucket `json:"terminate"`
	TerminateInstances Bucket `json:"terminate_instances"`
	List               Bucket `json:"list"`
}

// A Bucket holds up to Burst tokens, and gains Rate of them a second.
type Bucket struct {
	Rate  float64 `json:"rate"`
	Burst int     `json:"burst"`
}

// Pool bounds the nodes, in number and in time.
type Pool struct {
	MaxNodes             int                `json:"max_nodes"` // 0 launches nothing
	MinIdle              int                `json:"min_idle"`
	MaxCPUs              container.CPUs     `json:"max_cpus"`                // 0: no limit
	MaxCostPerHour       float64            `json:"max_cost_per_hour"`       // 0: no limit
	MaxContainersPerNode int                `json:"max_containers_per_node"` // 0: no limit
	MaxPriceFactor       float64            `json:"max_price_factor"`
	MemoryOverhead       float64            `json:"memory_overhead"`
	IdleTimeout          container.Duration `json:"idle_timeout"`
	BootTimeout          container.Duration `json:"boot_timeout"`
	LostTimeout          container.Duration `json:"lost_timeout"`
}

// Containers says how nodes run every container.
type Containers struct {
	Network   string             `json:"network"` // empty: the engine's default
	MaxOutput container.Bytes    `json:"max_output"`
	StopGrace container.Duration `json:"stop_grace"`
}

// An InstanceType is a kind of node that berth may launch. On EC2, a size or a
// price that it leaves out is looked up.
type InstanceType struct {
	Name      string          `json:"name"`
	Arch      container.Arch  `json:"arch,omitzero" form:"keyword"`
	CPUs      container.CPUs  `json:"cpus,omitzero"`
	Memory    container.Bytes `json:"memory,omitzero"`
	Disk      container.Bytes `json:"disk,omitzero"`
	GPUs      int             `json:"gpus,omitzero"`
	Price     float64         `json:"price,omitzero"`      // an hour
	SpotPrice float64         `json:"spot_price,omitzero"` // 0: the current one on EC2, and else not offered on spot
	ImageID   string          `json:"image_id,omitzero"`   // instead of EC2.ImageID
}

// Defaults fill what a request leaves out.
type Defaults struct {
	CPUs        container.CPUs     `json:"cpus,omitzero" check:"positive"`
	Memory      container.Bytes    `json:"memory,omitzero" check:"positive"`
	Disk        container.Bytes    `json:"disk,omitzero"`
	Spot        *bool              `json:"spot,omitzero"`
	Timeout     container.Duration `json:"timeout,omitzero"`
	MaxAttempts int                `json:"max_attempts,omitzero" check:"positive"`
	Arch        container.Arch     `json:"arch,omitzero" form:"keyword"`
}

// An Owner is the settings for one owner's containers.
type Owner struct {
	Weight   float64        `json:"weight,omitzero"`   // 0: 1
	MaxCPUs  container.CPUs `json:"max_cpus,omitzero"` // 0: no limit
	Defaults Defaults       `json:"defaults,omitzero"`
}

// Default returns the settings that an empty file gives.
func Default() Config {
	return Config{
		Cluster:      "berth",
		Listen:       "127.0.0.1:9280",
		Auth:         AuthToken,
		Runtime:      wire.Auto,
		StallAfter:   container.Duration(time.Minute),
		Retention:    container.Duration(30 * 24 * time.Hour),
		FairShare:    FairShare{HalfLife: container.Duration(time.Hour)},
		Dependencies: Dependencies{CheckInterval: container.Duration(2 * time.Second), CheckTimeout: container.Duration(30 * time.Second)},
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
			MaxNodes:       100,
			MaxPriceFactor: 8,
			IdleTimeout:    container.Duration(5 * time.Minute),
			BootTimeout:    container.Duration(10 * time.Minute),
			LostTimeout:    container.Duration(2 * time.Minute),
		},
		Containers: Containers{MaxOutput: 16 * container.MiB, StopGrace: container.Duration(5 * time.Second)},
		Defaults:   Defaults{CPUs: container.CPU, Memory: 512 * container.MiB, Spot: new(false), MaxAttempts: 3},
	}
}

// Parse reads a settings file over the defaults of its driver, and checks the result.
func Parse(yaml []byte) (Config, error) {
	docs, err := document.ParseYAML(yaml)
	switch {
	case err != nil:
		return Config{}, err
	case len(docs) == 0:
		return Default(), nil
	case len(docs) > 1:
		return Config{}, document.Errorf("", "there are %d YAML documents; remove the --- between them", len(docs))
	}
	c := Default()
	if err := document.Decode(docs[0], &c); err != nil {
		return Config{}, err
	}
	if c.Cloud.Driver == DriverEC2 {
		c = DefaultEC2()
		_ = document.Decode(docs[0], &c) // it has just been read without fault
	}
	if problem := c.check(); problem != nil {
		problem.Line = docs[0].LineOf(problem.Field)
		return Config{}, problem
	}
	return c, nil
}

// Fill completes a request from its owner's defaults, then from the cluster's.
func (c *Config) Fill(r *container.Request) {
	r.Count = cmp.Or(r.Count, 1)
	for _, d := range [...]Defaults{c.Owners[r.Owner].Defaults, c.Defaults} {
		r.Resources.CPUs = cmp.Or(r.Resources.CPUs, d.CPUs)
		r.Resources.Memory = cmp.Or(r.Resources.Memory, d.Memory)
		r.Resources.Disk = cmp.Or(r.Resources.Disk, d.Disk)
		r.Spot = cmp.Or(r.Spot, d.Spot)
		r.Timeout = cmp.Or(r.Timeout, d.Timeout)
		r.MaxAttempts = cmp.Or(r.MaxAttempts, d.MaxAttempts)
		r.Arch = cmp.Or(r.Arch, d.Arch)
	}
}

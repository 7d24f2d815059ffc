package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// EC2's limits.
const (
	maxTags        = 46 // of 50; berth sets four
	maxTagKey      = 128
	maxTagValue    = 256
	maxHopLimit    = 64
	maxSetupScript = 10 * container.KiB // of 16 for all user data

	// MaxVolume is the largest root volume that berth asks for.
	MaxVolume = 16 << 10 * container.GiB
)

// EC2 says where and how instances are launched on EC2. The local driver does not read it.
type EC2 struct {
	Region           string            `json:"region,omitzero"` // empty: the SDK's
	ImageID          string            `json:"image_id,omitzero"`
	Subnets          []string          `json:"subnets,omitempty"` // none: EC2 picks one of the default VPC
	SecurityGroups   []string          `json:"security_groups,omitempty"`
	InstanceProfile  string            `json:"instance_profile,omitzero"` // a name or an ARN
	Tags             map[string]string `json:"tags,omitempty"`
	Volume           Volume            `json:"volume,omitzero"`
	MetadataHopLimit int               `json:"metadata_hop_limit,omitzero"` // 1 keeps containers from the node's role
	SetupScript      string            `json:"setup_script,omitzero"`
	Agents           map[string]Agent  `json:"agents,omitempty" form:"keyword"` // by architecture
}

// A Volume is the root volume of an EC2 instance.
type Volume struct {
	Size       container.Bytes `json:"size,omitzero"` // the least; it is raised for the work
	Type       string          `json:"type,omitzero" form:"keyword"`
	Throughput int             `json:"throughput,omitzero"` // MiB a second
	IOPS       int             `json:"iops,omitzero"`
	KMSKey     string          `json:"kms_key,omitzero"`
	Price      float64         `json:"price_per_gib_month,omitzero"` // 0: the list price in us-east-1
}

// An Agent says where nodes of one architecture get the berth program: from a
// URL, or from a file that the dispatcher serves.
type Agent struct {
	URL    string `json:"url,omitzero"`
	SHA256 string `json:"sha256,omitzero"` // of what is at URL
	File   string `json:"file,omitzero"`
}

// DefaultEC2 returns the settings that a file gives which only names the EC2
// driver. Its buckets are those of a new AWS account.
func DefaultEC2() Config {
	c := Default()
	c.Cloud.Driver, c.Cloud.MaxLaunchBatch, c.Pool.MemoryOverhead = DriverEC2, 100, 0.075
	c.Cloud.RateLimits = RateLimits{
		Launch:             Bucket{Rate: 2, Burst: 5},
		LaunchInstances:    Bucket{Rate: 2, Burst: 1000},
		Terminate:          Bucket{Rate: 5, Burst: 100},
		TerminateInstances: Bucket{Rate: 20, Burst: 1000},
		List:               Bucket{Rate: 20, Burst: 100},
	}
	c.Cloud.EC2 = EC2{Volume: Volume{Size: 100 * container.GiB, Type: "gp3"}, MetadataHopLimit: 1}
	c.Defaults.Arch = container.AMD64
	return c
}

func (c *Config) checkEC2() *document.Error {
	if c.Cloud.Driver != DriverEC2 {
		return nil
	}
	if problem := c.Cloud.EC2.check(); problem != nil {
		return problem.Under("cloud.ec2")
	}
	for i, t := range c.InstanceTypes {
		if problem := cmp.Or(
			require(cmp.Or(t.ImageID, c.Cloud.EC2.ImageID) != "", "cloud.ec2.image_id", "required; name a stock Amazon Linux or Ubuntu image, such as ami-0abc"),
			require(t.Disk <= MaxVolume/2, fmt.Sprintf("instance_types[%d].disk", i), fmt.Sprintf("must be at most %s; volumes are raised beyond it for the work", MaxVolume/2)),
		); problem != nil {
			return problem
		}
	}
	return cmp.Or(
		require(len(c.InstanceTypes) > 0, "instance_types", "required on EC2; a name is enough, as in [{name: m6i.xlarge}]"),
		require(utf8.RuneCountInString(c.Cluster) <= maxTagValue, "cluster", fmt.Sprintf("must be at most %d characters, since it is a tag", maxTagValue)),
	)
}

func (e EC2) check() *document.Error {
	return cmp.Or(
		checkIDs("subnets", e.Subnets),
		checkIDs("security_groups", e.SecurityGroups),
		checkTags(e.Tags),
		e.Volume.check(),
		require(e.MetadataHopLimit >= 1 && e.MetadataHopLimit <= maxHopLimit, "metadata_hop_limit",
			fmt.Sprintf("must be from 1 to %d; 1 keeps containers from the node's role, and 2 lets them use it", maxHopLimit)),
		require(container.Bytes(len(e.SetupScript)) <= maxSetupScript, "setup_script",
			fmt.Sprintf("is %d bytes long, and user data has room for %s; have it fetch the rest", len(e.SetupScript), maxSetupScript)),
		checkEach("agents", e.Agents, func(arch string, a Agent) *document.Error {
			return cmp.Or(container.Arch(arch).Check(""), a.check())
		}),
	)
}

func checkIDs(field string, ids []string) *document.Error {
	for i, id := range ids {
		if problem := cmp.Or(
			require(id != "" && !strings.ContainsAny(id, ", \t"), "", fmt.Sprintf("%q is not one id; write each as an item of the list", id)),
			require(slices.Index(ids, id) == i, "", id+" is given twice; keep one"),
		); problem != nil {
			return problem.Under(fmt.Sprintf("%s[%d]", field, i))
		}
	}
	return nil
}

func checkTags(tags map[string]string) *document.Error {
	return cmp.Or(
		require(len(tags) <= maxTags, "tags", fmt.Sprintf("there are %d, and EC2 leaves room for %d", len(tags), maxTags)),
		checkEach("tags", tags, func(key, value string) *document.Error {
			lower := strings.ToLower(key)
			return cmp.Or(
				require(!strings.HasPrefix(lower, "aws:") && !strings.HasPrefix(lower, "berth:"), "", "keys that begin with aws: or berth: are reserved; choose another"),
				require(key != "" && utf8.RuneCountInString(key) <= maxTagKey && utf8.RuneCountInString(value) <= maxTagValue, "",
					fmt.Sprintf("a key has from 1 to %d characters, and a value at most %d", maxTagKey, maxTagValue)),
			)
		}),
	)
}

func (v Volume) check() *document.Error {
	provisioned := v.Type == "io1" || v.Type == "io2"
	return cmp.Or(
		require(v.Size >= container.GiB && v.Size <= MaxVolume, "volume.size", fmt.Sprintf("must be from 1GiB to %s", MaxVolume)),
		oneOf("volume.type", v.Type, "gp3", "gp2", "io1", "io2"),
		notNegative("volume.iops", v.IOPS),
		notNegative("volume.throughput", v.Throughput),
		notNegative("volume.price_per_gib_month", v.Price),
		require(v.IOPS > 0 || !provisioned, "volume.iops", "required for a volume of type "+v.Type),
		require(v.IOPS == 0 || v.Type != "gp2", "volume.iops", "a gp2 volume has no such setting; use gp3"),
		require(v.Throughput == 0 || v.Type == "gp3", "volume.throughput", "only a gp3 volume has this setting"),
	)
}

func (a Agent) check() *document.Error {
	const digits = 64
	return cmp.Or(
		require((a.URL == "") != (a.File == ""), "", "give either url and sha256, or file"),
		checkURL("url", a.URL, "https://example.com/berth-arm64", "http", "https"),
		require(a.URL == "" || len(a.SHA256) == digits && strings.Trim(strings.ToLower(a.SHA256), "0123456789abcdef") == "",
			"sha256", "required with url: the 64 digits that sha256sum prints"),
		require(a.File == "" || a.SHA256 == "", "sha256", "berth works it out for a file; remove it"),
	)
}

// checkEach returns the first problem of a map's entries, in order of key.
func checkEach[V any](field string, entries map[string]V, check func(key string, value V) *document.Error) *document.Error {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if problem := check(key, entries[key]); problem != nil {
			return problem.Under(field + "." + key)
		}
	}
	return nil
}

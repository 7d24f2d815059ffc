package config

import "github.com/berth-dispatch/berth/lib/container"

// MaxVolume is the largest root volume that berth requests: 16 TiB.
const MaxVolume = 16 * 1024 * container.GiB

// EC2 holds the settings of the EC2 driver. With another driver they are accepted and ignored.
type EC2 struct {
	// Region is the AWS region. If empty, it comes from the AWS SDK's usual sources.
	Region string `json:"region,omitzero"`
	// ImageID is the image for every instance type that gets none from [InstanceType.ImageID] or Images.
	// Each of the three takes an AMI's ID, or "resolve:ssm:" and the name of an SSM parameter that holds one.
	// A type that gets no image from any of them uses AWS's stock image.
	ImageID string `json:"image_id,omitzero"`
	// Images has the image for each architecture. It overrides ImageID.
	Images Images `json:"images,omitzero"`
	// Subnets lists where nodes may run. If it is empty, EC2 chooses a subnet of the default VPC.
	Subnets        []string `json:"subnets,omitempty"`
	SecurityGroups []string `json:"security_groups,omitempty"`
	// InstanceProfile is the name or ARN of the nodes' IAM instance profile.
	InstanceProfile string `json:"instance_profile,omitzero"`
	// Tags are added to every instance and volume, beside berth's own.
	Tags   map[string]string `json:"tags,omitempty"`
	Volume Volume            `json:"volume,omitzero"`
	// MetadataHopLimit is the hop limit of the instance metadata service. With 1,
	// containers cannot reach it, and so cannot use the node's IAM role.
	MetadataHopLimit int `json:"metadata_hop_limit,omitzero"`
	// SetupScript is a bash script that each node runs as root before anything else.
	SetupScript string `json:"setup_script,omitzero"`
	// Agents says where nodes get the berth program, by architecture. For one that it
	// leaves out, the dispatcher serves its own program, or an agent that is beside it.
	Agents map[string]Agent `json:"agents,omitempty" form:"keyword"`
}

// Images names an image for each architecture, in the forms that [EC2.ImageID] takes. Either may be empty.
type Images struct {
	AMD64 string `json:"amd64,omitzero"`
	ARM64 string `json:"arm64,omitzero"`
}

// For returns the image for an architecture, or "" if there is none.
func (i Images) For(arch container.Arch) string {
	if arch == container.ARM64 {
		return i.ARM64
	}
	return i.AMD64
}

// A Volume configures the root EBS volume of every node.
type Volume struct {
	// Size is the minimum size. A launch enlarges the volume if its work needs more disk.
	Size container.Bytes `json:"size,omitzero"`
	// Type is gp3, gp2, io1 or io2.
	Type string `json:"type,omitzero" form:"keyword"`
	// Throughput is in MiB per second. Only gp3 has this setting.
	Throughput int `json:"throughput,omitzero"`
	// IOPS is required for io1 and io2, optional for gp3, and not allowed for gp2.
	IOPS int `json:"iops,omitzero"`
	// KMSKey encrypts the volume. If empty, the account's default key does.
	KMSKey string `json:"kms_key,omitzero"`
	// Price is the price of one GiB for a month. Zero means the list price in us-east-1.
	Price float64 `json:"price_per_gib_month,omitzero"`
}

// An Agent says where nodes of one architecture get the berth program. Set either
// URL and SHA256, or File.
type Agent struct {
	// URL is where nodes download the program.
	URL string `json:"url,omitzero"`
	// SHA256 is the checksum of the program at URL, in hexadecimal.
	SHA256 string `json:"sha256,omitzero"`
	// File is a path on the dispatcher's machine. The dispatcher serves that file to nodes.
	File string `json:"file,omitzero"`
}

package ec2face

import "net/url"

// An Account holds everything in the fake AWS account except its instances, and
// the hooks with which a test injects faults. Use [Face.Change] to modify it.
type Account struct {
	Types   map[string]Type   // by name
	Images  map[string]Image  // by ID
	Subnets map[string]Subnet // by ID
	// Parameters holds the values of SSM parameters, by name.
	Parameters map[string]string
	// Quotas holds the account's own values in Service Quotas, by code. They do not limit launches.
	Quotas map[string]int
	// Protected lists the IDs of the instances that have termination protection.
	Protected []string
	// Before, if set, sees each request before it takes effect. It can refuse the
	// request by returning an error; see [Refusal].
	Before func(request url.Values) error
	// After, if set, is called after a request has taken effect and before the reply is sent.
	After func(request url.Values)
}

// A Type is an instance type.
type Type struct {
	CPUs, MemoryMiB, GPUs int
	// Arch is EC2's name for the architecture: "x86_64" or "arm64".
	Arch string
	// Family names the quota that the type counts against.
	Family string
	// Price is the on-demand price per hour. If it is zero, the price list has no entry.
	Price float64
	// SpotPrices holds the spot price per hour in each zone that has one.
	SpotPrices map[string]float64
	// NotIn lists the zones that do not offer the type.
	NotIn []string

	BareMetal, PreviousGeneration bool
}

// An Image is a machine image.
type Image struct {
	Arch, RootDevice string
	// GiB is the size of the root snapshot.
	GiB int
}

// A Subnet is a place to launch instances.
type Subnet struct {
	Zone string
	// Addresses is the number of instances that the subnet can hold.
	Addresses int
}

func defaultAccount() Account {
	return Account{
		Types: map[string]Type{
			"m6i.large": {
				CPUs: 2, MemoryMiB: 8192, Arch: "x86_64", Family: "standard", Price: 0.096,
				SpotPrices: map[string]float64{"us-east-1a": 0.04, "us-east-1b": 0.03},
			},
			"m6i.xlarge": {
				CPUs: 4, MemoryMiB: 16384, Arch: "x86_64", Family: "standard", Price: 0.192,
				SpotPrices: map[string]float64{"us-east-1a": 0.08},
			},
			"m7g.large": {CPUs: 2, MemoryMiB: 8192, Arch: "arm64", Family: "standard", Price: 0.0816},
			"g5.xlarge": {CPUs: 4, MemoryMiB: 16384, GPUs: 1, Arch: "x86_64", Family: "g", Price: 1.006},
		},
		Images: map[string]Image{
			"ami-x86": {Arch: "x86_64", RootDevice: "/dev/xvda", GiB: 8},
			"ami-arm": {Arch: "arm64", RootDevice: "/dev/sda1", GiB: 8},
			"ami-gpu": {Arch: "x86_64", RootDevice: "/dev/sda1", GiB: 150},
		},
		Parameters: stockParameters(),
		Subnets: map[string]Subnet{
			"subnet-a":  {Zone: "us-east-1a", Addresses: 4000},
			"subnet-a2": {Zone: "us-east-1a", Addresses: 4000},
			"subnet-b":  {Zone: "us-east-1b", Addresses: 4000},
		},
	}
}

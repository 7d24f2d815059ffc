package ec2

import (
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// splitName takes "inf2.xlarge" apart into its series, "inf", and what follows its generation.
func splitName(name string) (series, options string) {
	const digits = "0123456789"
	family, _, _ := strings.Cut(name, ".")
	i := strings.IndexAny(family, digits+"-")
	if i < 0 {
		return family, ""
	}
	return family[:i], strings.TrimLeft(family[i:], digits)
}

// FamilyOf returns the vCPU quota that a type counts against, by AWS's name for it.
func FamilyOf(name string) string {
	switch series, _ := splitName(name); series {
	case "dl":
		return "DL"
	case "f":
		return "F"
	case "g", "gr", "vt":
		return "G and VT"
	case "hpc":
		return "HPC"
	case "inf":
		return "Inf"
	case "p":
		return "P"
	case "trn":
		return "Trn"
	case "u":
		return "High Memory"
	case "x":
		return "X"
	default:
		return "Standard"
	}
}

// ArchOf returns what a type's name says of its processor: a g after the generation is Graviton.
func ArchOf(name string) container.Arch {
	if _, options := splitName(name); strings.HasPrefix(options, "g") || strings.HasPrefix(name, "a1.") {
		return container.ARM64
	}
	return container.AMD64
}

// pricingRegion returns the nearest of the few regions that have the price list.
func pricingRegion(region string) string {
	switch area, _, _ := strings.Cut(region, "-"); area {
	case "cn":
		return "cn-northwest-1"
	case "ap":
		return "ap-south-1"
	case "eu":
		return "eu-central-1"
	default:
		return "us-east-1"
	}
}

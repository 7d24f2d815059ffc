package ec2

import (
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// FamilyOf returns AWS's name for the vCPU quota that an instance type counts against.
func FamilyOf(name string) string {
	series, _ := splitTypeName(name)
	switch series {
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

// ArchOf infers an instance type's architecture from its name. Arm (Graviton)
// types have a "g" after the generation, as in m7g.large, except for the a1 family.
func ArchOf(name string) container.Arch {
	_, options := splitTypeName(name)
	if strings.HasPrefix(options, "g") || strings.HasPrefix(name, "a1.") {
		return container.ARM64
	}
	return container.AMD64
}

// splitTypeName returns the letters before and after the generation number in an
// instance type's name. For "c7gn.large", they are "c" and "gn".
func splitTypeName(name string) (series, options string) {
	const digits = "0123456789"
	family, _, _ := strings.Cut(name, ".")
	seriesEnd := strings.IndexAny(family, digits+"-") // A few names, such as u-6tb1, have no generation.
	if seriesEnd < 0 {
		return family, ""
	}
	return family[:seriesEnd], strings.TrimLeft(family[seriesEnd:], digits)
}

package explain

import (
	"fmt"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/internal/fit"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// ruledOutTypes returns the instance types that cannot hold a container, each with one reason.
func ruledOutTypes(sizes []model.UsableSize, needs *container.Needs) []api.RuledOut {
	var ruledOut []api.RuledOut
	for i := range sizes {
		size := &sizes[i]
		if mismatch := checkTypeInEveryZone(size, needs); mismatch != fit.None {
			ruledOut = append(ruledOut, api.RuledOut{Type: size.Type, Message: ruledOutMessage(mismatch, size, needs)})
		}
	}
	return ruledOut
}

// checkTypeInEveryZone returns the needs that a type fails to meet wherever it is offered.
func checkTypeInEveryZone(size *model.UsableSize, needs *container.Needs) fit.Mismatch {
	// The type is checked on the market that suits the container, if it is offered there.
	spot := !size.OnDemand
	if needs.SpotOnly {
		spot = !size.NoSpot
	}
	node := fit.Node{Type: size.Type, Arch: size.Arch, Spot: spot, Room: size.Size}
	everywhere := ^fit.None
	// If the type's zones are not known, this checks one empty zone, which rules nothing out.
	for zone := range strings.SplitSeq(string(size.Zones), ",") {
		node.Zone = zone
		everywhere &= fit.Check(needs, &node)
	}
	return everywhere
}

// ruledOutMessage describes one of the needs that a type does not meet. The
// request's own list of types comes first, then what the type lacks, and then how and where it is offered.
func ruledOutMessage(mismatch fit.Mismatch, size *model.UsableSize, needs *container.Needs) string {
	const tooLittle = "it has %v of the %v %s needed"
	has := size.Size
	switch {
	case mismatch.Has(fit.Type):
		return "the container's instance_types allows only " + eitherOf(needs.Types)
	case mismatch.Has(fit.Arch):
		return fmt.Sprintf("it is %s, not %s", size.Arch, needs.Arch)
	case mismatch.Has(fit.GPUs):
		return fmt.Sprintf(tooLittle, has.GPUs, needs.GPUs, "GPUs")
	case mismatch.Has(fit.CPUs):
		return fmt.Sprintf(tooLittle, has.CPUs, needs.CPUs, "CPUs")
	case mismatch.Has(fit.Memory):
		return fmt.Sprintf(tooLittle, has.Memory.Rounded(), needs.Memory, "of memory")
	case mismatch.Has(fit.Disk):
		return fmt.Sprintf(tooLittle, has.Disk.Rounded(), needs.Disk, "of disk")
	case mismatch.Has(fit.Market) && needs.SpotOnly:
		return "it is not offered on spot, and the container has spot_only"
	case mismatch.Has(fit.Market):
		return "it is offered only on spot"
	case mismatch.Has(fit.Zone):
		offered := strings.ReplaceAll(string(size.Zones), ",", ", ")
		return fmt.Sprintf("it is offered only in %s, and the container must run in %s", offered, eitherOf(needs.Zones))
	default:
		return "it does not meet the container's needs"
	}
}

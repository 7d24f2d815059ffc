package model

import (
	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// A ReportedSize is the real size of an instance type, as a node of that type
// last reported it. Nodes have somewhat less memory than the cloud advertises.
type ReportedSize struct {
	Type string
	// Nominal is the advertised size at the time. If that changes, Real no longer applies.
	Nominal container.Resources
	Real    container.Resources
}

// AppliesTo reports whether a new node of an offering can be expected to have this size.
func (s ReportedSize) AppliesTo(o cloud.Offering) bool {
	return s.Type == o.Type && s.Nominal == NominalSize(o)
}

// NominalSize returns the advertised size of an offering's type. A volume is
// chosen for each launch, and is not part of that.
func NominalSize(o cloud.Offering) container.Resources {
	if o.Volume.Size > 0 {
		o.Size.Disk = 0
	}
	return o.Size
}

// A UsableSize is the most that one node of an instance type can hold, and
// where it is offered. These are stored as JSON whenever they change, so that
// berth can later explain why a type was ruled out for a container.
type UsableSize struct {
	Type     string              `json:"type"`
	Arch     container.Arch      `json:"arch"`
	Size     container.Resources `json:"size"`
	OnDemand bool                `json:"on_demand"` // false if it is offered only on spot
	// NoSpot is true if it is known not to be offered on spot.
	NoSpot bool `json:"no_spot,omitzero"`
	// Zones is where it is offered. It is empty if that is not known, which rules nothing out.
	Zones container.Zones `json:"zones,omitzero"`
}

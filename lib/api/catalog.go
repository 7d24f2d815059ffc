package api

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// A Catalog is the response to GET /api/v1/catalog. It says what the dispatcher
// can launch now, and how quickly its nodes have come and gone.
type Catalog struct {
	// Offerings leaves out any configured type whose size or price is not known yet.
	Offerings []Offering `json:"offerings"`

	// BootSeconds is the median time from a launch until the node was ready.
	// ShutdownSeconds is the median time from the decision to terminate a node
	// until it was known to be gone. Both are of the latest nodes, and are zero if there were none.
	BootSeconds     float64 `json:"boot_seconds,omitzero"`
	ShutdownSeconds float64 `json:"shutdown_seconds,omitzero"`
}

// An Offering is one way to buy a node: an instance type, in a subnet, on spot or on demand.
type Offering struct {
	Type string         `json:"type"`
	Arch container.Arch `json:"arch"`
	Spot bool           `json:"spot"`

	// Zone and Subnet are empty if the driver has none, or if the cloud chooses.
	Zone   string `json:"zone,omitzero"`
	Subnet string `json:"subnet,omitzero"`

	// Family names the CPU quota that the type counts against.
	Family string `json:"family,omitzero"`

	// Size is the advertised size of the type. ReportedSize is what a real node of
	// the type offered to containers, and is zero until one has joined. If there is
	// a volume, the disk depends on that, and ReportedSize leaves it out.
	Size         container.Resources `json:"size"`
	ReportedSize container.Resources `json:"reported_size,omitzero"`

	// Price is the hourly price of the instance alone.
	Price float64 `json:"price"`

	// Volume is the smallest volume that a node is launched with, and VolumePrice is
	// its hourly price. VolumeGiBPrice is the hourly price of each further GiB.
	Volume         container.Bytes `json:"volume,omitzero"`
	VolumePrice    float64         `json:"volume_price,omitzero"`
	VolumeGiBPrice float64         `json:"volume_gib_price,omitzero"`
}

// Timings is the response to GET /api/v1/timings. It has the facts about past
// work that a replay needs, and that a [Container] lacks.
type Timings struct {
	// At is the dispatcher's time when it answered.
	At time.Time `json:"at"`

	// Nodes has every node that was not gone by the requested time, in order of id.
	Nodes []NodeLifetime `json:"nodes"`

	// Placements covers the requested containers, and may cover others.
	Placements []Placement `json:"placements"`
}

// A NodeLifetime says when a node came and went.
type NodeLifetime struct {
	ID   container.NodeID `json:"id"`
	Type string           `json:"type"`
	Zone string           `json:"zone,omitzero"`
	Spot bool             `json:"spot"`

	// CostPerHour and Disk are those of this node, whose volume may have been enlarged.
	CostPerHour float64         `json:"cost_per_hour"`
	Disk        container.Bytes `json:"disk,omitzero"`

	// ReadyAt is zero if the node's agent has not joined, and GoneAt if the node still exists.
	CreatedAt time.Time `json:"created_at"`
	ReadyAt   time.Time `json:"ready_at,omitzero"`
	GoneAt    time.Time `json:"gone_at,omitzero"`
}

// A Placement says when one attempt of the containers from First to Last was put
// on a node. That is before they started, since an image and inputs come first.
// If several placements cover the same attempt, the earliest counts.
type Placement struct {
	First   container.ID `json:"first"`
	Last    container.ID `json:"last"`
	Attempt int          `json:"attempt"`
	At      time.Time    `json:"at"`
}

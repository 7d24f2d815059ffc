package cloud

// Capabilities is what a driver declares about its nodes. The rest of berth
// reads these fields, and does not check the driver's name. The zero value
// describes an ordinary cloud of virtual machines with fixed disks.
type Capabilities struct {
	// SameMachine means that nodes are processes on the dispatcher's own machine.
	// They reach it over loopback, take their default size and architecture from
	// it, and can run a command that names no image.
	SameMachine bool

	// GrowsVolumes means that a node's disk is a volume with its own price, and is
	// made larger for work that needs more. A node can then cost more than its type's price.
	GrowsVolumes bool

	// LooksUpPrices means that a type with no price in the settings gets one from
	// the cloud. Otherwise such a type is free.
	LooksUpPrices bool
}

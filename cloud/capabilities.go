package cloud

// Capabilities is what a driver declares about its nodes. The rest of berth
// asks these questions, and never which driver is in use. The zero value
// describes an ordinary cloud of virtual machines with fixed disks.
type Capabilities struct {
	// SameMachine means that nodes are processes on the dispatcher's own machine.
	// They reach it over loopback, take their default size and architecture from
	// it, and can run a command that names no image.
	SameMachine bool

	// GrowsVolumes means that a node's disk is bought with it, and is made larger
	// for work that needs more. A node can then cost more than its type's price.
	GrowsVolumes bool

	// LooksUpPrices means that a type with no price in the settings gets one from
	// the cloud. Otherwise such a type is free.
	LooksUpPrices bool
}

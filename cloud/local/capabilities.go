package local

import "github.com/berth-dispatch/berth/cloud"

// Capabilities describes local nodes to the rest of berth.
func Capabilities() cloud.Capabilities {
	return cloud.Capabilities{SameMachine: true}
}

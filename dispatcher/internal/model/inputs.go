package model

import (
	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

// MeasuredInputs is what the service has found out about the inputs that are the same for all of a request's containers.
type MeasuredInputs struct {
	// ReadOnly is those that the containers on a node share. The request's disk does not include them.
	ReadOnly locality.List
	// Large is those that make it worth choosing a node that has them, whether or not they are read-only.
	Large locality.List
}

// InputsOf returns the measured inputs of the request at a position.
func (s *Submit) InputsOf(request int) MeasuredInputs {
	if s.Inputs == nil {
		return MeasuredInputs{}
	}
	return s.Inputs[request]
}

// NeedsAlone returns what a container of the class needs from a node that has none of its shared inputs.
func (k *ClassKey) NeedsAlone() container.Needs {
	needs := k.Needs
	needs.Disk += k.SharedInputs.Size()
	return needs
}

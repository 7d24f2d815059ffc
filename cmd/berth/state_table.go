package main

import (
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

const idsPerBlock = 32

// A stateTable remembers the states of containers. Their ids are mostly
// consecutive, so it takes about two bytes for each, where a plain map takes fifty.
// The zero value is an empty table.
type stateTable struct {
	states []container.State // those that have been seen

	// blocks has a byte for each container: 0 if it is unknown, or else 1 more than its index in states.
	blocks map[container.ID][idsPerBlock]uint8
}

// get returns "" for a container that is unknown.
func (t *stateTable) get(id container.ID) container.State {
	code := t.blocks[id/idsPerBlock][id%idsPerBlock]
	if code == 0 {
		return ""
	}
	return t.states[code-1]
}

func (t *stateTable) set(id container.ID, state container.State) {
	if t.blocks == nil {
		t.blocks = map[container.ID][idsPerBlock]uint8{}
	}
	if !slices.Contains(t.states, state) {
		t.states = append(t.states, state)
	}
	block := t.blocks[id/idsPerBlock]
	block[id%idsPerBlock] = uint8(slices.Index(t.states, state) + 1)
	t.blocks[id/idsPerBlock] = block
}

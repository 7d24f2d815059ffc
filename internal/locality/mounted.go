package locality

import (
	"cmp"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// Mounted counts how many of a node's containers use each read-only input. An
// input takes disk from when its first user comes until its last user leaves.
//
// The zero value is an empty node. A copy shares memory with the original, so use [Mounted.Clone].
type Mounted struct {
	inputs []mount // in order of key
}

type mount struct {
	key   Key
	users int
}

// Clone returns a copy that can be changed independently. The copy of a nil Mounted is empty.
func (m *Mounted) Clone() *Mounted {
	if m == nil {
		return &Mounted{}
	}
	return &Mounted{inputs: slices.Clone(m.inputs)}
}

// SizeOf returns the size of those of the inputs that are in use. A nil Mounted has none.
func (m *Mounted) SizeOf(inputs List) container.Bytes {
	if m == nil || len(m.inputs) == 0 {
		return 0
	}
	var size container.Bytes
	for input := range inputs.All() {
		if _, found := m.find(input.Key); found {
			size += input.Size
		}
	}
	return size
}

// Add counts more containers that use the inputs, or fewer if the count is negative.
// It returns the disk that this takes, which is negative if it frees some.
func (m *Mounted) Add(containers int, inputs List) container.Bytes {
	var taken container.Bytes
	for input := range inputs.All() {
		i, found := m.find(input.Key)
		switch {
		case !found && containers > 0:
			m.inputs = slices.Insert(m.inputs, i, mount{key: input.Key, users: containers})
			taken += input.Size
		case found && m.inputs[i].users+containers <= 0:
			m.inputs = slices.Delete(m.inputs, i, i+1)
			taken -= input.Size
		case found:
			m.inputs[i].users += containers
		}
	}
	return taken
}

func (m *Mounted) find(key Key) (position int, found bool) {
	return slices.BinarySearchFunc(m.inputs, key, func(input mount, key Key) int { return cmp.Compare(input.key, key) })
}

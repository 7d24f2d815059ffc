package model

import (
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// A Numbering gives each container of a group its index. A container's offset is
// its position in the group, from 0. Indexes always rise with offsets.
//
// The JSON names are those of a request, so it can be decoded from a stored one.
type Numbering struct {
	FirstIndex int `json:"first_index,omitzero"`
	// Indexes has the index at each offset. If it is empty, they count up from FirstIndex.
	Indexes []int `json:"indexes,omitempty"`
}

// NumberingOf returns the numbering of a request whose defaults have been filled in.
func NumberingOf(r *container.Request) Numbering {
	return Numbering{FirstIndex: r.FirstIndex, Indexes: r.Indexes}
}

// IndexAt returns the index of the container at an offset.
func (n Numbering) IndexAt(offset int) int {
	if offset < len(n.Indexes) {
		return n.Indexes[offset]
	}
	return n.FirstIndex + offset
}

// OffsetOf returns the offset of the container with an index, in a group of
// count containers. It returns false if the group has no such index.
func (n Numbering) OffsetOf(index, count int) (offset int, ok bool) {
	if len(n.Indexes) > 0 {
		offset, ok = slices.BinarySearch(n.Indexes, index)
	} else {
		offset = index - n.FirstIndex
		ok = offset >= 0
	}
	return offset, ok && offset < count
}

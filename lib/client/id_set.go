package client

import (
	"math/bits"

	"github.com/berth-dispatch/berth/lib/container"
)

const idsPerWord = 64

// An idSet is a set of containers. The containers of a submission have consecutive
// ids, so it keeps them as bits, 64 to an entry: id n is bit n%64 of entry n/64.
// An entry is deleted when it becomes zero, so an empty set has no entries.
type idSet map[container.ID]uint64

func (s idSet) add(id container.ID) { s[id/idsPerWord] |= bitOf(id) }

func (s idSet) has(id container.ID) bool { return s[id/idsPerWord]&bitOf(id) != 0 }

func (s idSet) remove(id container.ID) {
	word := id / idsPerWord
	s[word] &^= bitOf(id)
	if s[word] == 0 {
		delete(s, word)
	}
}

func (s idSet) isEmpty() bool { return len(s) == 0 }

// anyMember returns some container of the set, or 0 if it is empty.
func (s idSet) anyMember() container.ID {
	for word, members := range s {
		return word*idsPerWord + container.ID(bits.TrailingZeros64(members))
	}
	return 0
}

func bitOf(id container.ID) uint64 { return 1 << (uint64(id) % idsPerWord) }

// Package locality describes the images and inputs that nodes have, as far as the dispatcher knows.
//
// That serves two purposes. A read-only input takes a node's disk once, however
// many containers use it ([Mounted]). And a container starts sooner on a node
// that has fetched its image and inputs before ([Index]).
//
// Agents report none of this. It all follows from what has been placed and started on each node.
package locality

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"hash/fnv"
	"iter"
	"math/bits"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// MinSize is the size from which an input is worth keeping track of.
	MinSize = container.MiB

	// assumedImageSize weighs an image against inputs. The dispatcher never learns its real size.
	assumedImageSize = 512 * container.MiB

	// maxListed bounds the length of a [List].
	maxListed = 32
)

// A Key identifies an image or an input. Keys are stored, so the way that they are made cannot change.
type Key uint64

// An Item is an image or an input.
type Item struct {
	Key  Key
	Size container.Bytes
}

// Image returns the item for an image.
func Image(name string) Item {
	return Item{Key: keyOf("image "+name, 0), Size: assumedImageSize}
}

// Input returns the item for a file or a folder, with its size rounded up to a whole MiB.
// The exact size is part of the key, because a file whose size has changed is another file.
func Input(url string, size container.Bytes) Item {
	return Item{Key: keyOf("input "+url, size), Size: roundUpTo(size, container.MiB)}
}

func keyOf(name string, size container.Bytes) Key {
	hash := fnv.New64a()
	_, _ = hash.Write(binary.BigEndian.AppendUint64([]byte(name), uint64(size))) // a hash never fails
	return Key(hash.Sum64())
}

// A List is a set of items, largest first. It is encoded in a string so that
// equal sets compare equal, and can be part of a map key. Make one with [ListOf].
type List string

// encodedItemLength is eight bytes for the key, and eight for the size.
const encodedItemLength = 16

// ListOf returns the set of the given items. Their order and any duplicates do
// not matter. If there are very many, the smallest are merged into one item.
func ListOf(items ...Item) List {
	items = largestFirst(items)
	if len(items) <= maxListed {
		return encode(items)
	}
	smallest := encode(items[maxListed-1:])
	merged := Item{Key: keyOf(string(smallest), 0), Size: smallest.Size()}
	return ListOf(append(items[:maxListed-1], merged)...)
}

// Largest returns the set of the n largest of the given items.
func Largest(n int, items []Item) List {
	items = largestFirst(items)
	return ListOf(items[:min(n, len(items))]...)
}

// largestFirst returns a sorted copy of the items, without duplicates.
func largestFirst(items []Item) []Item {
	items = slices.Clone(items)
	slices.SortFunc(items, func(a, b Item) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Key, b.Key)) })
	return slices.Compact(items)
}

func encode(items []Item) List {
	encoded := make([]byte, 0, len(items)*encodedItemLength)
	for _, item := range items {
		encoded = binary.BigEndian.AppendUint64(encoded, uint64(item.Key))
		encoded = binary.BigEndian.AppendUint64(encoded, uint64(item.Size))
	}
	return List(encoded)
}

// All yields the items, largest first.
func (l List) All() iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for rest := l; len(rest) >= encodedItemLength; rest = rest[encodedItemLength:] {
			key := binary.BigEndian.Uint64([]byte(rest[:8]))
			size := binary.BigEndian.Uint64([]byte(rest[8:encodedItemLength]))
			if !yield(Item{Key: Key(key), Size: container.Bytes(size)}) {
				return
			}
		}
	}
}

// Size adds up the sizes of the items.
func (l List) Size() container.Bytes {
	if l == "" {
		return 0 // Nearly every list is empty, and this much is inlined.
	}
	return l.sum()
}

func (l List) sum() container.Bytes {
	var total container.Bytes
	for item := range l.All() {
		total += item.Size
	}
	return total
}

// Text returns the list in a form that a database can store as text.
func (l List) Text() string { return hex.EncodeToString([]byte(l)) }

// ParseList is the inverse of [List.Text]. Damaged text gives the empty list.
func ParseList(text string) List {
	encoded, err := hex.DecodeString(text)
	if err != nil {
		return ""
	}
	return List(encoded)
}

// RoundUpDisk rounds a size up by at most an eighth, and to at least a whole
// MiB. Containers whose inputs have nearly the same size then have the same
// needs, so the scheduler can treat them as one class.
func RoundUpDisk(size container.Bytes) container.Bytes {
	const significantBits = 4
	nextPowerOfTwo := container.Bytes(1) << bits.Len64(uint64(size))
	return roundUpTo(size, max(container.MiB, nextPowerOfTwo>>significantBits))
}

func roundUpTo(size, unit container.Bytes) container.Bytes { return (size + unit - 1) / unit * unit }

package locality

import (
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// maxItemsPerNode bounds what an [Index] remembers of one node.
const maxItemsPerNode = 64

// An Index remembers the images and inputs that each node has used most
// recently. It is only a guess at what the node still has, so nothing but a
// preference may rest on it. The zero value is empty.
type Index struct {
	items   map[container.NodeID][]Item // the most recently used last
	holders map[Key][]container.NodeID  // in order of id
}

// Holders returns the nodes that have an item, in order of id. The caller must not change the slice.
func (x *Index) Holders(key Key) []container.NodeID { return x.holders[key] }

// Has reports whether a node has an item.
func (x *Index) Has(node container.NodeID, key Key) bool {
	_, found := slices.BinarySearch(x.holders[key], node)
	return found
}

// Add records that a node has just used some items. Of the items that it used
// before, it forgets those that can no longer be on a disk of the given size.
func (x *Index) Add(node container.NodeID, used List, disk container.Bytes) {
	if used == "" {
		return
	}
	if x.items == nil {
		x.items = map[container.NodeID][]Item{}
		x.holders = map[Key][]container.NodeID{}
	}

	items := x.items[node]
	justUsed := 0
	for item := range used.All() {
		if i := slices.Index(items, item); i >= 0 {
			items = slices.Delete(items, i, i+1)
		} else {
			x.addHolder(item.Key, node)
		}
		items = append(items, item)
		justUsed++
	}

	var size container.Bytes
	for _, item := range items {
		size += item.Size
	}
	for len(items) > justUsed && (len(items) > maxItemsPerNode || size > disk) {
		size -= items[0].Size
		x.removeHolder(items[0].Key, node)
		items = items[1:]
	}
	x.items[node] = items
}

// Forget removes a node that is gone.
func (x *Index) Forget(node container.NodeID) {
	for _, item := range x.items[node] {
		x.removeHolder(item.Key, node)
	}
	delete(x.items, node)
}

func (x *Index) addHolder(key Key, node container.NodeID) {
	i, _ := slices.BinarySearch(x.holders[key], node)
	x.holders[key] = slices.Insert(x.holders[key], i, node)
}

func (x *Index) removeHolder(key Key, node container.NodeID) {
	holders := x.holders[key]
	i, _ := slices.BinarySearch(holders, node)
	if len(holders) == 1 {
		delete(x.holders, key)
		return
	}
	x.holders[key] = slices.Delete(holders, i, i+1)
}

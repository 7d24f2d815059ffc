package stage

import (
	"path"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// An inputItem is one file or folder of an input.
type inputItem struct {
	input *container.Input
	entry wire.Entry

	// path is where the container sees it.
	path string

	// fromWeb is set if it is downloaded from its URL, without the dispatcher's help.
	fromWeb bool
}

func (item inputItem) source() remotePath {
	return remotePath{url: item.input.URL, name: item.entry.Name}
}

// withoutReplaced returns the items that would be left if the inputs were copied one after
// another. Two folders at one path are merged. Anything else replaces what was there, even
// a whole folder. listings holds the items of each input.
func withoutReplaced(listings [][]inputItem) []inputItem {
	later := laterItems{files: map[string]bool{}, folders: map[string]bool{}, parents: map[string]bool{}}

	kept := make([][]inputItem, len(listings))
	for i, items := range slices.Backward(listings) {
		kept[i] = slices.DeleteFunc(slices.Clone(items), later.replaces)
		// They are added only now, because a clash within one input is an error that must be reported.
		for _, item := range items {
			later.add(item)
		}
	}
	return slices.Concat(kept...)
}

// laterItems holds the paths that the later inputs use.
type laterItems struct {
	files   map[string]bool
	folders map[string]bool
	// parents are the folders that must exist because something is in them.
	parents map[string]bool
}

func (l laterItems) add(item inputItem) {
	if item.entry.Folder {
		l.folders[item.path] = true
	} else {
		l.files[item.path] = true
	}
	// This ends at the latest at "/", which is its own parent.
	for dir := path.Dir(item.path); !l.parents[dir]; dir = path.Dir(dir) {
		l.parents[dir] = true
	}
}

// replaces reports whether the later inputs take an item's place.
func (l laterItems) replaces(item inputItem) bool {
	isFileInPlaceOfFolder := !item.entry.Folder && l.parents[item.path]
	if l.folders[item.path] || isFileInPlaceOfFolder {
		return true
	}
	// A later file replaces whatever is at its path, and everything below that.
	for name := item.path; name != path.Dir(name); name = path.Dir(name) {
		if l.files[name] {
			return true
		}
	}
	return false
}

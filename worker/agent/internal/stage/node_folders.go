package stage

// This file keeps staging out of the node's own folders that a container mounts. They are
// shared with other work, so nothing is copied into one, changed in one or collected from one.

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ErrInNodeFolder means that a file cannot be staged, because it would be in one of [ContainerSpec.NodeFolders].
var ErrInNodeFolder = errors.New("leads through a link into a mount")

// locateNodeFolders finds where the node's folders are mounted in this image. The dispatcher has refused
// files that are in one as the request names them, but the image's links can still lead a file there.
func (p *planner) locateNodeFolders() error {
	if len(p.spec.NodeFolders) == 0 {
		return nil
	}
	p.nodeFolders = pathSet{}
	for _, target := range p.spec.NodeFolders {
		located, err := p.locate(target)
		if err != nil {
			return err
		}
		p.nodeFolders[located] = true
	}

	staged := slices.Concat(p.area.files.Volumes, slices.Sorted(maps.Keys(p.streams)))
	for _, input := range p.area.files.Inputs {
		staged = append(staged, input.Path)
	}
	for _, name := range staged {
		located, err := p.area.realPath(name)
		if err == nil && p.nodeFolders.covers(located) {
			return fmt.Errorf("%s %w, at %s; choose another path for one of them", name, ErrInNodeFolder, located)
		}
	}
	return nil
}

// notCollected returns the paths that are not to be copied out of the container.
func (v *View) notCollected() pathSet {
	if v.nodeFolders == nil {
		return v.mounted
	}
	all := maps.Clone(v.mounted)
	maps.Copy(all, v.nodeFolders)
	return all
}

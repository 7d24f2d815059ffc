package stage

// This file handles the paths that an image declares with VOLUME.

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// A volumeMount shows a path of the area at the path that the image declares as a volume.
type volumeMount struct{ name, declared string }

// locateImageVolumes finds the image's volumes, and adds to the area those that may get
// outputs. The engine would keep such a volume's files where outputs are not looked for.
func (p *planner) locateImageVolumes() error {
	for _, declared := range p.spec.ImageVolumes {
		volume, err := p.locate(declared)
		if err != nil {
			return err
		}
		if !container.CanStage(volume) {
			continue
		}
		p.imageVolumes[volume] = true

		isInOutput := p.outputs.covers(volume)
		if isInOutput {
			p.require(volume, mayDoAll)
		}
		if isInOutput || p.hasOutputIn(volume) {
			if err := p.area.MakeFolder(volume); err != nil {
				return wrapFileError(err, "the image's volume %s could not be made", declared)
			}
		}
	}
	return nil
}

func (p *planner) hasOutputIn(folder string) bool {
	for output := range p.outputs {
		if isWithin(output, folder) {
			return true
		}
	}
	return false
}

// replaceImageVolumes mounts a part of the area at each of the image's volumes that is in a mount. Without
// that, the engine would mount a volume of its own on top, which would hide inputs and lose outputs.
func (p *planner) replaceImageVolumes() error {
	for _, declared := range p.spec.ImageVolumes {
		declared = path.Clean("/" + declared)
		volume, err := p.area.realPath(declared)
		if err != nil {
			return err
		}
		if !p.mounted.covers(volume) || p.nodeFolders.covers(volume) {
			continue
		}

		// The request's own volume begins empty, whatever the image has.
		isRequested := slices.ContainsFunc(p.area.files.Volumes, func(v string) bool { return path.Clean(v) == declared })
		if !isRequested && !p.seededFolders.covers(volume) {
			if err := p.seedVolume(volume); err != nil {
				return wrapFileError(err, "the image's volume %s could not be made", declared)
			}
		}
		if err := p.area.makeMountPoint(volume); err != nil {
			return wrapFileError(err, "the image's volume %s could not be made", declared)
		}

		// The engine leaves out its own volume only if a mount has the name that the image declares.
		replacement := volumeMount{name: volume, declared: declared}
		if !slices.Contains(p.volumeMounts, replacement) {
			p.volumeMounts = append(p.volumeMounts, replacement)
		}
	}
	return nil
}

// makeMountPoint creates a folder, unless a regular file is at its path.
func (a *Area) makeMountPoint(name string) error {
	info, err := a.stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return a.MakeFolder(name)
	}
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return errors.New("an earlier executor left a pipe or a device there")
	}
	return err
}

// seedVolume seeds a volume of the image that is inside a folder which hides the image's other files.
func (p *planner) seedVolume(volume string) error {
	inImage, err := p.spec.Image.Describe(volume)
	if err != nil || !inImage.isFolder() {
		return err
	}
	if err := p.area.makeMountPoint(volume); err != nil {
		return err
	}
	if info, err := p.area.stat(volume); err != nil || !info.IsDir() {
		return err
	}

	if err := p.useImageAttributes(volume, inImage); err != nil {
		return err
	}
	return p.seed(volume)
}

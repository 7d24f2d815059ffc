package stage

// This file gives a container's user the permissions that it needs in the image's folders, and no more.

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// allowWriting makes sure that the user can write an output.
func (p *planner) allowWriting(name string) error {
	reached, inImage, err := p.walkImage(name)
	if err != nil {
		return err
	}
	if inImage.isFolder() && reached == name {
		p.require(name, mayDoAll)
		return nil
	}

	// The area's folders directly under the root are mounted, so the user has nothing to create there.
	if info, err := p.area.stat(name); err == nil && info.IsDir() && path.Dir(name) == "/" {
		return nil
	}

	// The output is made in the nearest folder above it that exists. If that is the area's own, it allows everything already.
	parent := path.Dir(name)
	for !p.area.exists(parent) && !isWithin(reached, parent) {
		parent = path.Dir(parent)
	}
	p.require(parent, mayDoAll)

	// The image's own file would belong to somebody else, so the user gets a copy to overwrite.
	isImageFile := reached == name && inImage.Exists && inImage.Mode.IsRegular()
	if isImageFile && !p.area.exists(name) {
		c := collector{area: p.area, archive: p.spec.Image.Archive}
		return wrapFileError(c.copyOut(name), "the image's file %s could not be copied", name)
	}
	return nil
}

// require records that the user must have some permissions in a folder, and must be able to reach it.
func (p *planner) require(folder string, permissions fs.FileMode) {
	p.required[folder] |= permissions
	for folder != "/" {
		folder = path.Dir(folder)
		p.required[folder] |= maySearch
	}
}

// withRequiredPermissions returns the attributes of one of the image's folders,
// with any permissions added that the user needs there.
func (p *planner) withRequiredPermissions(folder Attributes, hasEntries bool) Attributes {
	added := p.user.lacks(p.required[folder.Path], folder.Mode, folder.Owner)
	folder.Mode |= added

	// Being allowed to add an output must not let the user remove the image's files.
	const writeByNonOwners = mayWrite<<groupShift | mayWrite
	addsWriting := added&writeByNonOwners != 0
	if addsWriting && hasEntries && !p.plainOutputs.covers(folder.Path) {
		folder.Mode |= fs.ModeSticky
	}
	return folder
}

// attributesOf returns the owner and mode that the image gives a folder.
func (p *planner) attributesOf(folder string, inImage ImageFile) (Attributes, error) {
	owner, err := p.spec.Image.TrueOwner(folder, inImage.ArchivedOwner)
	return Attributes{Path: folder, Owner: owner, Mode: inImage.Mode}, err
}

// useImageAttributes makes a folder of the area look like the image's, over which it will be mounted.
func (p *planner) useImageAttributes(folder string, inImage ImageFile) error {
	attributes, err := p.attributesOf(folder, inImage)
	if err != nil {
		return err
	}

	// A volume or an input folder is the user's, so the image's attributes apply only if they allow as much.
	if p.hidesImage[folder] && p.user.lacks(mayDoAll, attributes.Mode, attributes.Owner) != 0 {
		return nil
	}
	p.require(folder, maySearch)
	p.fromImage[folder] = p.withRequiredPermissions(attributes, inImage.HasEntries)
	return nil
}

// widenFolderModes adds the permissions that the user needs in the folders that are not mounted.
func (p *planner) widenFolderModes() error {
	if p.user.UID == 0 {
		return nil
	}

	for _, folder := range slices.Sorted(maps.Keys(p.required)) {
		isSystemFolder := folder != "/" && !container.CanStage(folder)
		if isSystemFolder || p.mounted.covers(folder) || p.nodeFolders.covers(folder) {
			continue
		}
		inImage, err := p.spec.Image.Describe(folder)
		if err != nil {
			return err
		}

		// Finding the owner can be slow, and does not matter if all three classes have the permissions.
		required := p.required[folder]
		forEverybody := required<<ownerShift | required<<groupShift | required
		allowsEverybody := inImage.Mode&forEverybody == forEverybody
		if !inImage.isFolder() || allowsEverybody {
			continue
		}
		attributes, err := p.attributesOf(folder, inImage)
		if err != nil {
			return err
		}

		widened := p.withRequiredPermissions(attributes, inImage.HasEntries)
		if widened.Mode != attributes.Mode {
			widened.ModTime = time.Now()
			p.widened = append(p.widened, widened)
		}
	}
	return nil
}

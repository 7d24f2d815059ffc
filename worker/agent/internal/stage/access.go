package stage

// This file gives a container's user the permissions that it needs in the image's folders, and no more.

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// locateOutputs finds where the outputs are in this image, and makes sure that the user can write them.
func (p *planner) locateOutputs() error {
	for _, output := range p.area.possibleOutputs() {
		if err := p.locateOutput(output); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) locateOutput(output container.Output) error {
	name, err := p.locate(p.area.outputRoot(output))
	if err != nil {
		return err
	}
	p.outputs[name] = true
	if !isPattern(output) {
		p.plainOutputs[name] = true
	}

	if p.user.UID != 0 && !p.streams[name] {
		if err := p.allowWriting(name); err != nil {
			return err
		}
	}
	if isPattern(output) {
		return nil
	}
	return p.locateLinkedOutputs(name)
}

// locateLinkedOutputs treats as an output each place that the image's own links in an output
// folder lead to. With a link from /data/logs to /var/log/app, the logs are part of /data.
func (p *planner) locateLinkedOutputs(folder string) error {
	inImage, err := p.describe(folder)
	if err != nil || !inImage.HasEntries || p.replacing[folder] {
		return err
	}
	links, err := p.setting.Image.LinksOutOf(folder)
	if err != nil {
		return err
	}

	for _, link := range links {
		// The link will be copied out as it is, so the area needs every link that its text leads through.
		_, textErr := p.locate(link.Target)
		target, err := p.locate(link.Path)
		if err := errors.Join(textErr, err); err != nil {
			return err
		}
		// A link to a folder above itself is a loop, which is not stored.
		if !container.CanStage(target) || isWithin(link.Path, target) || p.plainOutputs.covers(target) {
			continue
		}

		linked := container.Output{Path: target}
		p.linkedOutputs = append(p.linkedOutputs, linked)
		if err := p.locateOutput(linked); err != nil {
			return err
		}
	}
	return nil
}

// allowWriting makes sure that the user can write an output.
func (p *planner) allowWriting(name string) error {
	reached, inImage, err := p.walkImage(name)
	if err != nil {
		return err
	}
	if inImage.isFolder() && reached == name {
		p.need(name, mayDoAll)
		return nil
	}

	// The output is made in the nearest folder above it that exists. A folder of the area's own needs nothing.
	parent := path.Dir(name)
	for !p.area.exists(parent) && !isWithin(reached, parent) {
		parent = path.Dir(parent)
	}
	p.need(parent, mayDoAll)

	// The image's own file would belong to somebody else, so the user gets a copy to overwrite.
	isImageFile := reached == name && inImage.Exists && inImage.Mode.IsRegular()
	if isImageFile && !p.area.exists(name) {
		c := collector{area: p.area, archive: p.setting.Image.Archive}
		return wrapFileError(c.copyOut(name), "the image's file %s could not be copied", name)
	}
	return nil
}

// need records that the user must have some permissions in a folder, and must be able to reach it.
func (p *planner) need(folder string, permissions fs.FileMode) {
	p.needs[folder] |= permissions
	for folder != "/" {
		folder = path.Dir(folder)
		p.needs[folder] |= maySearch
	}
}

// withNeeds returns the attributes of one of the image's folders, with any permissions added that the user needs there.
func (p *planner) withNeeds(folder Attributes, hasEntries bool) Attributes {
	added := p.user.lacks(p.needs[folder.Path], folder.Mode, folder.Owner)
	folder.Mode |= added

	// Being allowed to add an output must not let the user remove the image's files.
	const writeByOthers = mayWrite<<3 | mayWrite
	if added&writeByOthers != 0 && hasEntries && !p.plainOutputs.covers(folder.Path) {
		folder.Mode |= fs.ModeSticky
	}
	return folder
}

// attributesOf returns the owner and mode that the image gives a folder.
func (p *planner) attributesOf(folder string, inImage ImageFile) (Attributes, error) {
	owner, err := p.setting.Image.TrueOwner(folder, inImage.ArchivedOwner)
	return Attributes{Path: folder, Owner: owner, Mode: inImage.Mode}, err
}

// takeAttributes makes a folder of the area look like the image's, over which it will be mounted.
func (p *planner) takeAttributes(folder string, inImage ImageFile) error {
	attributes, err := p.attributesOf(folder, inImage)
	if err != nil {
		return err
	}

	// A volume or an input folder is the user's, so the image's attributes apply only if they allow as much.
	if p.replacing[folder] && p.user.lacks(mayDoAll, attributes.Mode, attributes.Owner) != 0 {
		return nil
	}
	p.need(folder, maySearch)
	p.fromImage[folder] = p.withNeeds(attributes, inImage.HasEntries)
	return nil
}

// openFolders adds the permissions that the user needs in the folders that are not mounted.
func (p *planner) openFolders() error {
	if p.user.UID == 0 {
		return nil
	}

	for _, folder := range slices.Sorted(maps.Keys(p.needs)) {
		isSystemFolder := folder != "/" && !container.CanStage(folder)
		if isSystemFolder || p.mounted.covers(folder) {
			continue
		}
		inImage, err := p.setting.Image.Describe(folder)
		if err != nil {
			return err
		}

		// Finding the owner can be slow, and does not matter if all three classes have the permissions.
		const eachClass = 0o111
		allowsEverybody := p.needs[folder]*eachClass&^inImage.Mode == 0
		if !inImage.isFolder() || allowsEverybody {
			continue
		}
		attributes, err := p.attributesOf(folder, inImage)
		if err != nil {
			return err
		}

		opened := p.withNeeds(attributes, inImage.HasEntries)
		if opened.Mode != attributes.Mode {
			opened.ModTime = time.Now()
			p.opened = append(p.opened, opened)
		}
	}
	return nil
}

package stage

// This file finds where the paths that a request names are in one image, whose links may lead them elsewhere.

import (
	"errors"
	"path"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// locateStaged finds where the volumes, the inputs, the streams and the working folder are in this image.
func (p *planner) locateStaged() error {
	wholeFolders := slices.Clone(p.area.files.Volumes)
	parents := pathSet{}
	for i, input := range p.area.files.Inputs {
		if p.area.record.Inputs[i] == wire.Folder {
			wholeFolders = append(wholeFolders, input.Path)
		} else {
			parents[path.Dir(path.Clean(input.Path))] = true
		}
	}

	// A folder must come before those inside it, because it hides the image's links on the way to them.
	slices.Sort(wholeFolders)
	for _, folder := range wholeFolders {
		located, err := p.locate(folder)
		if err != nil {
			return err
		}
		p.hidesImage[located] = true
	}
	for folder := range parents {
		if _, err := p.locate(folder); err != nil {
			return err
		}
	}

	for _, executor := range p.area.executors {
		for _, name := range []string{executor.Stdout, executor.Stderr} {
			if name == "" {
				continue
			}
			located, err := p.locate(name)
			if err != nil {
				return err
			}
			p.streams[located] = true
		}
	}
	return p.locateWorkdir()
}

// locateWorkdir makes sure that the user can write to the working folder, unless the image has files in it.
func (p *planner) locateWorkdir() error {
	if !container.CanStage(p.spec.Workdir) {
		return nil
	}
	workdir, err := p.locate(p.spec.Workdir)
	if err != nil {
		return err
	}

	inImage, err := p.describe(workdir)
	if !inImage.HasEntries {
		p.require(workdir, mayDoAll)
	}
	return err
}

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
	if err != nil || !inImage.HasEntries || p.hidesImage[folder] {
		return err
	}
	links, err := p.spec.Image.LinksOutOf(folder)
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
		isLoop := isWithin(link.Path, target) // A link to a folder above itself is not stored.
		if !container.CanStage(target) || isLoop || p.plainOutputs.covers(target) {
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

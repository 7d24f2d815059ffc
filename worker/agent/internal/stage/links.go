package stage

// This file handles the image's symbolic links. If /data is a link to /mnt/data, then a
// file staged at /data/x must be found at /mnt/data/x too, and the other way round. So the
// area mirrors such a link: its files move to where the link leads, and it gets the same link.

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-dispatch/berth/lib/container"
)

// maxLinks is how many links one path may lead through, as on Linux.
const maxLinks = 40

// nowhere stands for where a loop of links leads. Any path at which nothing can be staged would do.
const nowhere = "/proc"

// locate returns where a path leads in the container. It mirrors each of the image's links on the way.
func (p *planner) locate(name string) (string, error) {
	for range maxLinks {
		located, err := p.area.realPath(name)
		if errors.Is(err, syscall.ELOOP) {
			break
		}
		if err != nil {
			return "", err
		}

		link, inImage, err := p.walkImage(located)
		if err != nil || !p.shouldMirror(link, inImage.LinkTarget) {
			return located, err
		}
		if err := p.area.mirror(link, inImage.LinkTarget); err != nil {
			return "", wrapFileError(err, "the image's link %s could not be followed", link)
		}
	}
	return nowhere, nil
}

// walkImage follows a path through the image's folders. It returns the first path on the
// way at which it cannot go on, and what the container will find of the image there.
func (p *planner) walkImage(name string) (reached string, inImage ImageFile, err error) {
	reached = "/"
	inImage = ImageFile{Exists: true, Mode: fs.ModeDir, HasEntries: true}
	if !container.CanStage(name) {
		return reached, inImage, nil
	}

	for element := range strings.SplitSeq(name[1:], "/") {
		isDeadEnd := !inImage.HasEntries || p.hidesImage[reached]
		if err != nil || isDeadEnd {
			break
		}
		reached = path.Join(reached, element)
		inImage, err = p.spec.Image.Describe(reached)
	}
	return reached, inImage, err
}

// describe returns what the container will find of the image at a path that has been located.
func (p *planner) describe(name string) (ImageFile, error) {
	reached, inImage, err := p.walkImage(name)
	if reached != name {
		return ImageFile{}, err
	}
	return inImage, err
}

// shouldMirror reports whether the area needs a copy of the image's link. target is empty if the path is not a link.
func (p *planner) shouldMirror(link, target string) bool {
	if !container.CanStage(target) || isWithin(target, link) {
		return false
	}
	// A staged file takes the place of a link.
	info, err := p.area.root.Lstat(relative(link))
	return err != nil || info.IsDir()
}

// mirror moves whatever the area has at link to target, and makes link a link to it.
func (a *Area) mirror(link, target string) error {
	destination, err := a.realPath(target)
	if err != nil {
		return err
	}
	if isWithin(destination, link) {
		return syscall.ELOOP
	}
	if a.exists(link) {
		if err := a.moveInto(link, destination); err != nil {
			return err
		}
	}

	// A relative link also works for a plain process, which sees the area inside the node's file system.
	text, err := filepath.Rel(path.Dir(link), target)
	if err != nil {
		return err
	}
	a.mirrors[link] = target
	return a.unpackSymlink(link, text)
}

// moveInto renames a path. If both paths are folders, it merges the first into the second.
func (a *Area) moveInto(from, to string) error {
	if err := a.MakeFolder(path.Dir(to)); err != nil {
		return err
	}
	fromInfo, err := a.root.Lstat(relative(from))
	if err != nil {
		return err
	}
	toInfo, err := a.root.Lstat(relative(to))
	if err != nil || !fromInfo.IsDir() || !toInfo.IsDir() {
		if err := a.root.Rename(relative(from), relative(to)); err != nil {
			return err
		}
		// Renaming does nothing if the two are hard links to one file.
		return a.root.RemoveAll(relative(from))
	}

	entries, err := a.readEntries(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := a.moveInto(path.Join(from, entry.Name()), path.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return a.root.Remove(relative(from))
}

// dropStaleMirrors replaces each link that was mirrored from an earlier executor's image, and
// that this image lacks. The files must then be under both names, so they get hard links.
func (p *planner) dropStaleMirrors() error {
	a := p.area
	for _, link := range slices.Sorted(maps.Keys(a.mirrors)) {
		inImage, err := p.describe(link)
		if err != nil {
			return err
		}
		if inImage.LinkTarget == a.mirrors[link] {
			continue
		}

		delete(a.mirrors, link)
		target, err := a.realPath(link)
		if err != nil || isWithin(link, target) || !a.isLink(link) {
			continue // An executor has put something else there.
		}
		if err := a.root.Remove(relative(link)); err != nil {
			return err
		}
		if err := a.linkTree(target, link); err != nil {
			return wrapFileError(err, "%s could not be kept for the next image", link)
		}
	}
	return nil
}

// linkTree makes whatever the area has at from appear at to as well.
func (a *Area) linkTree(from, to string) error {
	return a.walkEntries(from, func(name string, info fs.FileInfo) error {
		copyName := to + strings.TrimPrefix(name, from)
		if info.IsDir() {
			return a.MakeFolder(copyName)
		}
		return a.root.Link(relative(name), relative(copyName))
	})
}

func (a *Area) isLink(name string) bool {
	info, err := a.root.Lstat(relative(name))
	return err == nil && info.Mode().Type() == fs.ModeSymlink
}

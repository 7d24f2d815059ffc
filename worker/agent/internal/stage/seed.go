package stage

// This file seeds a folder: it copies the image's files into the area, so that mounting the folder does not hide them.

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
)

// A seededFile is a file, folder or link that was copied from the image, as it was just after that.
type seededFile struct {
	name string
	info fs.FileInfo
}

// seed copies the contents of one of the image's folders into the area. It replaces nothing that is staged.
func (p *planner) seed(folder string) error {
	p.seededFolders[folder] = true
	content, err := p.spec.Image.Archive(folder)
	if err != nil || content == nil {
		return err
	}
	defer content.Close()

	archive := tar.NewReader(content)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = p.seedEntry(folder, header, archive)
		}
		if err != nil {
			return wrapFileError(err, "the image's files in %s could not be copied", folder)
		}
	}
}

func (p *planner) seedEntry(folder string, header *tar.Header, content io.Reader) error {
	name := entryPath(folder, header.Name)
	if name == folder || !p.canSeedIn(path.Dir(name), folder) {
		return nil
	}

	staged, err := p.area.root.Lstat(relative(name))
	if err == nil {
		if staged.IsDir() && header.Typeflag == tar.TypeDir && !p.hidesImage[name] {
			p.require(name, maySearch)
			return p.useSeededAttributes(name, header)
		}
		return nil
	}
	if p.area.seededOutputs[name] {
		return nil // An earlier executor removed it, so it must not be stored.
	}

	if header.Typeflag == tar.TypeLink {
		err = p.seedHardLink(name, entryPath(folder, header.Linkname))
	} else {
		err = p.area.unpack(header, name, content)
	}
	if err != nil {
		return err
	}

	info, err := p.area.root.Lstat(relative(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It is a device or a named pipe.
	}
	if err != nil {
		return err
	}
	p.seeded = append(p.seeded, seededFile{name: name, info: info})
	return p.useSeededAttributes(name, header)
}

func (p *planner) seedHardLink(name, target string) error {
	if seeded, ok := p.fromImage[target]; ok && seeded.Mode.IsRegular() {
		return p.area.root.Link(relative(target), relative(name))
	}
	// Something staged has the target's place. An archive of the link alone has the data.
	return collector{area: p.area, archive: p.spec.Image.Archive}.copyOut(name)
}

// canSeedIn reports whether the image's entries of a folder belong in the area, while top is being seeded.
// They do not if a staged file or link has taken the folder's place, or if a volume or an input folder hides them.
func (p *planner) canSeedIn(folder, top string) bool {
	for inside := folder; inside != top; inside = path.Dir(inside) {
		info, err := p.area.root.Lstat(relative(inside))
		if err != nil || !info.IsDir() || p.hidesImage[inside] {
			return false
		}
	}
	return true
}

func (p *planner) useSeededAttributes(name string, header *tar.Header) error {
	owner, err := p.spec.Image.TrueOwner(name, Owner{UID: header.Uid, GID: header.Gid})
	attributes := Attributes{Path: name, Owner: owner, Mode: header.FileInfo().Mode()}
	if attributes.Mode.IsDir() {
		attributes = p.withRequiredPermissions(attributes, true)
	}
	p.fromImage[name] = attributes
	return err
}

// removeSeeded removes the seeded files that the container has not changed, so that the
// next executor sees only its own image. It keeps those that are part of an output.
func (v *View) removeSeeded() {
	a := v.area
	if len(v.seeded) == 0 {
		return
	}
	isOutput := v.outputMatcher()

	for _, seeded := range slices.Backward(v.seeded) {
		if isOutput(seeded.name) {
			a.seededOutputs[seeded.name] = true
			continue
		}

		info, err := a.root.Lstat(relative(seeded.name))
		if err == nil && isUnchanged(seeded.info, info) {
			_ = a.root.Remove(relative(seeded.name)) // This fails for a folder that the container has added to.
		}
	}
	v.seeded = nil
}

func isUnchanged(before, after fs.FileInfo) bool {
	if before.IsDir() {
		return after.IsDir()
	}
	sameType := before.Mode().Type() == after.Mode().Type()
	return sameType && before.Size() == after.Size() && before.ModTime().Equal(after.ModTime())
}

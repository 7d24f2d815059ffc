package stage

// This file chooses the mounts through which one container sees the read-only inputs.

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/wire"
)

// Each mount makes a container slower to start.
const (
	// With more than maxExactMounts, a folder that holds only read-only inputs is mounted whole,
	// although nothing can then be added to it.
	maxExactMounts = 100

	// If more than maxReadOnlyMounts are still needed, the smallest files are copied instead.
	maxReadOnlyMounts = 1000
)

// A readOnlyPart is a file or folder that can be mounted read-only.
type readOnlyPart struct {
	name string
	info fs.FileInfo
}

// A readOnlyFinder walks the area for the read-only parts.
type readOnlyFinder struct {
	*planner

	// inputFolders holds the folders that are read-only inputs.
	inputFolders pathSet

	// writable holds the paths that the request means to be written: outputs, volumes and the other input folders.
	writable pathSet

	// mergesFiles allows any folder to be a part, and not only those of inputFolders.
	mergesFiles bool

	// workdir is where the working folder is. It does not become read-only through mergesFiles.
	workdir string
}

// mountReadOnly moves the read-only inputs out of the area, and records their mounts.
func (p *planner) mountReadOnly() error {
	f, err := p.newReadOnlyFinder()
	if f == nil || err != nil {
		return err
	}
	parts, _, err := f.visitFolder("/", false)
	if err == nil && len(parts) > maxExactMounts {
		f.mergesFiles = true
		parts, _, err = f.visitFolder("/", false)
	}
	if err != nil {
		return err
	}

	if err := os.MkdirAll(p.area.asideDir(), 0o700); err != nil {
		return err
	}
	parts, err = p.copySurplus(parts)
	if err != nil {
		return err
	}

	p.readOnly = map[string]readOnlyMount{}
	for _, part := range parts {
		if err := p.moveAside(part.name, part.info.IsDir()); err != nil {
			return wrapFileError(err, "the read-only input %s could not be mounted", part.name)
		}
	}
	maps.DeleteFunc(p.fromImage, func(name string, _ Attributes) bool { return p.readOnlySource(name) != "" })
	return nil
}

// newReadOnlyFinder returns nil if there are no read-only inputs.
func (p *planner) newReadOnlyFinder() (*readOnlyFinder, error) {
	a := p.area
	var readOnly, writable []string
	for i := range a.files.Inputs {
		input := &a.files.Inputs[i]
		switch {
		case a.record.Inputs[i] != wire.Folder:
		case a.mountsReadOnly(input):
			readOnly = append(readOnly, input.Path)
		default:
			writable = append(writable, input.Path)
		}
	}
	if len(readOnly) == 0 && len(a.readOnly.inodes) == 0 {
		return nil, nil
	}

	f := &readOnlyFinder{planner: p, inputFolders: a.realPaths(readOnly)}
	f.writable = a.realPaths(slices.Concat(writable, a.files.Volumes, []string{tmpFolder}))
	for output := range p.outputs {
		f.writable[output] = true
		if !a.exists(output) {
			f.writable[path.Dir(output)] = true // The command must be able to create it.
		}
	}

	var err error
	f.workdir, err = a.realPath(p.spec.Workdir)
	return f, err
}

// realPaths returns where the paths lead. It leaves out any that lead nowhere.
func (a *Area) realPaths(names []string) pathSet {
	paths := pathSet{}
	for _, name := range names {
		if resolved, err := a.realPath(name); err == nil {
			paths[resolved] = true
		}
	}
	return paths
}

// visitFolder returns the largest read-only parts inside a folder, and reports whether it holds nothing
// else. isInInput says whether the folder above it is part of a read-only input.
func (f *readOnlyFinder) visitFolder(folder string, isInInput bool) (parts []readOnlyPart, isAllReadOnly bool, err error) {
	isInInput = f.inputFolders[folder] || (isInInput && !f.writable[folder])
	entries, err := f.area.readEntries(folder)
	if err != nil {
		return nil, false, err
	}

	isAllReadOnly = !f.writable[folder] && !isManagedByEngine(folder)
	for _, entry := range entries {
		part := readOnlyPart{name: path.Join(folder, entry.Name()), info: entry}
		inside := []readOnlyPart{part}
		isReadOnly := f.area.isReadOnly(entry)
		if entry.IsDir() {
			inside, isReadOnly, err = f.visitFolder(part.name, isInInput)
			if err != nil {
				return nil, false, err
			}
		}

		switch {
		case isReadOnly:
			parts = append(parts, part)
		case entry.IsDir():
			parts = append(parts, inside...)
		}
		isAllReadOnly = isAllReadOnly && isReadOnly
	}

	// A mount of a folder that is not mounted already would hide the image's files.
	canMerge := f.mergesFiles && len(parts) > 0 && folder != f.workdir
	return parts, isAllReadOnly && (isInInput || canMerge) && f.mounted.covers(folder), nil
}

// copySurplus replaces the smallest files with copies if there are too many parts, and returns the rest.
func (p *planner) copySurplus(parts []readOnlyPart) ([]readOnlyPart, error) {
	if len(parts) <= maxReadOnlyMounts {
		return parts, nil
	}
	slices.SortStableFunc(parts, func(x, y readOnlyPart) int { return cmp.Compare(x.info.Size(), y.info.Size()) })

	var kept []readOnlyPart
	copied := 0
	for _, part := range parts {
		if part.info.IsDir() || len(parts)-copied <= maxReadOnlyMounts {
			kept = append(kept, part)
			continue
		}
		if err := p.area.replaceWithCopy(part.name); err != nil {
			return nil, wrapFileError(err, "the read-only input %s could not be copied", part.name)
		}
		copied++
	}

	if copied > 0 {
		p.area.Warnf("%d small read-only inputs are copies that the container can change, because at most %d are mounted "+
			"one by one; put read-only inputs in a folder that holds no other inputs or outputs", copied, maxReadOnlyMounts)
	}
	return kept, nil
}

// readOnlySource returns where a path is on the node if it is in a read-only mount, and otherwise "".
func (v *View) readOnlySource(name string) string {
	for top := name; len(v.readOnly) > 0 && top != "/"; top = path.Dir(top) {
		if m, ok := v.readOnly[top]; ok {
			return m.source + strings.TrimPrefix(name, top)
		}
	}
	return ""
}

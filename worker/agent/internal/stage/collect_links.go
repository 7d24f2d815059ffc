package stage

// This file fetches what the links among the outputs lead to. A tool may write its result
// anywhere and leave only a link in its output folder, and the result must outlive the container.

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/berth-dispatch/berth/lib/container"
)

// A linkFollower walks the outputs as storing them will, and fetches what that would miss.
type linkFollower struct {
	collector
	imageVolumes pathSet

	// added returns the paths that the container has added to its image.
	added func() pathSet

	// walked holds the folders that have been walked, by their paths without links.
	walked pathSet

	// missedFolder is set if a folder was closed to the agent, and so may have links that were not seen.
	missedFolder bool
}

// collectLinkTargets copies out what the links in the outputs lead to, if only the container has it.
func (v *View) collectLinkTargets(c collector, stopped StoppedContainer) error {
	f := &linkFollower{collector: c, imageVolumes: v.imageVolumes, walked: pathSet{}}
	f.added = sync.OnceValue(func() pathSet {
		names, err := stopped.AddedPaths()
		if err != nil {
			v.area.Warnf("the container engine could not list the container's files, so links to them are skipped: %v", err)
		}
		added := pathSet{}
		for _, name := range names {
			added[name] = true
		}
		return added
	})

	for _, output := range v.area.possibleOutputs() {
		if err := f.visitOutput(output); err != nil {
			return wrapFileError(err, "the output %s could not be copied out of the container", output.Path)
		}
	}

	// A link that was not seen may lead to any of the files that were copied in.
	if f.missedFolder {
		return c.refresh(slices.Sorted(maps.Keys(c.stale)))
	}
	return nil
}

func (f *linkFollower) visitOutput(output container.Output) error {
	if !isPattern(output) {
		return f.visit(path.Clean(output.Path))
	}

	var errs firstError
	matches, searchErr := f.area.globFetching(context.Background(), output, func(name string) {
		_, err := f.follow(name)
		errs.add(err)
	})
	f.missedFolder = f.missedFolder || searchErr != nil

	for _, match := range matches {
		errs.add(f.visit(match))
	}
	return errs.err
}

// visit fetches what a path leads to, and goes on inside if that is a folder.
func (f *linkFollower) visit(name string) error {
	target, err := f.follow(name)
	if err != nil || target == "" || f.walked[target] {
		return err
	}
	f.walked[target] = true

	entries, err := f.area.readDir(target)
	f.missedFolder = f.missedFolder || errors.Is(err, fs.ErrPermission)

	hasWholeTarget := f.mounted.covers(target) || f.fetched.covers(target)
	if err == nil && !hasWholeTarget && f.area.isLink(name) {
		f.area.Warnf("%s is a link to the image's folder %s, of which only the staged files were stored; "+
			"to get all of it, make that folder an output", name, target)
	}

	for _, entry := range entries {
		child := path.Join(target, entry.Name())
		if entry.Type().IsRegular() && !f.stale[child] {
			continue
		}
		if err := f.visit(child); err != nil {
			return err
		}
	}
	return nil
}

// follow returns where a path leads, once that is in the area. It returns "" if the links cannot be followed.
func (f *linkFollower) follow(name string) (string, error) {
	// What is fetched may be another link.
	for range maxLinks {
		target, err := f.area.realPath(name)
		if err != nil {
			f.missedFolder = f.missedFolder || errors.Is(err, fs.ErrPermission)
			return "", nil // Storing the output will report this.
		}

		isThroughLink := target != name
		needsFetching := f.stale[target] || (isThroughLink && f.isOnlyInContainer(target))
		if !needsFetching {
			return target, nil
		}
		if err := f.copyOut(target); err != nil {
			return "", err
		}
		f.fetched[target] = true
	}
	return "", nil
}

// isOnlyInContainer reports whether the container may have made something at a path, which the area lacks.
// The image's own files do not count: a link to one of its folders could bring in most of the image.
func (f *linkFollower) isOnlyInContainer(name string) bool {
	if !container.CanStage(name) || f.mounted.covers(name) || f.fetched.covers(name) {
		return false
	}
	if info, err := f.area.stat(name); err == nil && info.Mode().IsRegular() {
		return false // A pattern has matched it.
	}
	top, _, _ := strings.Cut(name[1:], "/")
	if isManagedByEngine("/" + top) {
		return false // Some of the files there are copies of the node's.
	}

	// An engine does not list what is in its own volumes.
	return f.imageVolumes.covers(name) || f.added().covers(name)
}

package stage

// This file keeps read-only inputs from being changed. Each of their files is a hard link to one in
// the node's cache, which other owners' containers may be reading.
//
// While no container runs, the links are in the area like any other input, so that they can be
// found as outputs or as stdin. For as long as a container can write to the area, they are moved to a
// folder beside it, and are mounted read-only from there. No writable mount ever leads to one.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// readOnlyFiles is what an [Area] knows of its read-only inputs.
type readOnlyFiles struct {
	isEnabled bool

	// inodes identifies the files, since following an image's links can move them or give
	// them second names. mu guards it while the inputs are fetched.
	mu     sync.Mutex
	inodes map[uint64]bool

	// lostErr is set if one could not be put back. Its empty mount point must not pass for it.
	lostErr error
}

func (a *Area) mountsReadOnly(input *container.Input) bool {
	return input.IsReadOnly() && a.readOnly.isEnabled
}

func inodeOf(info fs.FileInfo) uint64 {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return 0
	}
	return stat.Ino
}

// isReadOnly reports whether a file in the area belongs to a read-only input.
func (a *Area) isReadOnly(info fs.FileInfo) bool {
	a.readOnly.mu.Lock()
	defer a.readOnly.mu.Unlock()
	return info.Mode().IsRegular() && a.readOnly.inodes[inodeOf(info)]
}

// linkReadOnly makes a file of the cache appear at a path in the area, and returns its size.
func (a *Area) linkReadOnly(ctx context.Context, cached, name string) (int64, error) {
	if err := a.MakeFolder(path.Dir(name)); err != nil {
		return 0, err
	}
	// No command has run yet, so the area has no links that could lead this path elsewhere.
	err := os.Link(cached, a.HostPath(name))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		// The file may have as many links as its file system allows.
		err = a.copyWithAttributes(ctx, cached, name)
	}
	if err != nil {
		return 0, err
	}
	info, err := a.root.Lstat(relative(name))
	if err != nil {
		return 0, err
	}

	a.readOnly.mu.Lock()
	defer a.readOnly.mu.Unlock()
	if a.readOnly.inodes == nil {
		a.readOnly.inodes = map[uint64]bool{}
	}
	a.readOnly.inodes[inodeOf(info)] = true
	return info.Size(), nil
}

func (a *Area) copyWithAttributes(ctx context.Context, hostPath, name string) error {
	info, err := os.Stat(hostPath)
	if err != nil {
		return err
	}
	if err := a.copyIn(ctx, hostPath, name, new(Progress)); err != nil {
		return err
	}
	return errors.Join(a.root.Chmod(relative(name), info.Mode()), a.root.Chtimes(relative(name), time.Time{}, info.ModTime()))
}

// asideDir is the folder beside the area in which read-only inputs are while a container runs.
func (a *Area) asideDir() string { return a.root.Name() + "-read-only" }

// A readOnlyMount is a file or folder that has been moved out of the area.
type readOnlyMount struct {
	source string

	// mountPoint is the empty file or folder that has its place. It is nil if that could not be made.
	mountPoint fs.FileInfo
}

// moveAside moves a file or folder out of the area, and leaves a mount point for it.
func (v *View) moveAside(name string, isFolder bool) error {
	a := v.area
	m := readOnlyMount{source: filepath.Join(a.asideDir(), strconv.Itoa(len(v.readOnly)))}
	if err := os.Rename(a.HostPath(name), m.source); err != nil {
		return err
	}

	var err error
	if isFolder {
		err = a.root.Mkdir(relative(name), 0o755)
	} else {
		err = a.root.WriteFile(relative(name), nil, 0o644)
	}
	if err == nil {
		m.mountPoint, err = a.root.Lstat(relative(name))
	}
	v.readOnly[name] = m
	return err
}

// replaceWithCopy gives the area a copy of a read-only file in its place, which the container may change.
func (a *Area) replaceWithCopy(name string) error {
	original := filepath.Join(a.asideDir(), "original")
	if err := os.Rename(a.HostPath(name), original); err != nil {
		return err
	}
	err := errors.Join(a.copyWithAttributes(context.Background(), original, name), os.Remove(original))
	if err != nil {
		a.readOnly.lostErr = wrapFileError(err, "the read-only input %s could not be copied", name)
	}
	return err
}

// restoreReadOnly moves the read-only inputs back into the area.
func (v *View) restoreReadOnly() {
	a := v.area
	// A container cannot move a mount point, but can rename a folder above it.
	findMoved := sync.OnceValue(a.pathsByInode)

	for name, m := range v.readOnly {
		place := name
		if !a.isAt(name, m.mountPoint) && m.mountPoint != nil {
			place = findMoved()[inodeOf(m.mountPoint)]
		}

		err := errors.New("its mount point is gone")
		if a.isAt(place, m.mountPoint) {
			err = a.root.RemoveAll(relative(place))
		}
		if err == nil {
			err = os.Rename(m.source, a.HostPath(place))
		}
		if err != nil && a.readOnly.lostErr == nil {
			a.readOnly.lostErr = fmt.Errorf("the read-only input %s could not be put back after a command: %w", name, err)
		}
	}
	v.readOnly = nil
}

// isAt reports whether a path leads to the given file or folder, through no links.
func (a *Area) isAt(name string, wanted fs.FileInfo) bool {
	resolved, err := a.realPath(name)
	if err != nil || resolved != name {
		return false
	}
	info, err := a.root.Lstat(relative(name))
	return err == nil && os.SameFile(info, wanted)
}

// pathsByInode returns a path for everything in the area that the agent can reach.
func (a *Area) pathsByInode() map[uint64]string {
	paths := map[uint64]string{}
	_ = a.walkEntries("/", func(name string, info fs.FileInfo) error {
		paths[inodeOf(info)] = name
		return nil
	})
	return paths
}

// Package folder checks that a node has a folder which a container is to mount.
//
// A shared file system can be absent in three ways: its folder does not exist,
// its mount point exists with nothing mounted on it, or its server does not answer.
package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/singleflight"
)

// A Checker looks at folders. It is safe for concurrent use.
type Checker struct {
	// A call to a hung file system cannot be interrupted. Later checks of that
	// folder wait for the same call, so that they do not each hold a thread for ever.
	calls singleflight.Group

	// Tests change these.
	timeout time.Duration
	fstab   string
}

// NewChecker returns a Checker for this machine.
func NewChecker() *Checker { return &Checker{timeout: 20 * time.Second, fstab: "/etc/fstab"} }

// A Submount is a file system that is mounted inside a folder.
type Submount struct {
	// Path is its absolute path, with no links in it, and Relative is its path from the folder.
	Path, Relative string
}

// Check returns the file systems that are mounted inside a folder, with parents first. If the
// folder cannot be used, the error completes a sentence that begins with the folder's path.
//
// An empty folder on the root file system is taken for a bare mount point, unless mayBeEmpty is set.
func (c *Checker) Check(ctx context.Context, path string, mayBeEmpty bool) ([]Submount, error) {
	done := c.calls.DoChan(path, func() (any, error) { return c.inspect(path, mayBeEmpty) })
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(c.timeout):
		return nil, fmt.Errorf("does not answer within %s", c.timeout)
	case result := <-done:
		submounts, _ := result.Val.([]Submount)
		return submounts, result.Err
	}
}

func (c *Checker) inspect(path string, mayBeEmpty bool) ([]Submount, error) {
	// This comes first, because opening a folder is what mounts an automatic mount.
	isEmpty, err := isEmptyFolder(path)
	if err != nil {
		return nil, describe(err)
	}
	realPath, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, describe(err)
	}
	mounted, err := mountPoints()
	if err != nil {
		return nil, fmt.Errorf("cannot be checked, because the node's mounts cannot be listed: %w", err)
	}

	holdsFolder := func(point string) bool { return point != "/" && isWithin(realPath, point) }
	for _, point := range c.expectedMountPoints() {
		if holdsFolder(point) && !slices.Contains(mounted, point) {
			return nil, fmt.Errorf("is not mounted: /etc/fstab has a file system for %s, but none is there", point)
		}
	}
	if isEmpty && !mayBeEmpty && !slices.ContainsFunc(mounted, holdsFolder) {
		return nil, errors.New("is an empty folder on the root disk, so its file system is taken not to be mounted")
	}
	return submountsOf(realPath, mounted), nil
}

func isEmptyFolder(path string) (bool, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrPermission) {
		// A container's user may be let in where the agent is not, as on a server that distrusts root.
		_, err = os.Stat(path)
		return false, err
	}
	if err != nil {
		return false, err
	}
	defer dir.Close()

	_, err = dir.Readdirnames(1)
	if errors.Is(err, io.EOF) {
		return true, nil
	}
	return false, err
}

func describe(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("does not exist")
	case errors.Is(err, syscall.ENOTDIR):
		return errors.New("is not a folder")
	default:
		return fmt.Errorf("cannot be read: %w", err)
	}
}

// mountPoints returns each path on which something is mounted, in order.
func mountPoints() ([]string, error) {
	mounts, err := mountinfo.GetMounts(nil)
	var points []string
	for _, m := range mounts {
		points = append(points, m.Mountpoint)
	}
	slices.Sort(points)
	return slices.Compact(points), err
}

// expectedMountPoints returns the mount points in fstab. A machine need not have that file.
func (c *Checker) expectedMountPoints() []string {
	text, _ := os.ReadFile(c.fstab)
	var points []string
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) >= 2 && !strings.HasPrefix(fields[0], "#") && filepath.IsAbs(fields[1]) {
			points = append(points, filepath.Clean(strings.ReplaceAll(fields[1], `\040`, " ")))
		}
	}
	return points
}

func submountsOf(folder string, mounted []string) []Submount {
	var submounts []Submount
	for _, point := range mounted {
		relative, isInside := strings.CutPrefix(point, folder+"/")
		if !isInside {
			continue
		}
		// The list also has the mounts that a later one has hidden.
		if _, err := os.Lstat(point); !errors.Is(err, fs.ErrNotExist) {
			submounts = append(submounts, Submount{Path: point, Relative: relative})
		}
	}
	return submounts
}

func isWithin(name, folder string) bool { return strings.HasPrefix(name+"/", folder+"/") }

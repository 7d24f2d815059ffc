package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Exists reports which of the locations exist. They are all files, or all
// objects of one bucket. After an error the report covers those that were reached.
// A hung file system can keep it from returning when ctx ends.
//
// A link that leads out of storage.allow counts as nothing, so that it tells nothing of what lies there.
func (a *Access) Exists(ctx context.Context, locations []Location) ([]bool, error) {
	if len(locations) > 0 && locations[0].Bucket != "" {
		return a.objects.exist(ctx, locations)
	}
	var firstErr error
	exists := make([]bool, len(locations))
	start := rand.IntN(len(locations) + 1) // so that checks which run out of time reach them all between them
	for n := range locations {
		if err := ctx.Err(); err != nil {
			return exists, err
		}
		i := (start + n) % len(locations)
		l := locations[i]
		switch _, err := os.Stat(l.Path); {
		case err == nil:
			_, _, err = a.resolve(l)
			exists[i] = err == nil
		case firstErr == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR):
			firstErr = err
		}
	}
	return exists, firstErr
}

// resolve follows the links of a file that need not exist. It returns the file, and
// a folder above it that the operator named. A link may lead to anything that the owner may name.
func (a *Access) resolve(l Location) (base, path string, err error) {
	if path, err = withoutLinks(l.Path); err != nil {
		return "", "", err
	}
	for _, private := range a.private {
		if private, err := withoutLinks(private); err != nil || within(private, path) {
			return "", "", fmt.Errorf("%s leads to a state_dir, which no request may name, whatever storage.allow says", l.Path)
		}
	}
	for _, root := range append([]Location{l}, roots(a.allow, l.owner)...) { // its own first, since another's file system may be slow
		if root.Bucket != "" {
			continue
		}
		base, err := withoutLinks(root.trusted)
		if err != nil || !within(filepath.Join(base, strings.TrimPrefix(root.Root, root.trusted)), path) {
			continue
		}
		if base == path { // the entry names this very file
			base = filepath.Dir(base)
		}
		return base, path, nil
	}
	return "", "", fmt.Errorf("%s leads outside storage.allow", l.Path)
}

// withoutLinks is [filepath.EvalSymlinks] for a path whose end need not exist. It fails on a link to nothing.
func withoutLinks(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	if info, absent := os.Lstat(path); absent == nil && info.Mode()&fs.ModeSymlink != 0 {
		return "", &fs.PathError{Op: "following the link", Path: path, Err: fs.ErrNotExist}
	}
	above, err := withoutLinks(filepath.Dir(path))
	return filepath.Join(above, filepath.Base(path)), err
}

// Open opens a file as [os.OpenFile] does. It makes no folder.
func (a *Access) Open(l Location, flag int) (*os.File, error) {
	file, _, err := a.open(l, flag)
	return file, err
}

func (a *Access) open(l Location, flag int) (*os.File, fs.FileInfo, error) {
	base, path, err := a.resolve(l)
	if err != nil {
		return nil, nil, err
	}
	root, err := os.OpenRoot(base) // it holds even if a link is swapped in now
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	inside, _ := filepath.Rel(base, path) // both are absolute
	file, err := root.OpenFile(inside, flag, 0o644)
	if err != nil {
		return nil, nil, err
	}
	// The root may hold a private folder, or another owner's, which such a link could lead to.
	info, err := file.Stat()
	if err != nil || !isStill(info, path) {
		return nil, nil, errors.Join(fmt.Errorf("%s changed as it was opened", l.Path), file.Close())
	}
	return file, info, nil
}

// isStill reports whether a path that had no links in it has none now, and names what was opened.
func isStill(opened fs.FileInfo, path string) bool {
	again, err := filepath.EvalSymlinks(path)
	named, namedErr := os.Lstat(path)
	return err == nil && namedErr == nil && again == path && os.SameFile(opened, named)
}

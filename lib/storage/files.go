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

// resolve follows the links of a file, whose folder must exist, and returns it and its root.
func (a *Access) resolve(l Location) (root, path string, err error) {
	if path, err = filepath.EvalSymlinks(l.Path); errors.Is(err, fs.ErrNotExist) {
		if _, dangling := os.Lstat(l.Path); dangling != nil {
			path, err = filepath.EvalSymlinks(filepath.Dir(l.Path))
			path = filepath.Join(path, filepath.Base(l.Path))
		}
	}
	if err != nil {
		return "", "", err
	}
	if l.trusted == l.Path { // the entry names this very file
		root = filepath.Dir(path)
	} else if root, err = filepath.EvalSymlinks(l.trusted); err != nil {
		return "", "", err
	}
	allowed := filepath.Join(root, strings.TrimPrefix(l.Root, l.trusted))
	private, err := filepath.EvalSymlinks(a.private)
	if err == nil && (!within(allowed, path) || within(private, path)) {
		err = fmt.Errorf("%s leads outside storage.allow", l.Path)
	}
	return root, path, err
}

// Open opens a file as [os.OpenFile] does. It makes no folder.
func (a *Access) Open(l Location, flag int) (*os.File, error) {
	rootPath, path, err := a.resolve(l)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(rootPath) // it holds even if a link is swapped in now
	if err != nil {
		return nil, err
	}
	defer root.Close()
	inside, _ := filepath.Rel(rootPath, path) // both are absolute
	file, err := root.OpenFile(inside, flag, 0o644)
	if err != nil {
		return nil, err
	}
	// The root may hold the private folder, which such a link could lead to.
	opened, openedErr := file.Stat()
	_, again, err := a.resolve(l)
	named, namedErr := os.Lstat(again)
	if errors.Join(openedErr, err, namedErr) != nil || !os.SameFile(opened, named) {
		return nil, errors.Join(fmt.Errorf("%s changed as it was opened", l.Path), file.Close())
	}
	return file, nil
}

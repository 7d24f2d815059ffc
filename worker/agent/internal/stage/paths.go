package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Every method in this file takes a path as the container sees it, such as "/in/words".

// anyUser is the mode of staged files and folders. An image can run as any user,
// and that user must be able to use them. The area's own folder is private.
const anyUser fs.FileMode = 0o777

// HostPath returns where a container's path is on the node. It does not resolve symbolic links.
func (a *Area) HostPath(name string) string {
	return filepath.Join(a.root.Name(), path.Clean("/"+name))
}

// resolve follows symbolic links as the container would, and returns a path relative to a.root.
func (a *Area) resolve(name string) (string, error) {
	hostPath, err := securejoin.SecureJoin(a.root.Name(), name)
	if err != nil {
		return "", err
	}
	return filepath.Rel(a.root.Name(), hostPath)
}

// stat describes what a path leads to. It returns [fs.ErrNotExist] for every path
// that leads nowhere, including a loop of links and a path through a regular file.
func (a *Area) stat(name string) (fs.FileInfo, error) {
	var info fs.FileInfo
	resolved, err := a.resolve(name)
	if err == nil {
		info, err = a.root.Lstat(resolved)
	}

	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return nil, fs.ErrNotExist
	}
	return info, err
}

// exists reports whether there is anything at a path, even a broken link.
func (a *Area) exists(name string) bool {
	parent, err := a.resolve(path.Dir(path.Clean(name)))
	if err != nil {
		return false
	}
	_, err = a.root.Lstat(path.Join(parent, path.Base(name)))
	return err == nil
}

// readDir lists a folder. It returns [fs.ErrNotExist] if the path is not a folder.
func (a *Area) readDir(name string) ([]fs.DirEntry, error) {
	// Check the type first, because opening a named pipe would block forever.
	info, err := a.stat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fs.ErrNotExist
	}

	resolved, err := a.resolve(name)
	if err != nil {
		return nil, err
	}
	return fs.ReadDir(a.root.FS(), resolved)
}

// MakeFolder creates a folder and any missing parents. Any user may write to the folders that it creates.
func (a *Area) MakeFolder(name string) error {
	resolved, err := a.resolve(name)
	if err != nil {
		return err
	}

	folder := ""
	for element := range strings.SplitSeq(resolved, "/") {
		folder = path.Join(folder, element)

		err := a.root.Mkdir(folder, anyUser)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return err
		}

		// Restore the permissions that the umask removed.
		if err := a.root.Chmod(folder, anyUser); err != nil {
			return err
		}
	}
	return nil
}

// Create creates or truncates a regular file, and creates any missing parents. Any
// user may write to the file and execute it.
func (a *Area) Create(name string) (*os.File, error) {
	if err := a.MakeFolder(path.Dir(path.Clean(name))); err != nil {
		return nil, err
	}
	file, err := a.openRegular(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return nil, err
	}

	// This can fail if a container created the file, since it then has another owner.
	_ = file.Chmod(anyUser)
	return file, nil
}

// Open opens a regular file for reading.
func (a *Area) Open(name string) (*os.File, error) {
	return a.openRegular(name, os.O_RDONLY)
}

// openRegular checks a file's type before opening it, because just opening a device
// or a named pipe can have side effects. Nothing can replace the file between the
// check and the open, since none of the attempt's containers is running at that time.
func (a *Area) openRegular(name string, flag int) (*os.File, error) {
	resolved, err := a.resolve(name)
	if err != nil {
		return nil, err
	}
	if info, err := a.root.Lstat(resolved); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return a.root.OpenFile(resolved, flag, anyUser)
}

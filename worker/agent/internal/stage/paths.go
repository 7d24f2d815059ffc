package stage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Every method in this file takes a path as the container sees it, such as "/in/words".

// anyUser is the mode with which staged files and folders are created. An image can run as
// any user, and that user must be able to use them. The area's own folder is private.
const anyUser fs.FileMode = 0o777

// HostPath returns where a container's path is on the node. It does not resolve symbolic links.
func (a *Area) HostPath(name string) string {
	return filepath.Join(a.root.Name(), path.Clean("/"+name))
}

// resolve follows symbolic links as the container would, and returns a path relative to a.root.
func (a *Area) resolve(name string) (string, error) {
	hostPath, err := securejoin.SecureJoinVFS(a.root.Name(), name, linkReader{root: a.root.Name()})
	if err != nil {
		return "", err
	}
	return filepath.Rel(a.root.Name(), hostPath)
}

// A linkReader reads the area's links as paths in the area. A plain process sees
// the area inside the node's file system, so its absolute links begin with root.
type linkReader struct{ root string }

func (linkReader) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }

func (r linkReader) Readlink(name string) (string, error) {
	target, err := os.Readlink(name)
	if err != nil || !path.IsAbs(target) {
		return target, err
	}

	// The root has two spellings: $BERTH_SCRATCH may have links in it, whereas $PWD has none.
	realRoot, _ := filepath.EvalSymlinks(r.root)
	for _, root := range []string{r.root, realRoot} {
		if root != "" && isWithin(target, root) {
			return "/" + strings.TrimPrefix(target, root), nil
		}
	}
	return target, nil
}

// realPath is like resolve, but returns a path as the container sees it.
func (a *Area) realPath(name string) (string, error) {
	resolved, err := a.resolve(name)
	return path.Join("/", resolved), err
}

// relative turns a container's path into one relative to a.root. The path must be clean and have no links in it.
func relative(name string) string {
	return cmp.Or(strings.TrimPrefix(name, "/"), ".")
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

	// This avoids fs.ReadDir, which refuses a name that is not UTF-8.
	folder, err := a.root.Open(resolved)
	if err != nil {
		return nil, err
	}
	defer folder.Close()

	entries, err := folder.ReadDir(-1)
	slices.SortFunc(entries, func(x, y fs.DirEntry) int { return cmp.Compare(x.Name(), y.Name()) })
	return entries, err
}

// readEntries describes each entry of a folder, without following links.
func (a *Area) readEntries(folder string) ([]fs.FileInfo, error) {
	entries, err := a.readDir(folder)
	if err != nil {
		return nil, err
	}

	infos := make([]fs.FileInfo, len(entries))
	for i, entry := range entries {
		infos[i], err = entry.Info()
		if err != nil {
			return nil, err
		}
	}
	return infos, nil
}

// walkEntries visits a path that has no links in it, if it exists, and then everything below it.
// It follows no links. visit may return [fs.SkipDir] to skip the contents of a folder.
func (a *Area) walkEntries(name string, visit func(name string, info fs.FileInfo) error) error {
	info, err := a.root.Lstat(relative(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	err = visit(name, info)
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	if err != nil || !info.IsDir() {
		return err
	}

	entries, err := a.readDir(name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := a.walkEntries(path.Join(name, entry.Name()), visit); err != nil {
			return err
		}
	}
	return nil
}

// removeFile removes whatever is at a path, unless that is a folder. It removes a link, and not the link's target.
func (a *Area) removeFile(name string) error {
	parent, err := a.resolve(path.Dir(name))
	if err != nil {
		return err
	}
	file := path.Join(parent, path.Base(name))
	if info, err := a.root.Lstat(file); err == nil && !info.IsDir() {
		return a.root.Remove(file)
	}
	return nil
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
	info, err := a.root.Lstat(resolved)
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	if err == nil && flag != os.O_RDONLY && a.isReadOnly(info) {
		return nil, fmt.Errorf("%s is a read-only input; write to another path, or remove read_only", name)
	}
	return a.root.OpenFile(resolved, flag, anyUser)
}

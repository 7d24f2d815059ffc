package storage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"unicode/utf8"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A walk lists a file, or a folder and all within it. It follows links.
type walk struct {
	*Access
	top     Location
	entries []wire.Entry
}

func (w *walk) visit(ctx context.Context, name string, above []fs.FileInfo) error {
	l, err := w.top.Join(name)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	if !utf8.ValidString(name) { // a list could not carry it
		return fmt.Errorf("the name %q is not UTF-8; rename the file", l.Path)
	}
	file, info, err := w.open(l, os.O_RDONLY|syscall.O_NONBLOCK)
	if name != "" && errors.Is(err, fs.ErrNotExist) {
		return nil // a link to nothing
	}
	if err != nil {
		return err
	}
	defer file.Close()
	switch {
	case info.Mode().IsRegular():
		w.entries = append(w.entries, wire.Entry{Name: name, Size: info.Size(), Version: Version(info)})
		return nil
	case !info.IsDir():
		return fmt.Errorf("%s is neither a file nor a folder", l.Path)
	case slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
		return fmt.Errorf("%s is a link to a folder that holds it", l.Path)
	}
	w.entries = append(w.entries, wire.Entry{Name: name, Folder: true})
	children, err := file.Readdirnames(0)
	for i := 0; i < len(children) && err == nil; i++ {
		err = w.visit(ctx, path.Join(name, children[i]), append(above, info))
	}
	return err
}

// Version returns an ETag that changes when a file does.
func Version(info fs.FileInfo) string {
	return fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size())
}

// Reaches reports whether l is a file whose entry is on this machine, and whose links stay within what is allowed.
func (a *Access) Reaches(l Location) bool {
	if l.Bucket != "" {
		return false
	}
	_, absent := os.Stat(l.trusted)
	_, _, err := a.resolve(l)
	return absent == nil && err == nil
}

// Read opens a plain file.
func (a *Access) Read(l Location) (*os.File, fs.FileInfo, error) {
	file, info, err := a.open(l, os.O_RDONLY|syscall.O_NONBLOCK)
	if err == nil && !info.Mode().IsRegular() {
		return nil, nil, errors.Join(fmt.Errorf("%s is not a plain file", l.Path), file.Close())
	}
	return file, info, err
}

// MakeFolder makes a folder, and those above it.
func (a *Access) MakeFolder(l Location) error {
	base, name, err := a.resolve(l)
	if err != nil {
		return err
	}
	folder, err := makeFolder(base, name)
	if err != nil {
		return err
	}
	return folder.Close()
}

// makeFolder takes paths with no links in them.
func makeFolder(base, name string) (*os.Root, error) {
	if err := os.MkdirAll(base, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	inside, _ := filepath.Rel(base, name) // both are absolute
	if err := root.MkdirAll(inside, 0o777); err != nil {
		return nil, err
	}
	folder, err := root.OpenRoot(inside)
	if err != nil {
		return nil, err
	}
	if info, err := folder.Stat("."); err != nil || !isStill(info, name) {
		return nil, errors.Join(fmt.Errorf("%s changed as it was opened", name), folder.Close())
	}
	return folder, nil
}

// Write replaces a file, whole and durably, and makes its folder if need be.
// What a crash leaves of it is cleared when the same writer tries again.
func (a *Access) Write(l Location, writer string, content io.Reader, executable bool) error {
	base, name, err := a.resolve(l)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(name); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder, and the output is a file", l.Path)
	}
	folder, err := makeFolder(base, filepath.Dir(name))
	if err != nil {
		return err
	}
	defer folder.Close()
	sum, mode := sha256.Sum256([]byte(writer+name)), fs.FileMode(0o666)
	if executable {
		mode = 0o777
	}
	draft := fmt.Sprintf(".berth-%x", sum[:8])
	_ = folder.Remove(draft) // there is seldom one
	file, err := folder.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = io.Copy(file, content); err == nil {
		err = file.Sync()
	}
	if info, _ := file.Stat(); !isStill(info, filepath.Join(filepath.Dir(name), draft)) {
		return errors.Join(err, fmt.Errorf("%s is being written again", l.Path))
	}
	if err == nil {
		err = folder.Rename(draft, filepath.Base(name))
	}
	if err != nil {
		return errors.Join(err, folder.Remove(draft))
	}
	return syncFolder(folder)
}

func syncFolder(folder *os.Root) error {
	dir, err := folder.Open(".")
	if err != nil {
		return err
	}
	_ = dir.Sync() // some network file systems cannot, and need not
	return dir.Close()
}

package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"unicode/utf8"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A walker lists a file, or a folder and everything under it. Unlike [fs.WalkDir] it follows
// symbolic links, and checks each one against storage.allow.
type walker struct {
	access  *Access
	top     Location
	entries []wire.Entry
}

// visit adds the entry for a name relative to w.top, and the entries for everything under it.
// The ancestors are the folders that the walk has passed through, for detecting loops of links.
func (w *walker) visit(ctx context.Context, name string, ancestors []fs.FileInfo) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l, err := w.top.Join(name)
	if err != nil {
		return err
	}
	// Entries are sent to nodes as JSON, which would corrupt such a name.
	if !utf8.ValidString(name) {
		return fmt.Errorf("the name %q is not UTF-8; rename the file", l.Path)
	}

	var found inspection
	err = w.access.Do(ctx, l, func() (err error) {
		found, err = w.inspect(l)
		return err
	})
	if name != "" && errors.Is(err, fs.ErrNotExist) {
		return nil // A dangling link inside a folder is left out.
	}
	if err != nil {
		return err
	}

	info := found.info
	entry := wire.Entry{Name: name, Folder: info.IsDir(), Mode: uint32(info.Mode().Perm())}
	// A time in JSON has a year of four digits. One file with any other would make the whole listing fail.
	modified := info.ModTime().UTC()
	if modified.Year() > 0 && modified.Year() <= 9999 {
		entry.Modified = modified
	}
	if info.Mode().IsRegular() {
		entry.Size = info.Size()
		entry.Version = Version(info)
		entry.Stamp = found.stamp
		w.entries = append(w.entries, entry)
		return nil
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is neither a file nor a folder", l.Path)
	}
	isLoop := slices.ContainsFunc(ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, info) })
	if isLoop {
		return fmt.Errorf("%s is a link to a folder that holds it", l.Path)
	}

	w.entries = append(w.entries, entry)
	ancestors = append(ancestors, info)
	for _, child := range found.children {
		if err := w.visit(ctx, path.Join(name, child), ancestors); err != nil {
			return err
		}
	}
	return nil
}

// An inspection describes a file or a folder.
type inspection struct {
	info fs.FileInfo

	// stamp is set only for a file, and children only for a folder.
	stamp    string
	children []string
}

// inspect describes what is at l.
func (w *walker) inspect(l Location) (inspection, error) {
	file, info, err := w.access.open(l, readFlags)
	if err != nil {
		return inspection{}, err
	}
	defer file.Close()

	if !info.IsDir() {
		return inspection{info: info, stamp: stampOf(file)}, nil
	}
	children, err := file.Readdirnames(0)
	return inspection{info: info, children: children}, err
}

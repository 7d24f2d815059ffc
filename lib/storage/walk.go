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

	file, info, err := w.access.open(l, readFlags)
	if name != "" && errors.Is(err, fs.ErrNotExist) {
		return nil // A dangling link inside a folder is left out.
	}
	if err != nil {
		return err
	}
	defer file.Close()

	if info.Mode().IsRegular() {
		w.entries = append(w.entries, wire.Entry{Name: name, Size: info.Size(), Version: Version(info)})
		return nil
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is neither a file nor a folder", l.Path)
	}
	isLoop := slices.ContainsFunc(ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, info) })
	if isLoop {
		return fmt.Errorf("%s is a link to a folder that holds it", l.Path)
	}

	w.entries = append(w.entries, wire.Entry{Name: name, Folder: true})
	children, err := file.Readdirnames(0)
	if err != nil {
		return err
	}
	ancestors = append(ancestors, info)
	for _, child := range children {
		if err := w.visit(ctx, path.Join(name, child), ancestors); err != nil {
			return err
		}
	}
	return nil
}

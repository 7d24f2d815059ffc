// Package storage reaches the files, S3 objects and web pages that requests
// name, and only those that storage.allow lets their owner name.
package storage

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/wire"
)

const ownerField = "{owner}"

// Access is what the settings allow. It is safe for concurrent use.
type Access struct {
	allow   []string
	private []string
	objects objects
}

// New returns the access that entries of storage.allow give. The private folders
// are never allowed. The region is for S3, if the SDK's own sources name none.
func New(allow []string, region string, private ...string) *Access {
	return &Access{allow: allow, private: private, objects: objects{region: region}}
}

// A Location is a file or an object whose name is allowed. What links a file's
// name leads through is checked each time that it is used.
type Location struct {
	Bucket string // empty for a file
	Path   string // a clean absolute path, or the object's key
	Root   string // the entry that allows it, as a path or as bucket and prefix

	owner   string
	trusted string // the start of Root that the operator wrote out, and whose links may lead anywhere
}

// Locate goes by the name alone, and touches no file system: one may be slow.
func (a *Access) Locate(owner, name string) (Location, error) {
	l, err := parse(name)
	if err != nil {
		return l, err
	}
	if l.Bucket == "" && slices.ContainsFunc(a.private, func(private string) bool { return within(private, l.Path) }) {
		return l, fmt.Errorf("%s is in the dispatcher's state_dir, which no request may name, whatever storage.allow says", name)
	}
	for _, root := range roots(a.allow, owner) {
		if root.holds(l) {
			root.Path = l.Path
			return root, nil
		}
	}
	return l, outside(name)
}

func outside(name string) error {
	return fmt.Errorf("%s is outside storage.allow; name something within it, or have the operator add an entry", name)
}

func (l Location) holds(other Location) bool {
	prefix := strings.TrimSuffix(l.Path, "/")
	return l.Bucket == other.Bucket && (prefix == "" || within(prefix, other.Path))
}

// Join returns what has a name within the folder l, or l itself for no name.
func (l Location) Join(name string) (Location, error) {
	switch {
	case name == "":
	case slices.Contains(strings.Split(name, "/"), ".."):
		return l, fmt.Errorf("%q is no name within a folder", name)
	case l.Bucket != "":
		l.Path = l.folder() + name
	default:
		l.Path = filepath.Join(l.Path, name)
	}
	return l, nil
}

// folder returns the prefix of the keys within an object's name.
func (l Location) folder() string {
	if l.Path == "" || strings.HasSuffix(l.Path, "/") {
		return l.Path
	}
	return l.Path + "/"
}

// JoinURL returns the URL of what has a name within a folder.
func JoinURL(folder, name string) string {
	if name == "" {
		return folder
	}
	if strings.HasPrefix(folder, "file:") {
		name = strings.ReplaceAll(name, "%", "%25")
	}
	return strings.TrimSuffix(folder, "/") + "/" + name
}

// roots returns the folders and prefixes that entries give an owner.
func roots(entries []string, owner string) (all []Location) {
	for _, entry := range entries {
		root, err := parse(entry)
		if err != nil || !applies(entry, owner) {
			continue
		}
		before, _, owned := strings.Cut(root.Path, ownerField)
		root.Bucket, root.Path = strings.ReplaceAll(root.Bucket, ownerField, owner), strings.ReplaceAll(root.Path, ownerField, owner)
		root.owner, root.Root = owner, path.Join(root.Bucket, root.Path)
		if root.trusted = root.Root; owned {
			root.trusted = filepath.Dir(before)
		}
		all = append(all, root)
	}
	return all
}

// applies gives an owner whose name would lead elsewhere nothing from an entry that has it.
func applies(entry, owner string) bool {
	return !strings.Contains(entry, ownerField) || filepath.IsLocal(owner) && owner != "." && !strings.Contains(owner, "/")
}

func parse(name string) (Location, error) {
	if rest, ok := strings.CutPrefix(name, "s3://"); ok {
		bucket, key, _ := strings.Cut(rest, "/")
		if bucket == "" || slices.Contains(strings.Split(rest, "/"), "..") { // some stores would follow it
			return Location{}, fmt.Errorf("%s needs a bucket, and must have no .. in it, to be within storage.allow", name)
		}
		return Location{Bucket: bucket, Path: key}, nil
	}
	file, isURL := strings.CutPrefix(name, "file:")
	if isURL {
		file = strings.TrimPrefix(strings.TrimPrefix(file, "//localhost"), "//")
		if decoded, err := url.PathUnescape(file); err == nil { // some engines do not escape theirs
			file = decoded
		}
	}
	if !filepath.IsAbs(file) {
		return Location{}, errors.New(Redacted(name) + " is neither an absolute path nor a file:// or s3:// URL, with its scheme in lower case, and so is outside storage.allow")
	}
	return Location{Path: filepath.Clean(file)}, nil
}

func within(root, path string) bool {
	rest, ok := strings.CutPrefix(path, root)
	return ok && (rest == "" || rest[0] == '/' || root == "/")
}

// List returns the entry of l and, if it is a folder, those of all that it holds, each folder before its contents.
// It fails with [io/fs.ErrNotExist] if there is no such thing. A hung file system can keep it from returning when ctx ends.
func (a *Access) List(ctx context.Context, l Location) ([]wire.Entry, error) {
	if l.Bucket != "" {
		return a.objects.list(ctx, l)
	}
	w := walk{Access: a, top: l}
	err := w.visit(ctx, "", nil)
	return w.entries, err
}

// Size returns how many bytes a URL of any kind stands for.
func (a *Access) Size(ctx context.Context, owner, name string) (size int64, err error) {
	if IsWeb(name) {
		return a.webSize(ctx, owner, name)
	}
	l, err := a.Locate(owner, name)
	if err != nil {
		return 0, err
	}
	entries, err := a.List(ctx, l)
	for _, entry := range entries {
		size += entry.Size
	}
	return size, err
}

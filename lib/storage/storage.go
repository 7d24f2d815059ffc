// Package storage reaches the files and S3 objects that requests name, and only
// those that storage.allow lets their owner name.
package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const ownerField = "{owner}"

// Access is what the settings allow. It is safe for concurrent use.
type Access struct {
	allow   []string
	private string
	objects objects
}

// New returns the access that entries of storage.allow give. The private folder
// is never allowed. The region is for S3, if the SDK's own sources name none.
func New(allow []string, private, region string) *Access {
	return &Access{allow: allow, private: private, objects: objects{region: region}}
}

// A Location is a file or an object whose name is allowed. What links a file's
// name leads through is checked each time that it is used.
type Location struct {
	Bucket string // empty for a file
	Path   string // a clean absolute path, or the object's key
	Root   string // the entry that allows it, as a path or as bucket and prefix

	trusted string // the start of Root that the operator wrote out, and whose links may lead anywhere
}

// Locate goes by the name alone, and touches no file system: one may be slow.
func (a *Access) Locate(owner, name string) (Location, error) {
	l, err := parse(name)
	if err != nil {
		return l, err
	}
	if l.Bucket == "" && within(a.private, l.Path) {
		return l, fmt.Errorf("%s is in the dispatcher's state_dir, which no request may name", name)
	}
	for _, entry := range a.allow {
		// An owner whose name would lead elsewhere gets nothing from an entry that has it.
		if strings.Contains(entry, ownerField) && (!filepath.IsLocal(owner) || owner == "." || strings.Contains(owner, "/")) {
			continue
		}
		root, err := parse(strings.ReplaceAll(entry, ownerField, owner))
		if prefix := strings.TrimSuffix(root.Path, "/"); err == nil && root.Bucket == l.Bucket && (prefix == "" || within(prefix, l.Path)) {
			l.Root = filepath.Join(root.Bucket, root.Path)
			l.trusted = l.Root
			if before, _, owned := strings.Cut(strings.TrimPrefix(entry, "file://"), ownerField); owned {
				l.trusted = filepath.Dir(before)
			}
			return l, nil
		}
	}
	return l, fmt.Errorf("%s is outside storage.allow; name something within it, or have the operator add an entry", name)
}

func parse(name string) (Location, error) {
	if rest, ok := strings.CutPrefix(name, "s3://"); ok {
		bucket, key, _ := strings.Cut(rest, "/")
		if bucket == "" || slices.Contains(strings.Split(rest, "/"), "..") { // some stores would follow it
			return Location{}, fmt.Errorf("%s needs a bucket, and must have no .. in it", name)
		}
		return Location{Bucket: bucket, Path: key}, nil
	}
	if path := strings.TrimPrefix(name, "file://"); filepath.IsAbs(path) {
		return Location{Path: filepath.Clean(path)}, nil
	}
	return Location{}, errors.New(name + " is neither an absolute path nor an s3:// URL")
}

func within(root, path string) bool {
	rest, ok := strings.CutPrefix(path, root)
	return ok && (rest == "" || rest[0] == '/' || root == "/")
}

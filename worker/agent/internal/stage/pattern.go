package stage

import (
	"cmp"
	"io/fs"
	"path"

	"github.com/bmatcuk/doublestar/v4"
)

// files is an [Area] as an [fs.FS].
type files struct{ *Area }

func (f files) Open(name string) (fs.File, error) { return f.Area.Open(name) }

func (f files) Stat(name string) (fs.FileInfo, error) { return f.stat(name) }

func (f files) ReadDir(name string) ([]fs.DirEntry, error) {
	if info, err := f.stat(name); err != nil || !info.IsDir() { // to open a pipe would be to wait for ever
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	inside, err := f.resolve(name)
	if err != nil {
		return nil, err
	}
	return fs.ReadDir(f.root.FS(), inside)
}

// glob returns the paths that match. As in a shell, no wildcard matches the dot at the start of a name.
func (a *Area) glob(pattern string) ([]string, error) {
	matches, err := doublestar.Glob(files{a}, pattern[1:], doublestar.WithNoHidden(), doublestar.WithNoFollow(), doublestar.WithFailOnIOErrors())
	for i := range matches {
		matches[i] = path.Join("/", matches[i])
	}
	return matches, err
}

// covers reports whether a path matches, or is within something that does.
func covers(pattern, name string) bool {
	for ; name != "/"; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(pattern, name) {
			return true
		}
	}
	return false
}

// baseOf returns the folder that holds all the matches.
func baseOf(pattern string) string {
	base, _ := doublestar.SplitPattern(pattern)
	return base
}

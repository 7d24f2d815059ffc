package stage

import (
	"io/fs"
	"path"

	"github.com/bmatcuk/doublestar/v4"
)

// areaFS presents an [Area] as an [fs.FS], so that globbing follows the area's rules for symbolic links.
type areaFS struct{ area *Area }

func (f areaFS) Open(name string) (fs.File, error)          { return f.area.Open(name) }
func (f areaFS) Stat(name string) (fs.FileInfo, error)      { return f.area.stat(name) }
func (f areaFS) ReadDir(name string) ([]fs.DirEntry, error) { return f.area.readDir(name) }

// glob returns the container paths that match an absolute pattern. As in a shell,
// a wildcard does not match the dot at the start of a name.
func (a *Area) glob(pattern string) ([]string, error) {
	relativePattern := pattern[1:] // Paths in an fs.FS have no leading slash.
	matches, err := doublestar.Glob(areaFS{area: a}, relativePattern,
		doublestar.WithNoHidden(), doublestar.WithNoFollow(), doublestar.WithFailOnIOErrors())

	for i, match := range matches {
		matches[i] = path.Join("/", match)
	}
	return matches, err
}

// matchesSelfOrParent reports whether an absolute path, or any folder above it, matches a pattern.
func matchesSelfOrParent(pattern, name string) bool {
	for ; name != "/"; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(pattern, name) {
			return true
		}
	}
	return false
}

// patternBase returns the folder that contains every possible match: the part of
// the pattern before its first wildcard.
func patternBase(pattern string) string {
	base, _ := doublestar.SplitPattern(pattern)
	return base
}

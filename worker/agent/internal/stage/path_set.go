package stage

import "strings"

// A pathSet is a set of clean absolute paths.
type pathSet map[string]bool

// covers reports whether a path is in the set, or is inside a folder that is.
func (s pathSet) covers(name string) bool {
	for name != "" {
		if s[name] {
			return true
		}
		name = name[:strings.LastIndexByte(name, '/')]
	}
	return s["/"]
}

// isWithin reports whether a clean absolute path is the given folder, or is inside it.
func isWithin(name, folder string) bool {
	return name == folder || folder == "/" || strings.HasPrefix(name, folder+"/")
}

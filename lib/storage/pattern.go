package storage

import (
	"path"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

var (
	literal = strings.NewReplacer("[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)
	ranges  = strings.NewReplacer("[:digit:]", "0-9", "[:upper:]", "A-Z", "[:lower:]", "a-z", "[:alpha:]", "A-Za-z",
		"[:alnum:]", "0-9A-Za-z", "[:xdigit:]", "0-9A-Fa-f", "[:blank:]", " \t", "[:space:]", " \t-\r")
)

// Pattern returns the path of an output that has a prefix, as package doublestar takes
// it: with ranges for POSIX's classes, and with the prefix's brackets standing for themselves.
func Pattern(out container.Output) string {
	return path.Clean(literal.Replace(out.PathPrefix) + ranges.Replace(strings.TrimPrefix(out.Path, out.PathPrefix)))
}

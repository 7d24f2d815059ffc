package storage

import (
	"path"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

var (
	escapeBrackets = strings.NewReplacer("[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

	expandPOSIXClasses = strings.NewReplacer(
		"[:digit:]", "0-9",
		"[:upper:]", "A-Z",
		"[:lower:]", "a-z",
		"[:alpha:]", "A-Za-z",
		"[:alnum:]", "0-9A-Za-z",
		"[:xdigit:]", "0-9A-Fa-f",
		"[:blank:]", " \t",
		"[:space:]", " \t-\r",
	)
)

// Pattern returns the path of an output that has a PathPrefix, as a pattern for package doublestar.
// The prefix is plain text, so its brackets and braces are escaped. In the rest, POSIX classes such
// as [[:digit:]] become ranges such as [0-9], because doublestar does not know them.
func Pattern(out container.Output) string {
	rest := strings.TrimPrefix(out.Path, out.PathPrefix)
	return path.Clean(escapeBrackets.Replace(out.PathPrefix) + expandPOSIXClasses.Replace(rest))
}

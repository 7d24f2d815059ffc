package agent

import "strings"

// onlyStar is a class that leaves out every character before and after "*". Podman
// answers that a path does not exist if it has a "*" in it, even an escaped one.
const onlyStar = "[^\x01-)+-\U0010ffff]"

var escapeWildcards = strings.NewReplacer(`\`, `\\`, "[", `\[`, "?", `\?`, "*", onlyStar)

// exactPath returns what to send to the engine's archive routes to name one path and no other.
// Podman reads the path as a pattern: asked for r[1].log, it would return r1.log.
func (e *engine) exactPath(path string) string {
	if e.isPodman {
		return escapeWildcards.Replace(path)
	}
	return path
}

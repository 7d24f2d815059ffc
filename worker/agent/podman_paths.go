package agent

import "strings"

var escapeWildcards = strings.NewReplacer(`\`, `\\`, "[", `\[`, "?", `\?`)

// exactPath returns what to send to the engine's archive routes to name one path and no other.
// Podman reads the path as a pattern: asked for r[1].log, it would return r1.log.
func (e *engine) exactPath(path string) string {
	if e.isPodman {
		return escapeWildcards.Replace(path)
	}
	return path
}

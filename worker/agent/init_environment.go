package agent

import (
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

// protectInit returns a container's environment, changed if necessary so that the init, which is
// a Go program, can start in it. The init gives the command the environment as it was.
func protectInit(env, imageEnv []string) []string {
	limit := ""
	for _, pair := range slices.Concat(imageEnv, env) {
		if value, isLimit := strings.CutPrefix(pair, pid1.MemoryLimitVariable+"="); isLimit {
			limit = value
		}
	}
	if isGoMemoryLimit(limit) {
		return env
	}
	return dropOverridden(append(env, pid1.MemoryLimitVariable+"=off", pid1.HiddenMemoryLimitVariable+"="+limit))
}

// isGoMemoryLimit reports whether Go is sure to accept a value of GOMEMLIMIT.
func isGoMemoryLimit(value string) bool {
	if value == "" || value == "off" {
		return true
	}
	number := strings.TrimRight(value, "KMGTiB")
	shift, isUnit := map[string]int{"": 0, "B": 0, "KiB": 10, "MiB": 20, "GiB": 30, "TiB": 40}[value[len(number):]]
	_, err := strconv.ParseUint(number, 10, 63-shift)
	return isUnit && err == nil
}

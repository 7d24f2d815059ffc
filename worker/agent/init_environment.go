package agent

// This file has the variables that a container gets for the sake of its init. The init removes them again.

import (
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

// instructInit adds the variables that tell the init to read secrets, or to let the command replace it.
func instructInit(env []string, t *task, commandMustBeFirst bool) []string {
	if len(t.Secrets) > 0 {
		env = dropOverridden(append(env, pid1.SecretsVariable+"=1"))
	}
	if commandMustBeFirst {
		env = dropOverridden(append(env, pid1.ModeVariable+"="+pid1.ModeReplace))
	}
	return env
}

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
	unit := value[len(number):]
	shiftByUnit := map[string]int{"": 0, "B": 0, "KiB": 10, "MiB": 20, "GiB": 30, "TiB": 40}
	shift, isUnit := shiftByUnit[unit]

	// The number of bytes must fit in an int64.
	_, err := strconv.ParseUint(number, 10, 63-shift)
	return isUnit && err == nil
}

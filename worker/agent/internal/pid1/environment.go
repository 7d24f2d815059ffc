package pid1

import "os"

// Go reads GOMEMLIMIT before any of the init's code runs, and ends the program if it is malformed.
// The agent then gives the init a harmless value, and passes the command's own under another name.
const (
	MemoryLimitVariable       = "GOMEMLIMIT"
	HiddenMemoryLimitVariable = "BERTH_COMMAND_GOMEMLIMIT"
)

// restoreEnvironment undoes what the agent changed in the environment for the init's sake.
func restoreEnvironment() {
	if value, isHidden := os.LookupEnv(HiddenMemoryLimitVariable); isHidden {
		// These fail only for a malformed name.
		_ = os.Setenv(MemoryLimitVariable, value)
		_ = os.Unsetenv(HiddenMemoryLimitVariable)
	}
}

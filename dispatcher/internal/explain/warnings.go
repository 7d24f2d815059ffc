package explain

import (
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
)

// EventLogSlow is the warning for an event log whose current write is taking too long.
func EventLogSlow(log model.EventLog, since time.Time) api.Warning {
	return eventLogWarning(log, "is slow or hung", since)
}

// EventLogQueued is the warning for an event log that is not being written, because too many others are.
func EventLogQueued(log model.EventLog, since time.Time) api.Warning {
	return eventLogWarning(log, "is queued behind other event logs", since)
}

// EventLogFailing is the warning for an event log whose last write failed.
func EventLogFailing(log model.EventLog, err error, since time.Time) api.Warning {
	return eventLogWarning(log, fmt.Sprintf("cannot be written (%v)", err), since)
}

func eventLogWarning(log model.EventLog, problem string, since time.Time) api.Warning {
	return api.Warning{
		Code:    api.WarningEventLog,
		Subject: log.Path,
		Fix:     fmt.Sprintf("check that the dispatcher can write %s, and that its disk or mount works and has room", log.Path),
		Owner:   log.Owner,
		Since:   since.UTC(),
		Message: fmt.Sprintf("the event log %s %s; it will catch up, and nothing else waits for it", log.Path, problem),
	}
}

// GateFailing is the warning for a gate whose every run has failed since a time.
func GateFailing(gate string, lastErr error, since time.Time) api.Warning {
	return api.Warning{
		Code:    api.WarningGate,
		Subject: gate,
		Fix: fmt.Sprintf("run the command of dependencies.gates.%s by hand as the dispatcher's user, and correct it; "+
			"`berth release` starts a container without its gate", gate),
		Since:   since.UTC(),
		Message: fmt.Sprintf("the gate %q has been failing (%v)", gate, lastErr),
	}
}

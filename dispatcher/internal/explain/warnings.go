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
		Code:    "event_log",
		Owner:   log.Owner,
		Since:   since.UTC(),
		Message: fmt.Sprintf("the event log %s %s; it will catch up, and nothing else waits for it", log.Path, problem),
	}
}

// GateFailing is the warning for a gate whose every run has failed since a time.
func GateFailing(gate string, lastErr error, since time.Time) api.Warning {
	return api.Warning{
		Code:    "gate",
		Since:   since.UTC(),
		Message: fmt.Sprintf("the gate %q has been failing (%v)", gate, lastErr),
	}
}

// StallNotice is the text that stall_webhook is sent when a stall begins, or when it ends.
func StallNotice(cluster string, stall model.Stall, stalled bool) string {
	if !stalled {
		return fmt.Sprintf("%s is no longer stalled (%s)", cluster, stall.Code)
	}
	return fmt.Sprintf("%s is stalled (%s): %s. To fix it, %s.", cluster, stall.Code, stall.Message, stall.Fix)
}

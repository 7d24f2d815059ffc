package explain

import (
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// These are for the changes of status that the store records on its own, without the core.
const (
	// NoteSubmitted is the note on the first status of every container.
	NoteSubmitted = "submitted"
	// NoteRestored is the note for a container that was on a node when a backup was made.
	NoteRestored = "it was restored from a backup, without the node that it was on"
	// OutcomeCancelledAtRestore is the outcome of such a container if it was being cancelled.
	OutcomeCancelledAtRestore = "it was cancelled"
)

// DatabaseWarnings returns the warning that the database's disk has been full since a time, or
// else that commits have been failing since a time. A zero time means that there is no such fault.
func DatabaseWarnings(fullSince, failingSince time.Time) []api.Warning {
	switch {
	case !fullSince.IsZero():
		return []api.Warning{{
			Code: api.WarningDatabaseFull,
			Fix: "free some room on the disk that holds state_dir, or on PostgreSQL's if the database setting names one; " +
				"to keep less from then on, lower retention",
			Since:   fullSince.UTC(),
			Message: "the database's disk is full, so berth cannot start containers or record their results until it has room",
		}}
	case !failingSince.IsZero():
		return []api.Warning{{
			Code: api.WarningDatabaseFailing,
			Fix: "look for the database's error in the leader's log; if there is none, check the database's disk, " +
				"and look for a session that holds a lock on berth's tables",
			Since:   failingSince.UTC(),
			Message: "berth's commits to the database fail or are kept waiting, so berth cannot start containers or record their results",
		}}
	default:
		return nil
	}
}

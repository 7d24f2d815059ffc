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

// DatabaseWarnings returns the warning that the database's disk has been full
// since a time. It returns none if the time is zero.
func DatabaseWarnings(fullSince time.Time) []api.Warning {
	if fullSince.IsZero() {
		return nil
	}
	return []api.Warning{{
		Code: api.WarningDatabaseFull,
		Fix: "free some room on the disk that holds state_dir, or on PostgreSQL's if the database setting names one; " +
			"to keep less from then on, lower retention",
		Since:   fullSince.UTC(),
		Message: "the database's disk is full, so berth cannot start containers or record their results until it has room",
	}}
}

package model

import "github.com/berth-dispatch/berth/lib/container"

// An EventLog is a file that an owner's requests have named as their event_log.
type EventLog struct{ Owner, Path string }

// EventLogOf returns the event log at a path, or nil if the path is empty.
func EventLogOf(owner, path string) *EventLog {
	if path == "" {
		return nil
	}
	return &EventLog{Owner: owner, Path: path}
}

// EventLogBehind says that there are events which a log does not have yet.
type EventLogBehind struct {
	EventLog
	Lowest, Highest container.ID // bounds on the containers concerned, to narrow the writer's query
}

// EventLogWritten records the progress of a log's writer.
type EventLogWritten struct {
	EventLog
	Next int64 // the log has the events of every stored transition before this one
}

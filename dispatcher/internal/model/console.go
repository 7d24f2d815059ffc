package model

import (
	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// ConsoleRead is the cloud's reply to a request for an instance's console output.
// Output is as the instance printed it, so it may hold secrets and control characters.
type ConsoleRead struct {
	Request cloud.ConsoleRequest
	Output  string
	Err     error
}

func (ConsoleRead) isEvent() {}

// A Console is what is stored of the console of a node that was slow to boot, or failed to.
type Console struct {
	Node container.NodeID
	// Output is safe to show. If it is empty, it does not replace what was stored before.
	Output string
	// Problem says why there is no Output.
	Problem string
}

// NodeLogs is everything that is kept of what a node printed.
type NodeLogs struct {
	Agent   string // the agent's last log lines
	Console Console
}

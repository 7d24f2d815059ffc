package diagnosis

// This file finds work that is stuck after it was given a node.

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// findStalledNodes reports three kinds of stall:
//
//   - Most nodes have stopped answering.
//   - A node's termination is unconfirmed, so its containers may not run elsewhere yet.
//   - Containers are on a node, but do not start. See starts.go.
func (m *Monitor) findStalledNodes() {
	silent, since := m.Pool.MassSilence()
	onSilentNodes := 0
	var unconfirmed container.Reason
	var unconfirmedSince time.Time
	onUnconfirmedNodes := 0

	for _, node := range m.Pool.Unsettled() {
		isDisconnected := node.Session == 0
		if node.InService() && isDisconnected {
			onSilentNodes += len(node.Containers)
		}
		if node.State != worker.Terminating || len(node.Containers) == 0 {
			continue
		}
		if reason := m.Work.ReasonOf(node.Containers[0]); reason.Code == container.PreviousAttempt {
			if onUnconfirmedNodes == 0 || node.Since.Before(unconfirmedSince) {
				unconfirmed = reason
				unconfirmedSince = node.Since
			}
			onUnconfirmedNodes += len(node.Containers)
		}
	}

	if silent > 0 {
		m.reportIfOverdue(explain.NodesSilent(silent), onSilentNodes, since)
	}
	if onUnconfirmedNodes > 0 {
		m.reportIfOverdue(unconfirmed, onUnconfirmedNodes, unconfirmedSince)
	}
	// Silent nodes start nothing, and their silence has been reported already.
	if silent == 0 {
		m.findStalledStarts()
	} else {
		m.keepStalledStarts()
	}
}

// reportIfOverdue reports a stall once it has lasted long enough.
func (m *Monitor) reportIfOverdue(cause container.Reason, containers int, since time.Time) {
	if m.checkOverdue(cause.Code, since) {
		fix := explain.FixWithSettings(cause.Code, m.Config)
		m.report(model.Stall{Reason: cause, Fix: fix, Count: containers, Since: since})
	}
}

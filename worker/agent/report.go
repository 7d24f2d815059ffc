package agent

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// Reports are never queued. The agent remembers what it has sent on the current
// connection, and sends whatever differs from each attempt's present state. A new
// connection clears that memory, which resends anything that the last one lost.

// outputBatchInterval is the minimum time between small chunks of one attempt's
// output. Without it, a command that prints line by line would cost a message per line.
const outputBatchInterval = 25 * time.Millisecond

// A reportState records what the current connection has been told about one attempt.
type reportState struct {
	phase   phase
	started bool
	result  bool

	// chunkInFlight is set while a chunk of output waits for its acknowledgement.
	chunkInFlight bool
	lastChunkAt   time.Time
}

// resetReported marks everything as unsent, in preparation for a new connection.
func (a *agent) resetReported() {
	a.mu.Lock()
	defer a.mu.Unlock()

	for _, at := range a.attempts {
		at.reported = reportState{}
	}
	a.reclaimReported = false
}

// sendReports keeps the dispatcher up to date until the connection fails.
func (a *agent) sendReports(ctx context.Context, conn *socket.Conn) error {
	for {
		reports, outputDelayed := a.takeReports(time.Now())
		for _, report := range reports {
			if err := socket.Write(ctx, conn, report); err != nil {
				return err
			}
		}

		var batchReady <-chan time.Time
		if outputDelayed {
			batchReady = time.After(outputBatchInterval)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-a.reportWakeup:
		case <-batchReady:
		}
	}
}

// takeReports returns the reports that are due, and marks them as sent. It also
// reports whether some output is being delayed to make a larger chunk.
func (a *agent) takeReports(now time.Time) (reports []wire.Report, outputDelayed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()

	// The spot notice goes first, so that the dispatcher knows why attempts are ending.
	if !a.reclaimAt.IsZero() && !a.reclaimReported {
		a.reclaimReported = true
		reports = append(reports, wire.Report{Reclaim: a.reclaimAt})
	}
	if a.foldersChanged {
		a.foldersChanged = false
		reports = append(reports, wire.Report{Folders: new(a.folderReport())})
	}

	for _, at := range a.attempts {
		if report, ok := at.takeStartReport(); ok {
			reports = append(reports, report)
		}

		// Only one chunk is sent at a time, and the result must wait for the last one.
		if at.reported.chunkInFlight {
			continue
		}

		unsentBytes := at.output.size() - at.storedOffset
		switch {
		case at.shouldBatch(unsentBytes, now):
			outputDelayed = true
		case unsentBytes > 0:
			at.reported.chunkInFlight = true
			at.reported.lastChunkAt = now
			reports = append(reports, wire.Report{Attempt: at.id, Output: at.output.readChunk(at.storedOffset)})
		case at.result != nil && !at.reported.result:
			at.reported.result = true
			reports = append(reports, wire.Report{Attempt: at.id, Result: at.result})
		}
	}
	return reports, outputDelayed
}

// takeStartReport returns a report if the attempt has newly started, or is in a new
// phase before its start, and marks it as sent. The caller must hold agent.mu.
func (at *attempt) takeStartReport() (wire.Report, bool) {
	hasStarted := !at.started.IsZero()
	switch {
	case hasStarted && !at.reported.started:
		at.reported.started = true
		return wire.Report{Attempt: at.id, Started: at.started, Pull: at.phase.pull}, true
	case !hasStarted && at.phase != at.reported.phase:
		at.reported.phase = at.phase
		return wire.Report{
			Attempt:  at.id,
			Phase:    at.phase.message,
			Moved:    at.phase.movedBytes,
			Activity: at.phase.activity,
			Pull:     at.phase.pull,
		}, true
	default:
		return wire.Report{}, false
	}
}

// shouldBatch reports whether unsent output should wait for more to join it. The caller must hold agent.mu.
func (at *attempt) shouldBatch(unsentBytes int64, now time.Time) bool {
	partialChunk := unsentBytes > 0 && unsentBytes < wire.MaxChunk
	stillRunning := at.result == nil
	sentRecently := now.Sub(at.reported.lastChunkAt) < outputBatchInterval
	return partialChunk && stillRunning && sentRecently
}

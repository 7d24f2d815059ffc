package nodes

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// minLogInterval bounds how often one agent can make the dispatcher write its log.
	minLogInterval  = 250 * time.Millisecond
	logStoreTimeout = 10 * time.Second
)

// replaceLog queues the agent's log to be stored, in place of any that is still
// waiting. It never blocks, because only the goroutine in readReports calls it.
func (s *session) replaceLog(log string) {
	select {
	case <-s.unstoredLog:
	default:
	}
	s.unstoredLog <- log
}

// storeLogs stores what replaceLog queues, until the session has ended and nothing is left.
// It does not retry, because the agent's next report repeats the same lines.
func (s *session) storeLogs(ctx context.Context) {
	for log := range s.unstoredLog {
		text := explain.CleanLog(log, wire.MaxLog, s.secrets)
		writeCtx, cancel := context.WithTimeout(ctx, logStoreTimeout)
		err := s.hub.store.SaveAgentLog(writeCtx, s.node, time.Now(), text)
		cancel()
		if err != nil {
			s.hub.log.Debug("an agent's log was not stored", "node", s.node.String(), "error", err)
		}
		time.Sleep(minLogInterval)
	}
}

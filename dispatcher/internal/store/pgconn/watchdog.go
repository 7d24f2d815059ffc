package pgconn

// A connection that gets no answer may be running a long statement, or may lead
// nowhere since a failover. No timeout can tell which, and TCP's keepalives are
// answered by any proxy in between. So the watchdog asks the server, over a new
// connection, whether it is working for that session.

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lib/pq"
)

const (
	// The watchdog counts ticks and not time, so a pause of this process is not taken for the server's silence.
	tickInterval = time.Second

	// maxAbandoned bounds the list of sessions to end, while the server cannot be reached to end them.
	maxAbandoned = 1000
)

// These count the ticks since a socket last finished a read or a write, or since the
// server was last seen working on its session.
const (
	// ticksBeforeAsking is when the server is asked. If it has no such session, or is
	// itself waiting for it, that is enough to close the socket.
	ticksBeforeAsking = 3
	// ticksIfUnreachable is when to close it if no writable server can be reached to ask.
	ticksIfUnreachable = 10
	// ticksIfUnknown is when to close it if the server is there but will not say, as when it has no connection to spare.
	ticksIfUnknown = 60
)

// everyTick calls do until ctx ends.
func everyTick(ctx context.Context, do func(context.Context)) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		do(ctx)
	}
}

// countQuietTicks has a goroutine of its own, so that it keeps counting while [Server.checkQuietSockets] waits.
func (s *Server) countQuietTicks(context.Context) {
	for _, socket := range s.openSockets() {
		if socket.isStillWaiting() {
			socket.quietTicks.Add(1)
			continue
		}
		socket.finishedAtTick.Store(socket.finished.Load())
		socket.markAlive()
	}
}

// isStillWaiting reports whether the socket is waiting, and has finished no read or write since the last tick.
func (s *socket) isStillWaiting() bool {
	return s.established.Load() && s.waiting.Load() > 0 && s.finished.Load() == s.finishedAtTick.Load()
}

func (s *socket) markAlive() {
	s.quietTicks.Store(0)
	s.suspect.Store(false)
}

// checkQuietSockets closes the quiet sockets that are dead, and ends the abandoned sessions.
func (s *Server) checkQuietSockets(ctx context.Context) {
	isRecentlyActive := func(socket *socket) bool { return socket.quietTicks.Load() < ticksBeforeAsking }
	quiet := slices.DeleteFunc(s.openSockets(), isRecentlyActive)
	if len(quiet) == 0 && len(s.abandonedSessions()) == 0 {
		return
	}
	c, err := s.connect(ctx)
	if err != nil {
		s.closeIfDead(quiet, nil, maxTicksAfter(err))
		return
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, defaultConnectTimeout)
	defer cancel()
	defer c.abortWhenDone(ctx)()

	working, err := c.workingSessions()
	switch {
	case err != nil:
		s.closeIfDead(quiet, nil, maxTicksAfter(err))
	case !c.socket.isAmong(working):
		// This session is certainly working, so a pooler has renamed the sessions, or the role may not see them.
		s.closeIfDead(quiet, nil, ticksIfUnknown)
	default:
		s.closeIfDead(quiet, working, ticksBeforeAsking)
	}
	s.endAbandonedSessions(c)
}

// maxTicksAfter returns how long a socket may stay quiet, given why the server could not be asked about it.
func maxTicksAfter(err error) int32 {
	if _, refused := errors.AsType[*pq.Error](err); refused {
		return ticksIfUnknown
	}
	return ticksIfUnreachable
}

// closeIfDead closes each socket that has been quiet for maxTicks, unless its session is one of the working ones.
func (s *Server) closeIfDead(quiet []*socket, working []string, maxTicks int32) {
	for _, socket := range quiet {
		switch {
		case !socket.isStillWaiting() || socket.isAmong(working):
			socket.markAlive()
		case !socket.suspect.Load():
			socket.suspect.Store(true) // once is not enough, because an answer could be on its way
		case socket.quietTicks.Load() >= maxTicks:
			_ = s.discardConnections(errSilent) // whoever waits on the socket gets the error
			socket.abort(errSilent)
		}
	}
}

// isAmong reports whether one of the names is that of the socket's session. A pooler may have added to it.
func (s *socket) isAmong(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, s.session) })
}

// workingSessions names this Server's sessions that are running a statement, or waiting for anything but their client.
func (c *conn) workingSessions() ([]string, error) {
	// A login may be set to act as another role, which can neither see nor end the login's sessions.
	if !c.pooled {
		if err := c.exec(`SET ROLE NONE`); err != nil {
			return nil, err
		}
	}
	rows, err := c.queryRows(`
		SELECT session_name
		FROM `+namedSessions+`
		WHERE starts_with(session_name, $1)
			AND state NOT LIKE 'idle%'
			AND wait_event_type IS DISTINCT FROM 'Client'`,
		c.server.sessionPrefix)
	return slices.Concat(rows...), err
}

// endAbandonedSessions frees their locks and their slots, and stops any statement that nobody waits for.
// The server would do that only when it noticed that the connection was gone, which can take hours.
func (s *Server) endAbandonedSessions(c *conn) {
	sessions := s.abandonedSessions()
	if len(sessions) == 0 {
		return
	}
	names, _ := pq.StringArray(sessions).Value() // strings always encode

	// A pooler's idle session still shows its last statement, but may be lent to anyone next.
	_, err := c.queryRows(`
		SELECT pg_terminate_backend(pid)::text
		FROM `+namedSessions+`, unnest($1::text[]) AS name
		WHERE starts_with(session_name, name) AND NOT ($2::boolean AND state = 'idle')`,
		names, c.pooled)
	if isBroken(err) {
		return // try again at the next tick
	}
	if err != nil {
		s.faults.Failed(s.options.Log, "sessions whose connections broke cannot be ended, and may hold locks", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = s.abandoned[len(sessions):]
}

func (s *Server) abandonedSessions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.abandoned)
}

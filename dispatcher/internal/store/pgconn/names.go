package pgconn

// The watchdog finds a connection's session on the server by its name.
//
// On a direct connection the name is the session's application_name. It is set after the
// login, and never in it, because of PgBouncer. Whenever that lends a session to a client with
// another application_name, it sends a SET, and ignores the client until the reply comes. If
// the session has gone silent, PgBouncer then never sees the client hang up, and so never drops
// the session. A failover could leave its whole pool taken up by dead sessions.
//
// So behind a pooler, a transaction sets the application_name only until it ends, and a
// statement outside a transaction begins with a comment that holds the name.

// namedSessions is pg_stat_activity with the column session_name.
const namedSessions = `(
	SELECT *, COALESCE(substring(query FROM '^/[*] ([^*]+) [*]/'), application_name) AS session_name
	FROM pg_stat_activity
) AS sessions`

// signed returns a statement by which the session can be found while it runs.
func (c *conn) signed(statement string) string {
	if !c.pooled || c.inTransaction {
		return statement
	}
	return "/* " + c.socket.session + " */ " + statement
}

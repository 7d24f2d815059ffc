package pgconn

// A pooler in transaction mode lends a session to a connection for one transaction
// at a time. Settings and prepared statements that were left in a session would
// be missing in the next transaction, and would reach the pooler's other clients.
// A client cannot ask which mode a pooler is in, so all are treated alike.

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"strconv"
	"strings"
)

// announcedPID returns the process id that the server gave at login. A pooler makes
// one up, so only on a direct connection is it that of the session.
//
// The driver does not export it. If a later version renames the field, every
// connection counts as pooled, which is slower but correct.
func announcedPID(c pqConn) string {
	field := reflect.Indirect(reflect.ValueOf(c)).FieldByName("pid")
	if !field.CanInt() {
		return ""
	}
	return strconv.FormatInt(field.Int(), 10)
}

// applySettings makes the settings last for the session or, behind a pooler, has each transaction repeat them.
func (c *conn) applySettings(ctx context.Context, settings []string) error {
	if len(settings) == 0 {
		return nil
	}
	if c.pooled {
		c.localSettings += "; SET LOCAL " + strings.Join(settings, "; SET LOCAL ")
		c.wrapsQueries = true
		return nil
	}
	_, err := c.ExecContext(ctx, "SET "+strings.Join(settings, "; SET "), nil)
	return err
}

// checkTransactions refuses a pooler in statement mode. That hangs up on BEGIN, and the driver drops its message.
func (c *conn) checkTransactions() error {
	if !c.pooled || c.server.allowsTransactions.Load() {
		return nil
	}
	err := c.exec("BEGIN")
	if errors.Is(err, driver.ErrBadConn) || poolerSays(err, "statement pooling") {
		return errNoTransactions
	}
	if err != nil {
		return err
	}
	c.server.allowsTransactions.Store(true)
	return c.exec("COMMIT")
}

// leaveStandby makes a pooler drop its session on a standby. It would otherwise
// keep lending that session, long after the database's name had moved to the primary.
func (c *conn) leaveStandby() {
	if c.pooled {
		_ = c.exec(`SELECT pg_terminate_backend(pg_backend_pid()) WHERE pg_is_in_recovery()`) // it ends this session, so even success is an error
	}
}

// isCopy reports whether a statement is a COPY, which the driver runs at once when asked to prepare it.
func isCopy(query string) bool { return strings.HasPrefix(query, "COPY ") }

// An unpreparedStatement sends its text each time that it is run.
type unpreparedStatement struct {
	conn  *conn
	query string
}

var errNeedsContext = errors.New("a statement must be run with a context")

func (unpreparedStatement) Close() error  { return nil }
func (unpreparedStatement) NumInput() int { return -1 }

func (unpreparedStatement) Exec([]driver.Value) (driver.Result, error) { return nil, errNeedsContext }
func (unpreparedStatement) Query([]driver.Value) (driver.Rows, error)  { return nil, errNeedsContext }

func (s unpreparedStatement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s unpreparedStatement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

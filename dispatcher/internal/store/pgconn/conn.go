package pgconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/lib/pq/pqerror"
)

// pqConn is what lib/pq's connections can do.
type pqConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Validator
	driver.Tx
}

// A conn is one connection, as database/sql sees it.
//
// The driver is never given a context that can end. It would ask the server to
// cancel the statement, and go on waiting, which is for ever if the server is silent.
type conn struct {
	pq         pqConn
	server     *Server
	socket     *socket
	generation int64 // the server's generation when this connection was opened

	pooled bool // a pooler is in between

	// localSettings is what each transaction begins with. It is empty except behind a pooler.
	localSettings string
	// wrapsQueries gives each query a transaction, since it would otherwise lack its pool's settings.
	wrapsQueries  bool
	inTransaction bool
}

// abortWhenDone closes the socket if ctx ends before the returned function is called.
func (c *conn) abortWhenDone(ctx context.Context) (stop func()) {
	if ctx.Done() == nil {
		return func() {}
	}
	abort := func() {
		timedOutInSilence := errors.Is(ctx.Err(), context.DeadlineExceeded) && c.socket.quietTicks.Load() > 0
		if timedOutInSilence && c.IsValid() {
			_ = c.server.discardConnections(errSilent) // the caller gets the context's error
		}
		c.socket.abort(ctx.Err())
	}
	stopWatching := context.AfterFunc(ctx, abort)
	return func() {
		// If the abort has begun, it must not land on whoever has the connection next.
		inTime := stopWatching()
		if !inTime && ctx.Err() != nil {
			c.socket.abort(ctx.Err())
		}
	}
}

// check takes the error of an operation, and acts on what it says about the connection.
// repeatable says whether it is safe for database/sql to repeat the operation on another.
func (c *conn) check(ctx context.Context, err error, repeatable bool) error {
	switch {
	case err == nil:
		return nil
	case hasCode(err, pqerror.ReadOnlySQLTransaction):
		return &connectionError{cause: c.server.FoundReadOnly(), retry: repeatable}
	case c.socket.err() == nil && !isBroken(err):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}

	cause := c.socket.err()
	if cause == nil || errors.Is(cause, io.EOF) {
		cause = errClosed
	}
	c.socket.abort(cause)
	if !errors.Is(cause, errSilent) { // the watchdog has reported that
		_ = c.server.report("a connection to the database has broken; reconnecting", cause)
	}
	return &connectionError{cause: cause, retry: repeatable}
}

// IsValid tells database/sql whether to keep the connection.
func (c *conn) IsValid() bool {
	return c.socket.err() == nil && c.generation == c.server.generation.Load() && c.pq.IsValid()
}

// ResetSession is called before a connection that has been idle is used again.
func (c *conn) ResetSession(context.Context) error {
	if !c.IsValid() {
		return driver.ErrBadConn
	}
	return nil
}

func (c *conn) Close() error {
	if !c.IsValid() {
		// A request to end the session may never arrive, so the watchdog ends it instead.
		c.socket.abort(errClosed)
		return nil
	}
	_ = c.pq.Close() // the socket is closed even if the server cannot be told
	return nil
}

func (c *conn) CheckNamedValue(value *driver.NamedValue) error { return c.pq.CheckNamedValue(value) }

func (c *conn) Ping(ctx context.Context) error {
	defer c.abortWhenDone(ctx)()
	return c.check(ctx, c.exec(`SELECT 1`), true)
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	defer c.abortWhenDone(ctx)()
	result, err := c.pq.ExecContext(context.Background(), c.signed(query), args)
	return result, c.check(ctx, err, !c.inTransaction)
}

// QueryContext lets database/sql repeat a query that failed outside a transaction, as
// [conn.ExecContext] does for a statement. So those must be safe to run twice.
func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	r := &rows{conn: c, ctx: ctx, stopWatching: c.abortWhenDone(ctx)}
	var err error
	if c.wrapsQueries && !c.inTransaction {
		r.ownsTransaction = true
		err = c.exec("BEGIN; " + c.localSettings)
	}
	if err == nil {
		r.Rows, err = c.pq.QueryContext(context.Background(), c.signed(query), args)
	}
	if err != nil {
		err = c.check(ctx, err, !c.inTransaction)
		_ = r.finish() // the first error is the one that explains the failure
		return nil, err
	}
	return r, nil
}

// rows is the result of a query. Its context is watched until it is closed.
type rows struct {
	driver.Rows
	conn            *conn
	ctx             context.Context
	stopWatching    func()
	ownsTransaction bool
}

func (r *rows) Next(values []driver.Value) error {
	err := r.Rows.Next(values)
	if err == io.EOF && r.conn.socket.err() == nil { //nolint:errorlint // This exact value marks the end.
		return err
	}
	return r.conn.check(r.ctx, err, false)
}

func (r *rows) Close() error {
	err := r.conn.check(r.ctx, r.Rows.Close(), false)
	finishErr := r.finish()
	if err != nil {
		return err
	}
	return finishErr
}

func (r *rows) finish() error {
	defer r.stopWatching()
	if !r.ownsTransaction || r.conn.socket.err() != nil {
		return nil
	}
	return r.conn.check(r.ctx, r.conn.exec("COMMIT"), false) // after an error, this rolls back
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

// PrepareContext returns a statement that must be run in a transaction. Only the transaction's context can interrupt it.
func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if c.pooled && !isCopy(query) {
		return unpreparedStatement{conn: c, query: query}, nil
	}
	defer c.abortWhenDone(ctx)()
	statement, err := c.pq.Prepare(query)
	return statement, c.check(ctx, err, !c.inTransaction)
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	t := &transaction{conn: c, ctx: ctx, stopWatching: c.abortWhenDone(ctx)}
	if err := c.begin(options); err != nil {
		err = c.check(ctx, err, true)
		t.stopWatching()
		c.socket.abort(err) // a transaction may be open
		return nil, err
	}
	c.inTransaction = true
	return t, nil
}

func (c *conn) begin(options driver.TxOptions) error {
	if options == (driver.TxOptions{}) {
		// The driver's BeginTx says READ WRITE, which would overrule an operator who has made the server read-only.
		return c.exec("BEGIN; " + c.localSettings)
	}
	_, err := c.pq.BeginTx(context.Background(), options) // the driver's connection is its own transaction
	if err != nil || c.localSettings == "" {
		return err
	}
	return c.exec(c.localSettings)
}

// A transaction's context is watched until it has ended.
type transaction struct {
	conn         *conn
	ctx          context.Context
	stopWatching func()
}

func (t *transaction) Commit() error { return t.end(t.conn.pq.Commit()) }

func (t *transaction) Rollback() error { return t.end(t.conn.pq.Rollback()) }

// end takes the result of a commit or a rollback.
func (t *transaction) end(err error) error {
	t.stopWatching()
	t.conn.inTransaction = false
	return t.conn.check(t.ctx, err, false)
}

package pgconn

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lib/pq"
)

// defaultConnectTimeout limits the login to one host, unless the URL has a connect_timeout.
const defaultConnectTimeout = 5 * time.Second

// connect returns a connection to a writable server.
func (s *Server) connect(ctx context.Context) (*conn, error) {
	c, err := s.connectToAny(ctx, false)
	if s.options.AllowReadOnly && errors.Is(err, errReadOnly) {
		return s.connectToAny(ctx, true)
	}
	return c, err
}

// connectToAny tries each host, beginning with the one that worked last.
func (s *Server) connectToAny(ctx context.Context, allowReadOnly bool) (*conn, error) {
	var errs []error
	first := int(s.firstHost.Load())
	for offset := range s.hosts {
		i := (first + offset) % len(s.hosts)
		host := s.hosts[i]
		c, err := s.connectTo(ctx, host, allowReadOnly)
		if err == nil {
			s.firstHost.Store(int64(i))
			return c, nil
		}
		errs = append(errs, fmt.Errorf("connecting to %s:%d: %w", host.Host, host.Port, withConnectFix(err)))

		// A caller with a short timeout would otherwise never get past a host that does not answer.
		s.firstHost.CompareAndSwap(int64(i), int64((i+1)%len(s.hosts)))
		if ctx.Err() != nil {
			break
		}
	}
	return nil, errors.Join(errs...)
}

func (s *Server) connectTo(ctx context.Context, host pq.Config, allowReadOnly bool) (*conn, error) {
	timeout := cmp.Or(host.ConnectTimeout, defaultConnectTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	d := &dialer{ctx: ctx, server: s, session: s.newSessionName()}
	c, err := s.logIn(d, host, allowReadOnly)
	if err != nil {
		d.close()
		if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errFirstQueryTimeout) {
			return nil, errLoginTimeout
		}
		return nil, err
	}
	inTime := d.stopWatching()
	if !inTime {
		return nil, errLoginTimeout
	}
	return c, nil
}

func (s *Server) logIn(d *dialer, host pq.Config, allowReadOnly bool) (*conn, error) {
	generation := s.generation.Load()
	host.ApplicationName = "" // see names.go
	host.FallbackApplicationName = ""
	host.ConnectTimeout = 0 // the dialer's context has it
	connector, err := pq.NewConnectorConfig(host)
	if err != nil {
		return nil, err
	}
	connector.Dialer(d)
	opened, err := connector.Connect(d.ctx)
	if err != nil {
		return nil, err
	}

	c := &conn{pq: opened.(pqConn), server: s, socket: d.socket, generation: generation}
	readOnly, err := c.inspect()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%w: %w", errFirstQueryTimeout, err)
	case err != nil: // it is returned as it is
	case readOnly && !allowReadOnly:
		c.leaveStandby()
		err = errReadOnly
	default:
		err = c.checkTransactions()
	}
	if err != nil {
		_ = c.pq.Close() // the first error is the one that explains the failure
		return nil, err
	}
	return c, nil
}

// inspect learns what is at the other end of a new connection, and names the session if it is this connection's own.
func (c *conn) inspect() (readOnly bool, err error) {
	rows, err := c.queryRows(`
		SELECT current_setting('transaction_read_only'), pg_backend_pid()::text,
			CASE WHEN pg_backend_pid()::text = $1 THEN set_config('application_name', $2, false) END`,
		announcedPID(c.pq), c.socket.session)
	if err != nil {
		return false, err
	}
	if len(rows) != 1 {
		return false, errors.New("the server does not answer as PostgreSQL does")
	}
	readOnlySetting, pid := rows[0][0], rows[0][1]
	c.pooled = pid != announcedPID(c.pq)
	if c.pooled {
		c.localSettings = "SET LOCAL application_name = " + pq.QuoteLiteral(c.socket.session)
	}
	return readOnlySetting == "on", nil
}

// queryRows runs one of this package's own queries, whose columns are all text.
func (c *conn) queryRows(query string, args ...driver.Value) ([][]string, error) {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	rows, err := c.pq.QueryContext(context.Background(), c.signed(query), named)
	if err != nil {
		return nil, err
	}

	var all [][]string
	values := make([]driver.Value, len(rows.Columns()))
	for {
		err := rows.Next(values)
		if err == io.EOF { //nolint:errorlint // A wrapped one would be a broken connection.
			return all, rows.Close()
		}
		if err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = fmt.Sprintf("%s", value)
		}
		all = append(all, row)
	}
}

// exec runs one of this package's own statements.
func (c *conn) exec(statement string) error {
	_, err := c.pq.ExecContext(context.Background(), statement, nil)
	return err
}

package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
)

// plannerSettings makes PostgreSQL read as SQLite does: through indexes, and
// joining tables in the order in which a query names them. Every query is
// written for that.
//
// PostgreSQL's statistics cannot be trusted here, because a table can grow a
// thousandfold in a second. With statistics from when the table was small, it
// would scan the whole table for each row, and would keep that plan.
const plannerSettings = `
	SET enable_seqscan = off;
	SET enable_bitmapscan = off;
	SET enable_hashjoin = off;
	SET enable_mergejoin = off;
	SET join_collapse_limit = 1;
	SET max_parallel_workers_per_gather = 0;
	SET jit = off;
	SET plan_cache_mode = force_generic_plan`

// openPostgres returns a pool of connections, which the server lists under appName.
func openPostgres(postgresURL, appName string) (*sqlx.DB, error) {
	config, err := parsePostgresURL(postgresURL)
	if err != nil {
		return nil, err
	}
	config.ApplicationName = appName
	config.BinaryParameters = true // a query then takes one round trip instead of two
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return nil, err
	}
	return sqlx.NewDb(sql.OpenDB(plannerConnector{connector}), postgres), nil
}

// parsePostgresURL also accepts two forms that the driver does not: a scheme
// with capital letters, and a list of hosts before the path.
func parsePostgresURL(postgresURL string) (pq.Config, error) {
	u, err := url.Parse(postgresURL)
	if err != nil {
		return pq.Config{}, errors.Unwrap(err) // the outer error quotes the URL, which may hold a password
	}
	if strings.Contains(u.Host, ",") {
		moveHostsToQuery(u)
	}
	return pq.NewConfig(u.String())
}

// moveHostsToQuery turns //a:1,b:2/db into ///db?host=a,b&port=1,2.
func moveHostsToQuery(u *url.URL) {
	var names, ports []string
	for host := range strings.SplitSeq(u.Host, ",") {
		name, port, _ := strings.Cut(host, ":")
		names = append(names, name)
		ports = append(ports, cmp.Or(port, "5432"))
	}
	query := u.Query()
	query.Set("host", strings.Join(names, ","))
	query.Set("port", cmp.Or(query.Get("port"), strings.Join(ports, ",")))

	u.Host = ""
	u.Path = cmp.Or(u.Path, "/")
	u.RawQuery = query.Encode()
}

// A plannerConnector applies [plannerSettings] to each new connection.
type plannerConnector struct{ driver.Connector }

func (p plannerConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.(driver.ExecerContext).ExecContext(ctx, plannerSettings, nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// checkEncoding refuses a database that could not hold every user's text.
// SQL_ASCII can, because it keeps any bytes as they are.
func checkEncoding(ctx context.Context, db sqlx.ExtContext) error {
	encoding, err := queryOne[string](ctx, db, `SHOW server_encoding`)
	if err != nil {
		return err
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("its encoding is %s, which cannot hold all text; "+
			"make one with createdb --encoding=UTF8 --template=template0", encoding)
	}
	return nil
}

// withPermissionFix adds the fix to an error in which PostgreSQL refuses to create a table.
func withPermissionFix(err error) error {
	refusal, ok := errors.AsType[*pq.Error](err)
	if ok && (refusal.Code == pqerror.InsufficientPrivilege || refusal.Code == pqerror.InvalidSchemaName) {
		return fmt.Errorf("%w; the role must own the database, or a schema on its search_path", err)
	}
	return err
}

// unnestQuery returns a query that produces some rows, and its arguments: one
// array for each column. The text is the same for any number of rows, so one
// prepared statement serves them all.
//
// values holds the rows one after another, each with width values.
func unnestQuery(width int, values []any) (query string, arrays []any) {
	casts := make([]string, width)
	arrays = make([]any, width)
	for i := range width {
		sqlType, array := firstColumnAsArray(values[i:], width)
		casts[i] = "?::" + sqlType + "[]"
		arrays[i] = array
	}
	return "SELECT * FROM unnest(" + strings.Join(casts, ", ") + ")", arrays
}

// firstColumnAsArray returns the first column of some rows, and the SQL type of its elements.
func firstColumnAsArray(values []any, width int) (sqlType string, array driver.Valuer) {
	switch reflect.TypeOf(values[0]).Kind() {
	case reflect.Bool:
		return "BOOLEAN", pq.BoolArray(firstColumn(values, width, reflect.Value.Bool))
	case reflect.Float64:
		return "FLOAT8", pq.Float64Array(firstColumn(values, width, reflect.Value.Float))
	case reflect.String:
		return "TEXT", pq.StringArray(firstColumn(values, width, reflect.Value.String))
	case reflect.Struct: // an asJSON
		return "TEXT", pq.GenericArray{A: firstColumn(values, width, reflect.Value.Interface)}
	case reflect.Pointer: // a number that may be NULL
		return "BIGINT", pq.GenericArray{A: firstColumn(values, width, reflect.Value.Interface)}
	default:
		return "BIGINT", pq.Int64Array(firstColumn(values, width, reflect.Value.Int))
	}
}

func firstColumn[T any](values []any, width int, convert func(reflect.Value) T) []T {
	column := make([]T, 0, len(values)/width+1)
	for i := 0; i < len(values); i += width {
		column = append(column, convert(reflect.ValueOf(values[i])))
	}
	return column
}

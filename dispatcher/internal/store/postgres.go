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
)

// plannerSettings have PostgreSQL read as SQLite does: through indexes, and joining tables in the order that a query names them.
// Every query is written for that. Left to its statistics, which lag behind a table that
// grows a thousandfold in a second, it would scan the whole table for each row, and keep that plan.
const plannerSettings = `SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
	SET join_collapse_limit = 1; SET max_parallel_workers_per_gather = 0; SET jit = off; SET plan_cache_mode = force_generic_plan`

// openPostgres returns a pool of connections that the server knows by a name.
func openPostgres(address, name string) (*sqlx.DB, error) {
	settings, err := settingsAt(address)
	if err != nil {
		return nil, err
	}
	settings.ApplicationName = name
	settings.BinaryParameters = true // a query then takes one round trip, and not two
	connector, err := pq.NewConnectorConfig(settings)
	if err != nil {
		return nil, err
	}
	return sqlx.NewDb(sql.OpenDB(planning{connector}), postgres), nil
}

// settingsAt reads a URL. The driver alone knows its scheme only in lower case, and several hosts only as parameters.
func settingsAt(address string) (pq.Config, error) {
	u, err := url.Parse(address)
	if err != nil {
		return pq.Config{}, errors.Unwrap(err) // without the URL, which may hold a password
	}
	if strings.Contains(u.Host, ",") {
		parameters := u.Query()
		var names, ports []string
		for host := range strings.SplitSeq(u.Host, ",") {
			name, port, _ := strings.Cut(host, ":")
			names, ports = append(names, name), append(ports, cmp.Or(port, "5432"))
		}
		parameters.Set("host", strings.Join(names, ","))
		parameters.Set("port", cmp.Or(parameters.Get("port"), strings.Join(ports, ",")))
		u.Host, u.Path, u.RawQuery = "", cmp.Or(u.Path, "/"), parameters.Encode()
	}
	return pq.NewConfig(u.String())
}

// checkEncoding refuses a database that could not hold every user's text. SQL_ASCII keeps any bytes as they are.
func checkEncoding(ctx context.Context, db sqlx.ExtContext) error {
	encoding, err := queryOne[string](ctx, db, `SHOW server_encoding`)
	if err == nil && encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("its encoding is %s, which cannot hold all text; make one with createdb --encoding=UTF8 --template=template0", encoding)
	}
	return err
}

// withRemedy adds the fix to PostgreSQL's refusal to make a table.
func withRemedy(err error) error {
	const insufficientPrivilege, noSchema = "42501", "3F000"
	if refusal, ok := errors.AsType[*pq.Error](err); ok && (refusal.Code == insufficientPrivilege || refusal.Code == noSchema) {
		return fmt.Errorf("%w; the role must own the database, or a schema on its search_path", err)
	}
	return err
}

// planning gives each connection the plannerSettings.
type planning struct{ driver.Connector }

func (p planning) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.(driver.ExecerContext).ExecContext(ctx, plannerSettings, nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// asArrays returns a query that gives some rows, and its arguments, which are
// their columns. So its text, and its plan, serve for any number of them.
func asArrays(width int, values []any) (query string, columns []any) {
	casts := make([]string, width)
	for i := range width {
		name, array := arrayOf(values[i:], width)
		casts[i], columns = "?::"+name+"[]", append(columns, array)
	}
	return "SELECT * FROM unnest(" + strings.Join(casts, ", ") + ")", columns
}

// arrayOf returns the first column of some rows, and its type.
func arrayOf(values []any, width int) (name string, array driver.Valuer) {
	switch reflect.TypeOf(values[0]).Kind() {
	case reflect.Bool:
		return "BOOLEAN", pq.BoolArray(column(values, width, reflect.Value.Bool))
	case reflect.Float64:
		return "FLOAT8", pq.Float64Array(column(values, width, reflect.Value.Float))
	case reflect.String:
		return "TEXT", pq.StringArray(column(values, width, reflect.Value.String))
	case reflect.Struct: // an asJSON
		return "TEXT", pq.GenericArray{A: column(values, width, reflect.Value.Interface)}
	case reflect.Pointer: // a number that may be NULL
		return "BIGINT", pq.GenericArray{A: column(values, width, reflect.Value.Interface)}
	default:
		return "BIGINT", pq.Int64Array(column(values, width, reflect.Value.Int))
	}
}

func column[T any](values []any, width int, read func(reflect.Value) T) []T {
	all := make([]T, 0, len(values)/width+1)
	for i := 0; i < len(values); i += width {
		all = append(all, read(reflect.ValueOf(values[i])))
	}
	return all
}

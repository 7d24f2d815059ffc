package queue

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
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
func openPostgres(url, name string) (*sqlx.DB, error) {
	settings, err := pq.NewConfig(url)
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

package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/berth-dispatch/berth/dispatcher/internal/store/pgconn"
)

// plannerSettings make PostgreSQL read as SQLite does: through indexes, and
// joining tables in the order in which a query names them. Every query is
// written for that.
//
// PostgreSQL's statistics cannot be trusted here, because a table can grow a
// thousandfold in a second. With statistics from when the table was small, it
// would scan the whole table for each row, and would keep that plan.
func plannerSettings() []string {
	return []string{
		"enable_seqscan = off",
		"enable_bitmapscan = off",
		"enable_hashjoin = off",
		"enable_mergejoin = off",
		"join_collapse_limit = 1",
		"max_parallel_workers_per_gather = 0",
		"jit = off",
		"plan_cache_mode = force_generic_plan",
	}
}

// IsConnectionError reports whether PostgreSQL could not be used at all. The store has logged why.
func IsConnectionError(err error) bool { return pgconn.IsConnectionError(err) }

// IsUnreachable reports whether no PostgreSQL server answered.
func IsUnreachable(err error) bool { return pgconn.IsUnreachable(err) }

// IsNotReady reports whether PostgreSQL answered, but is starting, is read-only, or has no connection to spare.
func IsNotReady(err error) bool { return pgconn.IsNotReady(err) }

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

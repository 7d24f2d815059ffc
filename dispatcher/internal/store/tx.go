package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/jmoiron/sqlx"
)

// A tx is a transaction whose queries are written with "?".
type tx struct {
	*sqlx.Tx
	ctx context.Context
}

// write runs f in a transaction, which it commits if f succeeds.
func (d database) write(ctx context.Context, f func(tx) error) error {
	err := transact(ctx, d.writer, nil, f)
	if d.disk != nil {
		d.disk.record(err)
	}
	return err
}

// read runs f on one consistent view.
func (d database) read(ctx context.Context, f func(tx) error) error {
	return transact(ctx, d.reader, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, f)
}

func transact(ctx context.Context, db *sqlx.DB, options *sql.TxOptions, f func(tx) error) error {
	t, err := db.BeginTxx(ctx, options)
	if err != nil {
		return err
	}
	if err := f(tx{t, ctx}); err != nil {
		_ = t.Rollback() // the first error is the one that tells
		return err
	}
	return t.Commit()
}

func (t tx) exec(query string, args ...any) error {
	_, err := t.ExecContext(t.ctx, t.Rebind(query), args...)
	return err
}

// one reads a single row, or fails with ErrNotFound.
func queryOne[T any](ctx context.Context, from sqlx.ExtContext, query string, args ...any) (T, error) {
	var row T
	err := sqlx.GetContext(ctx, from, &row, from.Rebind(query), args...)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return row, err
}

func queryAll[T any](ctx context.Context, from sqlx.ExtContext, query string, args ...any) ([]T, error) {
	var rows []T
	err := sqlx.SelectContext(ctx, from, &rows, from.Rebind(query), args...)
	return rows, err
}

// withIDs yields a query for some of the ids at a time, and in their order. Its %s stands for "IN (the ids)".
func withIDs[ID ~int64](query string, ids []ID) iter.Seq[string] {
	const idsPerQuery = 2000
	return func(yield func(string) bool) {
		for chunk := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), idsPerQuery) {
			if !yield(fmt.Sprintf(query, among(chunk))) {
				return
			}
		}
	}
}

// among gives consecutive ids as a range, since a long list is slow to plan.
func among[ID ~int64](sorted []ID) string {
	if first, last := int64(sorted[0]), int64(sorted[len(sorted)-1]); len(sorted) > 1 && last-first == int64(len(sorted)-1) {
		return fmt.Sprintf("BETWEEN %d AND %d", first, last)
	}
	var list []byte
	for _, id := range sorted {
		list = strconv.AppendInt(append(list, ','), int64(id), 10)
	}
	return "IN (" + string(list[1:]) + ")"
}

// allOf is [all] for a query [withIDs].
func allOf[T any, ID ~int64](t tx, query string, ids []ID) (rows []T, err error) {
	for query := range withIDs(query, ids) {
		more, err := queryAll[T](t.ctx, t, query)
		if rows = append(rows, more...); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// each scans every row of a query into the same variables, and calls visit for it.
func each(t tx, query string, args, into []any, visit func()) error {
	return scan(t.ctx, t, query, args, into, visit)
}

// scan is [each] for a query that may need no transaction.
func scan(ctx context.Context, from sqlx.ExtContext, query string, args, into []any, visit func()) error {
	rows, err := from.QueryContext(ctx, from.Rebind(query), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

// eachOf is [each] for a query [withIDs].
func eachOf[ID ~int64](t tx, query string, ids []ID, into []any, visit func()) error {
	for query := range withIDs(query, ids) {
		if err := each(t, query, nil, into, visit); err != nil {
			return err
		}
	}
	return nil
}

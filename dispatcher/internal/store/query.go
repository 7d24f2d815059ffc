package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/jmoiron/sqlx"
)

// Queries are written with "?" for each parameter. The functions in this file
// translate that for PostgreSQL. Their db is a transaction or a pool of connections.

// queryOne reads a single row, or fails with [ErrNotFound].
func queryOne[T any](ctx context.Context, db sqlx.ExtContext, query string, args ...any) (T, error) {
	var row T
	err := sqlx.GetContext(ctx, db, &row, db.Rebind(query), args...)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return row, err
}

// queryAll reads every row of a query.
func queryAll[T any](ctx context.Context, db sqlx.ExtContext, query string, args ...any) ([]T, error) {
	var rows []T
	err := sqlx.SelectContext(ctx, db, &rows, db.Rebind(query), args...)
	return rows, err
}

// queryJSON reads one value that is stored as JSON. It returns the zero T if
// there is no row, or if the value is damaged.
func queryJSON[T any](t tx, query string, args ...any) (value T, err error) {
	rows, err := queryAll[string](t.ctx, t, query, args...)
	if err != nil || len(rows) == 0 {
		return value, err
	}
	return decodeJSON[T](rows[0]), nil
}

// scanEach scans each row of a query into the same variables, and then calls visit.
//
// It is for queries that return many rows, where [queryAll] is too slow. The
// variables should have plain types such as int64 and string: database/sql
// needs reflection for named types, which takes several times as long.
func scanEach(ctx context.Context, db sqlx.ExtContext, query string, args, into []any, visit func()) error {
	rows, err := db.QueryContext(ctx, db.Rebind(query), args...)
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

// queryByIDs is [queryAll] for a template that [queriesForIDs] takes.
func queryByIDs[T any, ID ~int64](t tx, template string, ids []ID) ([]T, error) {
	var all []T
	for query := range queriesForIDs(template, ids) {
		rows, err := queryAll[T](t.ctx, t, query)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// scanByIDs is [scanEach] for a template that [queriesForIDs] takes.
func scanByIDs[ID ~int64](t tx, template string, ids []ID, into []any, visit func()) error {
	for query := range queriesForIDs(template, ids) {
		if err := scanEach(t.ctx, t, query, nil, into, visit); err != nil {
			return err
		}
	}
	return nil
}

// queriesForIDs fills in a template such as "SELECT * FROM classes WHERE id %s",
// in which %s stands for "IN (the ids)". It yields one query for each batch of
// ids, in ascending order and without repeats, and none if there are no ids.
func queriesForIDs[ID ~int64](template string, ids []ID) iter.Seq[string] {
	const idsPerQuery = 2000
	return func(yield func(string) bool) {
		distinct := slices.Compact(slices.Sorted(slices.Values(ids)))
		for batch := range slices.Chunk(distinct, idsPerQuery) {
			if !yield(fmt.Sprintf(template, matchIDs(batch))) {
				return
			}
		}
	}
}

// matchIDs returns "IN (...)" for sorted, distinct ids. If they are consecutive
// it returns "BETWEEN ..." instead, because a long list is slow to plan.
func matchIDs[ID ~int64](ids []ID) string {
	first := int64(ids[0])
	last := int64(ids[len(ids)-1])
	consecutive := last-first == int64(len(ids)-1)
	if len(ids) > 1 && consecutive {
		return fmt.Sprintf("BETWEEN %d AND %d", first, last)
	}

	var list []byte
	for i, id := range ids {
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, int64(id), 10)
	}
	return "IN (" + string(list) + ")"
}

// placeholders returns "(?, ?, ...)" with n parameters.
func placeholders(n int) string {
	return "(?" + strings.Repeat(", ?", n-1) + ")"
}

// conditions builds a WHERE clause in which every term must hold.
type conditions struct {
	terms []string
	args  []any
}

func (c *conditions) add(term string, args ...any) {
	c.terms = append(c.terms, term)
	c.args = append(c.args, args...)
}

func (c *conditions) clause() string {
	return " WHERE " + strings.Join(c.terms, " AND ")
}

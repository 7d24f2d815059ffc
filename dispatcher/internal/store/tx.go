package store

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"
)

// A tx is a transaction, with the context that its statements run under.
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

// read runs f on a snapshot, so that all its queries see the same commits. A
// single query needs no snapshot, and can use d.reader directly.
func (d database) read(ctx context.Context, f func(tx) error) error {
	return transact(ctx, d.reader, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, f)
}

func transact(ctx context.Context, db *sqlx.DB, options *sql.TxOptions, f func(tx) error) error {
	t, err := db.BeginTxx(ctx, options)
	if err != nil {
		return err
	}
	if err := f(tx{Tx: t, ctx: ctx}); err != nil {
		_ = t.Rollback() // the first error is the one that explains the failure
		return err
	}
	return t.Commit()
}

// exec runs a statement that returns no rows.
func (t tx) exec(query string, args ...any) error {
	_, err := t.ExecContext(t.ctx, t.Rebind(query), args...)
	return err
}

package store

import (
	"fmt"
	"strings"
)

// A nextRow returns one row each time that it is called, and nil after the last.
type nextRow func() ([]any, error)

// rowsIn returns the rows that lie one after another in values.
func rowsIn(values []any, width int) nextRow {
	return func() ([]any, error) {
		if len(values) == 0 {
			return nil, nil
		}
		row := values[:width]
		values = values[width:]
		return row, nil
	}
}

// copyIn adds rows with PostgreSQL's COPY. The target is "table (columns)".
func copyIn(t tx, target string, next nextRow) error {
	statement, err := t.PrepareContext(t.ctx, "COPY "+target+" FROM STDIN")
	if err != nil {
		return err
	}
	defer statement.Close()
	for {
		row, err := next()
		if err != nil {
			return err
		}
		if row == nil {
			_, err := statement.ExecContext(t.ctx) // a call with no values ends the COPY
			return err
		}
		if _, err := statement.ExecContext(t.ctx, row...); err != nil {
			return err
		}
	}
}

// insertEach is [copyIn] for SQLite, which has no COPY.
func insertEach(t tx, target string, width int, next nextRow) error {
	statement, err := t.PrepareContext(t.ctx, "INSERT INTO "+target+" VALUES "+placeholders(width))
	if err != nil {
		return err
	}
	defer statement.Close()
	for {
		row, err := next()
		if err != nil || row == nil {
			return err
		}
		if _, err := statement.ExecContext(t.ctx, row...); err != nil {
			return err
		}
	}
}

// copyTables copies whole tables. The two databases must have the same version
// of the schema, but either can be SQLite or PostgreSQL.
func copyTables(from, to tx, tables []string) error {
	for _, table := range tables {
		if err := copyTable(from, to, table); err != nil {
			return fmt.Errorf("copying %s: %w", table, err)
		}
	}
	return nil
}

func copyTable(from, to tx, table string) error {
	rows, err := from.QueryxContext(from.ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}

	next := func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		row, err := rows.SliceScan()
		for i, value := range row {
			if data, ok := value.([]byte); ok {
				row[i] = notNull(data)
			}
		}
		return row, err
	}
	target := table + " (" + strings.Join(columns, ", ") + ")"
	if to.DriverName() == postgres {
		return copyIn(to, target, next)
	}
	return insertEach(to, target, len(columns), next)
}

package store

import (
	"cmp"
	"fmt"
	"strings"
)

// copyFrom adds rows to a table of PostgreSQL, given as "name (columns)". next returns nil after the last.
func copyFrom(t tx, table string, next func() ([]any, error)) error {
	statement, err := t.PrepareContext(t.ctx, "COPY "+table+" FROM STDIN")
	if err != nil {
		return err
	}
	defer statement.Close()
	for {
		row, err := next()
		if err == nil {
			_, err = statement.ExecContext(t.ctx, row...) // with none, it ends the copy
		}
		if err != nil || row == nil {
			return err
		}
	}
}

// copyValues is [copyFrom] for rows that lie end to end.
func copyValues(t tx, table string, width int, values []any) error {
	return copyFrom(t, table, func() (row []any, _ error) {
		if len(values) > 0 {
			row, values = values[:width], values[width:]
		}
		return row, nil
	})
}

// insertFrom is [copyFrom] for either database.
func insertFrom(t tx, table string, next func() ([]any, error)) error {
	if t.DriverName() == postgres {
		return copyFrom(t, table, next)
	}
	statement, err := t.PrepareContext(t.ctx, "INSERT INTO "+table+" VALUES "+placeholders(strings.Count(table, ",")+1))
	if err != nil {
		return err
	}
	defer statement.Close()
	for {
		row, err := next()
		if row != nil && err == nil {
			_, err = statement.ExecContext(t.ctx, row...)
		}
		if err != nil || row == nil {
			return err
		}
	}
}

// copyTables copies whole tables between databases of one schema and of any kind.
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
	return cmp.Or(err, insertFrom(to, table+" ("+strings.Join(columns, ", ")+")", func() ([]any, error) {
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
	}))
}

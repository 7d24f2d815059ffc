package store

import (
	"database/sql/driver"
	"encoding/json"
	"math"
	"strings"
	"time"
)

// nanos is a time as it is stored: nanoseconds since 1970, or 0 for none.
type nanos int64

// forever is later than every other time.
const forever nanos = math.MaxInt64

// nanosOf converts a time. One that is too early becomes 0, and one that is too late becomes [forever].
func nanosOf(t time.Time) nanos {
	const (
		minYear = 1970
		maxYear = 2261 // the last whole year that fits in an int64
	)
	switch {
	case t.Year() < minYear:
		return 0
	case t.Year() > maxYear:
		return forever
	}
	return nanos(t.UnixNano())
}

func (n nanos) time() time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(n)).UTC()
}

// sanitize makes text from a node, a cloud or a user safe to send to either
// database. PostgreSQL rejects a NUL byte or invalid UTF-8, and one such
// message would fail a whole commit.
func sanitize(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "\ufffd")
}

// notNull returns an empty slice for nil, which a driver would store as NULL.
func notNull(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

// asJSON writes a T to a column as JSON text.
type asJSON[T any] struct{ value T }

func (j asJSON[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(j.value)
	return string(data), err
}

// fromJSON reads a column that [asJSON] wrote. A damaged value gives the zero T
// and no error, so that one bad row cannot stop a dispatcher from starting.
type fromJSON[T any] struct {
	value   T
	damaged bool
}

func (j *fromJSON[T]) Scan(column any) error {
	text, _ := column.(string) // any other type counts as damaged
	j.decode(text)
	return nil
}

func (j *fromJSON[T]) decode(text string) {
	if err := json.Unmarshal([]byte(text), &j.value); err != nil {
		*j = fromJSON[T]{damaged: true}
	}
}

// decodeJSON returns the value of a column that [asJSON] wrote, or the zero T if it is damaged.
func decodeJSON[T any](text string) T {
	var column fromJSON[T]
	column.decode(text)
	return column.value
}

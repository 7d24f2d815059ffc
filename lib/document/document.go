// Package document reads the JSON and YAML that people write into Go values,
// strictly: whatever it cannot place is an error that names the line, the
// field and the fix.
//
// Both formats are parsed into one tree that keeps each scalar as it was
// written, so that "VERSION: 1.10" and "[sleep, 010]" reach a string unchanged.
package document

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// maxDepth bounds the nesting of a document.
const maxDepth = 32

type kind int

const (
	null kind = iota
	scalar
	list
	object
)

// A Value is a parsed document, or a part of one.
type Value struct {
	kind  kind
	line  int
	text  string   // of a scalar
	keys  []key    // of an object
	items []*Value // of a list, or one for each of keys
}

type key struct {
	name string
	line int
}

// An Error says what is wrong at one place in a document.
type Error struct {
	Line    int    // from 1; 0 if there is no line to point at
	Field   string // such as "containers[2].resources.memory"; empty for the whole document
	Problem string
}

// Errorf returns an Error about one field.
func Errorf(field, format string, args ...any) *Error {
	return &Error{Field: field, Problem: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	text := e.Problem
	if e.Field != "" {
		text = e.Field + ": " + text
	}
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	return text
}

// Under returns the error as seen from the document that holds its field.
func (e *Error) Under(parent string) *Error {
	return &Error{Line: e.Line, Field: join(parent, e.Field), Problem: e.Problem}
}

func join(parent, field string) string {
	if parent == "" || field == "" {
		return parent + field
	}
	return parent + "." + field
}

// IsList reports whether v is a list.
func (v *Value) IsList() bool { return v.kind == list }

// Has reports whether v is an object with the given key.
func (v *Value) Has(name string) bool {
	for _, k := range v.keys {
		if fold(k.name) == name {
			return true
		}
	}
	return false
}

// LineOf returns the line of a field, named as in an [Error], or else that of
// its nearest parent. It returns 0 if the document has neither.
func (v *Value) LineOf(field string) int { return v.lineOf("", field) }

func (v *Value) lineOf(path, field string) int {
	for i, item := range v.items {
		child, line := fmt.Sprintf("%s[%d]", path, i), item.line
		if v.kind == object {
			child, line = join(path, v.keys[i].name), v.keys[i].line
		}
		if within(field, child) {
			return max(line, item.lineOf(child, field))
		}
	}
	return 0
}

func within(field, parent string) bool {
	n := len(parent)
	return len(field) >= n && fold(field[:n]) == fold(parent) && (len(field) == n || field[n] == '.' || field[n] == '[')
}

// asText drops a byte-order mark, and refuses what is not UTF-8.
func asText(data []byte) ([]byte, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, &Error{Problem: "this is not UTF-8 text; save it as UTF-8"}
	}
	return data, nil
}

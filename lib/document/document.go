// Package document reads the JSON and YAML that people write into Go values,
// strictly: whatever it cannot place is an error that names the line, the
// field and the fix.
//
// Both formats are parsed into one tree that keeps each scalar as it was
// written, so that "VERSION: 1.10" and "[sleep, 010]" reach a string unchanged.
package document

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// These bound the memory that a document takes, whatever is in it.
const (
	maxDepth  = 32
	maxValues = 4_000_000 // in all that is parsed at one call
	maxItems  = 1_000_000 // of one list
)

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

func tooDeep(line int) *Error {
	return &Error{Line: line, Problem: fmt.Sprintf("this is nested more than %d deep", maxDepth)}
}

func tooLong(line int) *Error {
	return &Error{Line: line, Problem: fmt.Sprintf("this has over %d items; split it", maxItems)}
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

// asText returns UTF-8 with no byte-order mark. It takes UTF-16 that has one, as PowerShell writes it.
func asText(data []byte) ([]byte, error) {
	data = bytes.TrimPrefix(fromUTF16(data), []byte("\ufeff"))
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, &Error{Problem: "this is not UTF-8 text; save it as UTF-8"}
	}
	if bytes.HasPrefix(data, []byte("```")) {
		return nil, &Error{Line: 1, Problem: "this begins with a Markdown fence; remove the lines of ```"}
	}
	return data, nil
}

// fromUTF16 returns anything but sound UTF-16 as it is.
func fromUTF16(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case len(data)%2 != 0:
		return data
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		order = binary.BigEndian
	default:
		return data
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	text := utf16.Decode(units)
	if !slices.Equal(utf16.Encode(text), units) {
		return data
	}
	return []byte(string(text))
}

// Package document reads the JSON and YAML that people write: settings, submissions
// and scenarios. It is strict. An unknown field or an ambiguous value is an [*Error]
// that names the line, the field and the fix.
//
// Reading takes two steps. [ParseJSON] and [ParseYAML] turn bytes into a tree of
// [Value], and [Decode] stores that tree in a Go struct. The tree keeps each scalar
// as it was written, and the type of the Go field decides what it means. So
// "VERSION: 1.10" and "[sleep, 010]" reach a string unchanged, where a general YAML
// library would turn them into the numbers 1.1 and 8.
//
// YAML is parsed by this package's own reader: yaml.go explains why.
//
// Documents come from any client of the API, so their depth and size are limited.
package document

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// These limits bound the memory that a document can take, whatever is in it.
const (
	maxDepth  = 32        // Levels of lists and objects inside each other.
	maxItems  = 1_000_000 // Items in one list, members of one object, or words in one command.
	maxValues = 4_000_000 // Values in all the documents that one call parses.
)

// A Value is a parsed document, or a part of one. Pass it to [Decode].
type Value struct {
	// There can be millions of Values, so the fields are chosen to fit in 32 bytes.

	text  string   // The text of a scalar, without its quotes.
	parts *[]Value // The items of a list, or each key of an object followed by its value.
	line  int32
	kind  kind
}

// A kind is the shape of a [Value].
type kind uint8

const (
	kindNull   kind = iota
	kindScalar      // A string, a number or a boolean.
	kindList
	kindObject
	kindMergeKey // YAML's "<<". None is left in a finished object.
)

func newNull(line int) Value { return Value{kind: kindNull, line: int32(line)} }

func newScalar(text string, line int) Value {
	return Value{kind: kindScalar, text: text, line: int32(line)}
}

func newCollection(k kind, parts []Value, line int) Value {
	return Value{kind: k, parts: &parts, line: int32(line)}
}

// items returns the items of a list, and nil for any other value.
func (v *Value) items() []Value {
	if v.kind != kindList {
		return nil
	}
	return *v.parts
}

// members yields the keys and values of an object, in the order in which they were written.
func (v *Value) members() iter.Seq2[*Value, *Value] {
	return func(yield func(key, value *Value) bool) {
		for i := range v.memberCount() {
			if !yield(&(*v.parts)[2*i], &(*v.parts)[2*i+1]) {
				return
			}
		}
	}
}

func (v *Value) memberCount() int {
	if v.kind != kindObject {
		return 0
	}
	return len(*v.parts) / 2
}

// errorf returns an Error at the line of v. The callers above it fill in the field.
func (v *Value) errorf(format string, args ...any) *Error {
	return errorAt(int(v.line), "", format, args...)
}

// A partStack holds the parts of the collections that are still being read, the innermost
// last. Each collection then needs only one allocation for its parts, of the exact size.
type partStack []Value

// pop removes and returns the parts from the given position on.
func (s *partStack) pop(from int) []Value {
	parts := slices.Clone((*s)[from:])
	*s = (*s)[:from]
	return parts
}

// IsList reports whether v is a list.
func (v *Value) IsList() bool { return v.kind == kindList }

// Has reports whether v is an object with the given key. The name must be in lower
// case. It matches a key in any case, as a field does in [Decode].
func (v *Value) Has(name string) bool {
	for key := range v.members() {
		if normalize(key.text) == name {
			return true
		}
	}
	return false
}

// LineOf returns the line of a field, which is named as in [Error.Field]. Use it to add
// a line to an error that is found after decoding. If the document leaves the field
// out, LineOf returns the line of its nearest parent, or 0 if there is none.
func (v *Value) LineOf(field string) int { return v.lineOf("", field) }

// lineOf looks for a field under v, whose own path in the document is given.
func (v *Value) lineOf(path, field string) int {
	if v.kind == kindList {
		// The index is read from the field, because a list can be too long to search.
		items := v.items()
		var i int
		if _, err := fmt.Sscanf(field[len(path):], "[%d]", &i); err != nil || i < 0 || i >= len(items) {
			return 0
		}
		return max(int(items[i].line), items[i].lineOf(indexPath(path, i), field))
	}
	for key, value := range v.members() {
		if memberPath := joinPath(path, key.text); isWithin(field, memberPath) {
			return max(int(key.line), value.lineOf(memberPath, field))
		}
	}
	return 0
}

// isWithin reports whether the path field is parent, or names something inside parent.
func isWithin(field, parent string) bool {
	if len(field) < len(parent) || normalize(field[:len(parent)]) != normalize(parent) {
		return false
	}
	rest := field[len(parent):]
	return rest == "" || rest[0] == '.' || rest[0] == '['
}

// joinPath returns the path of a field of an object. Either part may be empty.
func joinPath(parent, field string) string {
	if parent == "" || field == "" {
		return parent + field
	}
	return parent + "." + field
}

// indexPath returns the path of an item of a list.
func indexPath(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index) }

// normalize lets field names and keywords match in any case and with spaces around them.
func normalize(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

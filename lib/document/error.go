package document

import (
	"fmt"
	"strings"
)

// An Error says what is wrong at one place in a document. It prints as
// "line 3: resources.memory: " followed by the problem.
type Error struct {
	// Line counts from 1. It is 0 if there is no line to point at.
	Line int

	// Field is the path of the value, such as "containers[2].resources.memory". It is
	// empty if the error concerns the whole document.
	Field string

	// Problem says what is wrong and, after a semicolon, how to fix it.
	Problem string
}

// Errorf returns an Error about one field, with no line. [Value.LineOf] can find the line.
func Errorf(field, format string, args ...any) *Error {
	return errorAt(0, field, format, args...)
}

// Error returns the line, the field and the problem, leaving out any that is not set.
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

// Under returns a copy of the error with parent in front of its field. For example, an
// error about "memory" under "resources" is about "resources.memory".
func (e *Error) Under(parent string) *Error {
	return &Error{Line: e.Line, Field: joinPath(parent, e.Field), Problem: e.Problem}
}

// errorAt returns an Error with both a line and a field. Either may be left at its zero value.
func errorAt(line int, field, format string, args ...any) *Error {
	return &Error{Line: line, Field: shorten(field), Problem: shorten(fmt.Sprintf(format, args...))}
}

// shorten leaves out the middle of a very long text. A message may quote a key or a
// value, which can be megabytes long, and its end says how to fix the problem.
func shorten(text string) string {
	const keptBytes = 2048 // At each end.
	if len(text) <= 3*keptBytes {
		return text
	}
	ends := fmt.Sprintf("%s ... (%d bytes left out) ... %s",
		text[:keptBytes], len(text)-2*keptBytes, text[len(text)-keptBytes:])
	return strings.ToValidUTF8(ends, "")
}

func tooDeep(line int) *Error {
	return errorAt(line, "", "this is nested more than %d deep", maxDepth)
}

func tooManyItems(line int) *Error {
	return errorAt(line, "", "this has over %d items; split it", maxItems)
}

func tooManyValues(line int) *Error {
	return errorAt(line, "", "there are over %d values; split the document", maxValues)
}

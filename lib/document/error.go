package document

import "fmt"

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
	return &Error{Field: field, Problem: fmt.Sprintf(format, args...)}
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
	return &Error{Line: line, Field: field, Problem: fmt.Sprintf(format, args...)}
}

func tooDeep(line int) *Error {
	return errorAt(line, "", "this is nested more than %d deep", maxDepth)
}

func tooManyItems(line int) *Error {
	return errorAt(line, "", "this has over %d items; split it", maxItems)
}

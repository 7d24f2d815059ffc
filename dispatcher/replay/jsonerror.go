package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/berth-dispatch/berth/lib/document"
)

// explainJSONError rewrites an error from decoding text, so that it speaks of the
// file and not of Go's types. Package document cannot read traces, because it
// refuses unknown fields and large files.
func explainJSONError(text []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		if syntax.Offset == int64(len(text)) {
			return fmt.Errorf("line %d: this is not valid JSON: it ends too soon, so the file may be cut short", line)
		}
		return fmt.Errorf("line %d: this is not valid JSON: %w", line, syntax)
	}

	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	found, number, _ := strings.Cut(mismatch.Value, " ")
	if number != "" {
		return document.Errorf(mismatch.Field, "%s is out of range", number)
	}
	foundWords := map[string]string{
		"string": "text in quotes",
		"number": "a number",
		"bool":   "true or false",
		"array":  "a list",
		"object": "keys and values",
	}
	wantedWords := map[reflect.Kind]string{
		reflect.String:  "text in quotes",
		reflect.Float64: "a number",
		reflect.Slice:   "a list",
		reflect.Struct:  "keys and values",
	}
	return document.Errorf(mismatch.Field, "expected %s, not %s", wantedWords[mismatch.Type.Kind()], foundWords[found])
}

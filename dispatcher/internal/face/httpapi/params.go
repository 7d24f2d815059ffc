package httpapi

import (
	"encoding"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// A Param is a query parameter whose value has type T.
//
// One value holds both the parser and the schema for the OpenAPI document, so
// the two are declared together and cannot drift apart. A Param never changes
// once it is made, so a protocol declares each one once and shares it between routes.
type Param[T any] struct {
	name        string
	description string
	schema      jsonschema.Schema

	// parse receives every value that the query gives for the name, and at least one.
	parse func(values []string) (T, error)
}

// A Parameter is a [Param] of any type, as listed in [Route.Query].
type Parameter interface {
	describe() openAPIParameter
}

func (p *Param[T]) describe() openAPIParameter {
	return openAPIParameter{Name: p.name, In: "query", Description: p.description, Schema: &p.schema}
}

// Read returns the value of the parameter, or the zero value if it is absent.
// If the value is malformed, Read records the error in the query.
func (p *Param[T]) Read(query *Query) T {
	values := query.values[p.name]
	if len(values) == 0 {
		var zero T
		return zero
	}
	value, err := p.parse(values)
	query.AddError(err)
	return value
}

// ListParam returns a parameter that may be repeated. item is the schema of one value.
func ListParam[T any](name, description string, item jsonschema.Schema, parse func([]string) (T, error)) *Param[T] {
	return &Param[T]{
		name:        name,
		description: description,
		schema:      jsonschema.Schema{Type: "array", Items: &item},
		parse:       parse,
	}
}

// StringsParam returns a parameter that may be repeated, and takes any text.
func StringsParam(name, description string) *Param[[]string] {
	return ListParam(name, description, jsonschema.Schema{Type: "string"}, func(values []string) ([]string, error) {
		return values, nil
	})
}

// A Format is the syntax of a parameter that has a single value.
type Format[T any] struct {
	Schema jsonschema.Schema
	Parse  func(text string) (T, error)

	// Expected completes the error message '"x" is not ...', as in "a whole number".
	Expected string
}

// NewParam returns a parameter that has a single value. An empty value counts
// as absent. If the parameter is repeated, only the first value is read.
func NewParam[T any](name, description string, format Format[T]) *Param[T] {
	parse := func(values []string) (T, error) {
		var zero T
		text := values[0]
		if text == "" {
			return zero, nil
		}
		value, err := format.Parse(text)
		if err != nil {
			return zero, document.Errorf(name, "%q is not %s", text, format.Expected)
		}
		return value, nil
	}
	return &Param[T]{name: name, description: description, schema: format.Schema, parse: parse}
}

// String is the format of any text.
func String() Format[string] {
	return StringCheckedByService(jsonschema.Schema{Type: "string"})
}

// StringCheckedByService is the format of text that is passed to the service as
// it is. The schema documents what the service accepts.
func StringCheckedByService(schema jsonschema.Schema) Format[string] {
	return Format[string]{Schema: schema, Parse: func(text string) (string, error) { return text, nil }}
}

// Enum returns the schema of a string that is one of the given values.
func Enum[T ~string](values []T) jsonschema.Schema {
	schema := jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, string(value))
	}
	return schema
}

// Bool is the format of true or false.
func Bool() Format[bool] {
	return Format[bool]{
		Schema:   jsonschema.Schema{Type: "boolean"},
		Parse:    strconv.ParseBool,
		Expected: "true or false",
	}
}

// wholeNumberBits leaves room in an int64, so that adding a length to an offset cannot overflow.
const wholeNumberBits = 62

// WholeNumber is the format of an integer that is zero or more.
func WholeNumber() Format[int64] {
	return Format[int64]{
		Schema: jsonschema.Schema{
			Type:    "integer",
			Format:  "int64",
			Minimum: "0",
			Maximum: json.Number(strconv.FormatInt(1<<wholeNumberBits-1, 10)),
		},
		Parse: func(text string) (int64, error) {
			number, err := strconv.ParseUint(text, 10, wholeNumberBits)
			return int64(number), err
		},
		Expected: "a whole number",
	}
}

// PageCursor is the format of a position in a listing. It is a number, but
// replies give it as a string, and clients send back the string that they got.
func PageCursor() Format[int64] {
	format := WholeNumber()
	format.Schema = jsonschema.Schema{Type: "string", Pattern: "^[0-9]*$"}
	return format
}

// Time is the format of a time in RFC 3339.
func Time() Format[time.Time] {
	return Format[time.Time]{
		Schema: jsonschema.Schema{Type: "string", Format: "date-time"},
		Parse: func(text string) (time.Time, error) {
			// If the + of a time zone was not escaped, it has been decoded as a space.
			return time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
		},
		Expected: "a time such as 2026-01-31T09:30:00Z",
	}
}

// ContainerID is the format of an id such as c-12.
func ContainerID() Format[container.ID] { return idFormat[container.ID]("container", "c") }

// GroupID is the format of an id such as g-12.
func GroupID() Format[container.GroupID] { return idFormat[container.GroupID]("group", "g") }

// NodeID is the format of an id such as n-12.
func NodeID() Format[container.NodeID] { return idFormat[container.NodeID]("node", "n") }

// An idPointer is a pointer to an id of type ID, through which the id can be parsed.
type idPointer[ID any] interface {
	*ID
	encoding.TextUnmarshaler
}

func idFormat[ID any, Pointer idPointer[ID]](noun, prefix string) Format[ID] {
	return Format[ID]{
		Schema: jsonschema.Schema{Type: "string", Pattern: "^" + prefix + "-0*[1-9][0-9]*$"},
		Parse: func(text string) (ID, error) {
			var id ID
			err := Pointer(&id).UnmarshalText([]byte(text))
			return id, err
		},
		Expected: "a " + noun + " id such as " + prefix + "-12",
	}
}

package tes

// TES began as a protocol buffer, and servers that still read it that way accept more than the
// OpenAPI document says: camelCase names, numbers as strings, and an enum's number for its
// name. People copy tasks from the manuals of those servers, so berth accepts the same.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-dispatch/berth/lib/document"
)

// decodeTask reads a task, and adds a warning to it for each thing that it ignores.
func decodeTask(body []byte) (storedTask, error) {
	if err := document.CheckJSONSize(body); err != nil {
		return storedTask{}, err
	}

	var whole json.RawMessage
	if err := json.Unmarshal(withoutByteOrderMark(body), &whole); err != nil {
		return storedTask{}, document.Errorf("", "this is not valid JSON: %v", err)
	}

	var stored storedTask
	d := decoder{fields: map[reflect.Type][]field{}}
	err := d.decode(whole, reflect.ValueOf(&stored.task).Elem(), place{})
	stored.Warnings = d.ignored.warnings()
	return stored, err
}

// withoutByteOrderMark removes a byte-order mark. If the mark says that the text is UTF-16, it converts it to UTF-8.
func withoutByteOrderMark(body []byte) []byte {
	// Neither transformer fails. The one for UTF-16 replaces what it cannot read, as encoding/json does.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	return text
}

// A decoder stores valid JSON in the types of task.go.
type decoder struct {
	fields  map[reflect.Type][]field // a cache for fieldsOf
	ignored ignoredFields
}

// A place is where a value is in a task.
type place struct {
	// path is like "inputs[3].url".
	path string
	// field is the path without its indexes, so it is the same for every item of a list.
	field string
}

func (p place) member(name string) place {
	if p.path == "" {
		return place{path: name, field: name}
	}
	return place{path: p.path + "." + name, field: p.field + "." + name}
}

func (p place) item(index int) place {
	return place{path: fmt.Sprintf("%s[%d]", p.path, index), field: p.field}
}

func (d *decoder) decode(data json.RawMessage, into reflect.Value, at place) error {
	if isNull(data) {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}

	kind := into.Kind()
	switch {
	case kind == reflect.Struct && data[0] == '{':
		return d.decodeObject(data, into, at)
	case kind == reflect.Slice && into.Type().Elem().Kind() == reflect.Struct && data[0] == '[':
		return d.decodeList(data, into, at)
	case kind == reflect.Float64 && data[0] == '"':
		return decodeQuotedNumber(data, into, at)
	case kind == reflect.Bool && data[0] == '"':
		return decodeQuotedBool(data, into, at)
	}

	// Maps are left to encoding/json too, since their keys are the user's own text.
	err := json.Unmarshal(data, into.Addr().Interface())
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return document.Errorf(at.field, "a JSON %s is not what TES takes here", wrongType.Value)
	}
	return err
}

func (d *decoder) decodeList(data json.RawMessage, into reflect.Value, at place) error {
	var items []json.RawMessage
	if err := json.Unmarshal(data, &items); err != nil {
		return err
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.decode(item, into.Index(i), at.item(i)); err != nil {
			return err
		}
	}
	return nil
}

// decodeObject reads a struct, and notes the members that it ignores.
func (d *decoder) decodeObject(data json.RawMessage, into reflect.Value, at place) error {
	fields := d.fieldsOf(into.Type())
	chosen := make([]member, len(fields))

	err := forEachMember(data, func(given member) {
		folded := foldName(given.name)
		i := slices.IndexFunc(fields, func(f field) bool { return f.folded == folded })
		switch {
		case isNull(given.value): // It counts as absent, even under an unknown name.
		case i < 0:
			d.ignored.addUnknown(at, given.name, fields)
		case fields[i].setByServer: // Clients echo these, which deserves no warning.
		case chosen[i].value == nil:
			chosen[i] = given
		default:
			winner, loser := fields[i].choose(chosen[i], given)
			chosen[i] = winner
			if !bytes.Equal(winner.value, loser.value) {
				d.ignored.addRepeated(at, loser.name, winner.name)
			}
		}
	})
	if err != nil {
		return err
	}

	for i, f := range fields {
		if chosen[i].value == nil {
			continue
		}
		if err := d.decode(chosen[i].value, into.Field(i), at.member(f.name)); err != nil {
			return err
		}
	}
	return nil
}

// A member is one name and value of a JSON object.
type member struct {
	name  string
	value json.RawMessage
}

// forEachMember visits the members of an object in order. It stops at the first one that is malformed.
func forEachMember(object []byte, visit func(member)) error {
	tokens := json.NewDecoder(bytes.NewReader(object))
	if _, err := tokens.Token(); err != nil {
		return err
	}
	for tokens.More() {
		token, err := tokens.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		next := member{name: name}
		if err := tokens.Decode(&next.value); err != nil {
			return err
		}
		visit(next)
	}
	return nil
}

// A field is a field of one of the structs of task.go.
type field struct {
	// name is its spelling in the specification.
	name string
	// folded is the result of [foldName] for name.
	folded string

	// setByServer marks a field that clients echo from a reply. Whatever they send for it is ignored.
	setByServer bool
}

// choose decides between two members that both give the field. The specification's own spelling wins,
// since a client that sends two spellings means the other for some other server. Otherwise the later wins.
func (f field) choose(earlier, later member) (winner, loser member) {
	if earlier.name == f.name && later.name != f.name {
		return earlier, later
	}
	return later, earlier
}

func (d *decoder) fieldsOf(structType reflect.Type) []field {
	if d.fields[structType] == nil {
		d.fields[structType] = listFields(structType)
	}
	return d.fields[structType]
}

func listFields(structType reflect.Type) []field {
	var fields []field
	for f := range structType.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		fields = append(fields, field{name: name, folded: foldName(name), setByServer: f.Tag.Get("tes") == "output"})
	}
	return fields
}

// foldName gives the same result for every spelling of a name, such as cpu_cores, cpuCores and CPUCores.
func foldName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func isNull(data json.RawMessage) bool { return string(data) == "null" }

// unquote returns the text of a JSON string without the spaces around it, or "" for any other value.
func unquote(data json.RawMessage) string {
	var text string
	_ = json.Unmarshal(data, &text)
	return strings.TrimSpace(text)
}

func decodeQuotedNumber(data json.RawMessage, into reflect.Value, at place) error {
	text := unquote(data)
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) {
		return document.Errorf(at.path, "%q is not a number; write one such as 4 or 0.5, with no unit", shorten(text))
	}
	into.SetFloat(number)
	return nil
}

func decodeQuotedBool(data json.RawMessage, into reflect.Value, at place) error {
	text := unquote(data)
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		return document.Errorf(at.path, "%q is neither true nor false", shorten(text))
	}
	into.SetBool(value)
	return nil
}

// nameOfTask finds the name in a task that may be invalid or cut short. It returns "" if there is none.
func nameOfTask(body []byte) string {
	name := ""
	_ = forEachMember(withoutByteOrderMark(body), func(given member) {
		if foldName(given.name) == "name" {
			name = unquote(given.value)
		}
	})
	return name
}

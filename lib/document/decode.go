package document

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// Decode stores v in the Go value that into points to. Any error is an [*Error].
//
// Struct fields are named by their json tags, and match keys in any case. A key that
// matches no field, or that is given twice, is an error. A field that v leaves out or
// sets to null keeps the value that it had, so set the defaults before decoding. A
// list, a map or a pointer that v does give is replaced whole.
//
// A type that implements [encoding.TextUnmarshaler] reads its own text, and a
// [ListUnmarshaler] its own list. Numbers and booleans may be in quotes. A boolean is
// true, yes or on, or false, no or off. A whole number must fit in 32 bits.
//
// These struct tags change how a field is read:
//
//   - check:"positive" refuses a value of 0 or less. It is for a field whose zero value
//     means "use the default", where an explicit 0 would be silently ignored.
//   - form:"keyword" converts the text to lower case. On a map it applies to the keys,
//     and to the values if they are scalars.
//   - form:"command" lets a list of words be written as one string, such as
//     `sort -o '/out/a b'`. On a map it applies to the values.
func Decode[T any](v *Value, into *T) error {
	// Returning a nil *Error directly would give an error that is not nil.
	if err := decode(v, reflect.ValueOf(into).Elem(), "", formPlain); err != nil {
		return err
	}
	return nil
}

// A ListUnmarshaler is a string type that is written as a list of strings. Unlike
// a slice, it leaves the struct that holds it comparable.
type ListUnmarshaler interface {
	// UnmarshalList stores the items. The field of its error is relative to the list, such as "[2]".
	UnmarshalList(items []string) *Error
}

// A form is the value of a field's form tag. [Decode] describes each.
type form string

const (
	formPlain   form = ""
	formKeyword form = "keyword"
	formCommand form = "command"
)

// apply returns a key or a scalar as a field with this form stores it.
func (f form) apply(text string) string {
	if f == formKeyword {
		return normalize(text)
	}
	return text
}

// decode stores v in a Go value of any type. The path names v in errors.
func decode(v *Value, into reflect.Value, path string, f form) *Error {
	if v.kind == kindNull {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}

	if into.Kind() == reflect.String {
		if list, ok := reflect.TypeAssert[ListUnmarshaler](into.Addr()); ok {
			return decodeOwnList(v, list, path)
		}
	}

	want := kindOf(into)
	switch {
	case f == formCommand && want == kindList && v.kind == kindScalar:
		return decodeCommand(v, into, path)
	case want != v.kind:
		return wrongKind(v, want, path)
	case want == kindScalar:
		if err := decodeScalar(f.apply(v.text), into); err != nil {
			return errorAt(v.line, path, "%v", err)
		}
		return nil
	case want == kindList:
		return decodeList(v, into, path)
	case into.Kind() == reflect.Map:
		return decodeMap(v, into, path, f)
	default:
		return decodeStruct(v, into, path)
	}
}

// kindOf returns the kind of Value that can be stored in a Go value.
func kindOf(into reflect.Value) kind {
	switch into.Kind() {
	case reflect.Struct, reflect.Map:
		return kindObject
	case reflect.Slice:
		return kindList
	default:
		return kindScalar
	}
}

func wrongKind(v *Value, want kind, path string) *Error {
	names := [...]string{kindScalar: "a single value", kindList: "a list", kindObject: "keys and values"}
	problem := errorAt(v.line, path, "expected %s, not %s", names[want], names[v.kind])
	if want == kindList && v.kind == kindScalar {
		problem.Problem += "; put it in brackets, with commas between its items"
	}
	return problem
}

func decodeCommand(v *Value, into reflect.Value, path string) *Error {
	words, err := splitCommand(v.text)
	if err != nil {
		return errorAt(v.line, path, "%v", err)
	}
	into.Set(reflect.ValueOf(words))
	return nil
}

func decodeScalar(text string, into reflect.Value) error {
	if unmarshaler, ok := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr()); ok {
		return unmarshaler.UnmarshalText([]byte(text))
	}
	switch into.Kind() {
	case reflect.String:
		into.SetString(text)
		return nil
	case reflect.Bool:
		return decodeBool(text, into)
	default:
		return decodeNumber(text, into)
	}
}

func decodeBool(text string, into reflect.Value) error {
	switch normalize(text) {
	case "true", "yes", "on":
		into.SetBool(true)
	case "false", "no", "off":
		into.SetBool(false)
	default:
		return fmt.Errorf("%q is neither true nor false", text)
	}
	return nil
}

// decodeNumber parses even an integer as a float, so that 2.0 and 1e3 count as whole numbers.
func decodeNumber(text string, into reflect.Value) error {
	number, err := strconv.ParseFloat(normalize(text), 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return fmt.Errorf("%q is not a number", text)
	case into.CanFloat():
		into.SetFloat(number)
	case number != math.Trunc(number):
		return fmt.Errorf("%q is not a whole number", text)
	case math.Abs(number) > math.MaxInt32:
		return fmt.Errorf("%q is out of range; it must be between -%d and %[2]d", text, math.MaxInt32)
	default:
		into.SetInt(int64(number))
	}
	return nil
}

func decodeList(v *Value, into reflect.Value, path string) *Error {
	into.Set(reflect.MakeSlice(into.Type(), len(v.items), len(v.items)))
	for i, item := range v.items {
		itemPath := indexPath(path, i)
		// YAML reads the ~ in [ls, ~] as null. Storing "" would silently change the command.
		if item.kind == kindNull {
			return errorAt(item.line, itemPath, "this item has no value; remove it, or put it in quotes if it is text")
		}
		if err := decode(item, into.Index(i), itemPath, formPlain); err != nil {
			return err
		}
	}
	return nil
}

func decodeOwnList(v *Value, into ListUnmarshaler, path string) *Error {
	var items []string
	if err := decode(v, reflect.ValueOf(&items).Elem(), path, formPlain); err != nil {
		return err
	}
	if problem := into.UnmarshalList(items); problem != nil {
		return errorAt(v.line, path+problem.Field, "%s", problem.Problem)
	}
	return nil
}

func decodeMap(v *Value, into reflect.Value, path string, f form) *Error {
	into.Set(reflect.MakeMapWithSize(into.Type(), len(v.keys)))
	for i, k := range v.keys {
		name := reflect.ValueOf(f.apply(k.name))
		if into.MapIndex(name).IsValid() {
			return givenTwice(k, path)
		}

		element := reflect.New(into.Type().Elem()).Elem()
		if err := decode(v.items[i], element, joinPath(path, k.name), f); err != nil {
			return err
		}
		into.SetMapIndex(name, element)
	}
	return nil
}

func decodeStruct(v *Value, into reflect.Value, path string) *Error {
	structType := into.Type()
	seen := make([]bool, into.NumField())
	for i, k := range v.keys {
		name := normalize(k.name)
		index, known := fieldIndex(structType, name)
		if !known {
			return errorAt(k.line, joinPath(path, k.name), "unknown field; %s", suggestField(structType, name))
		}
		if seen[index] {
			return givenTwice(k, path)
		}
		seen[index] = true

		tag := structType.Field(index).Tag
		if err := decodeField(v.items[i], into.Field(index), joinPath(path, name), tag); err != nil {
			return err
		}
	}
	return nil
}

// decodeField stores v in one field of a struct, as the field's tags say.
func decodeField(v *Value, field reflect.Value, path string, tag reflect.StructTag) *Error {
	if err := decode(v, field, path, form(tag.Get("form"))); err != nil {
		return err
	}

	given := v.text != ""
	if tag.Get("check") == "positive" && given && field.Int() <= 0 {
		return errorAt(v.line, path, "must be more than 0; leave it out for the default")
	}
	return nil
}

func givenTwice(k key, path string) *Error {
	return errorAt(k.line, joinPath(path, k.name), "given twice; keep one")
}

// fieldName returns the name by which documents set a field, or "" if they cannot set it.
func fieldName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(name, "-")
}

// fieldIndex finds the field of a struct that has the given name in documents.
func fieldIndex(structType reflect.Type, name string) (index int, found bool) {
	if name == "" {
		return 0, false
	}
	for i := range structType.NumField() {
		if fieldName(structType.Field(i)) == name {
			return i, true
		}
	}
	return 0, false
}

package document

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Decode stores v in a Go value whose fields are named by their json tags.
// What v leaves out, or sets to null, keeps the value that it had.
//
// A field tagged `check:"positive"` uses zero to mean "not given", so a zero
// in the document is refused. One tagged `form:"keyword"` is read in lower case,
// and `form:"command"` lets a list of words be one string. On a map, the first
// is for its keys and the second for its values. The error is an [*Error].
func Decode[T any](v *Value, into *T) error {
	if err := decode(v, reflect.ValueOf(into).Elem(), "", ""); err != nil {
		return err
	}
	return nil
}

// A form is the tag that says in what other way a field may be written.
type form string

const (
	keyword form = "keyword"
	command form = "command"
)

func (f form) clean(text string) string {
	if f == keyword {
		return fold(text)
	}
	return text
}

func decode(v *Value, into reflect.Value, path string, f form) *Error {
	if v.kind == null {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch want := kindOf(into); {
	case want == list && v.kind == scalar && f == command:
		words, err := splitCommand(v.text)
		if err != nil {
			return v.errorf(path, "%v", err)
		}
		into.Set(reflect.ValueOf(words))
		return nil
	case want != v.kind:
		return v.errorf(path, "%s", mismatch(v, into))
	case want == scalar:
		if err := decodeScalar(f.clean(v.text), into); err != nil {
			return v.errorf(path, "%v", err)
		}
		return nil
	case want == list:
		return decodeList(v, into, path)
	case into.Kind() == reflect.Map:
		return decodeMap(v, into, path, f)
	default:
		return decodeStruct(v, into, path)
	}
}

func (v *Value) errorf(path, format string, args ...any) *Error {
	return &Error{Line: v.line, Field: path, Problem: fmt.Sprintf(format, args...)}
}

func kindOf(into reflect.Value) kind {
	switch into.Kind() {
	case reflect.Struct, reflect.Map:
		return object
	case reflect.Slice:
		return list
	default:
		return scalar
	}
}

func mismatch(v *Value, into reflect.Value) string {
	names := [...]string{scalar: "a single value", list: "a list", object: "keys and values"}
	text := fmt.Sprintf("expected %s, not %s", names[kindOf(into)], names[v.kind])
	if kindOf(into) == list && v.kind == scalar {
		text += "; put it in brackets, with commas between its items"
	}
	return text
}

func decodeScalar(text string, into reflect.Value) error {
	if custom, ok := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr()); ok {
		return custom.UnmarshalText([]byte(text))
	}
	if into.Kind() == reflect.String {
		into.SetString(text)
		return nil
	}
	word := strings.ToLower(strings.TrimSpace(text))
	if into.Kind() == reflect.Bool {
		switch word {
		case "true", "yes", "on":
			into.SetBool(true)
		case "false", "no", "off":
			into.SetBool(false)
		default:
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	}
	number, err := strconv.ParseFloat(word, 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return fmt.Errorf("%q is not a number", text)
	case into.CanFloat():
		into.SetFloat(number)
	case number != math.Trunc(number):
		return fmt.Errorf("%q is not a whole number", text)
	case math.Abs(number) > math.MaxInt32:
		return fmt.Errorf("%q is out of range; the most is %d either side of 0", text, math.MaxInt32)
	default:
		into.SetInt(int64(number))
	}
	return nil
}

func decodeList(v *Value, into reflect.Value, path string) *Error {
	into.Set(reflect.MakeSlice(into.Type(), len(v.items), len(v.items)))
	for i, item := range v.items {
		at := fmt.Sprintf("%s[%d]", path, i)
		if item.kind == null {
			return item.errorf(at, "this item has no value; remove it, or put it in quotes if it is text")
		}
		if err := decode(item, into.Index(i), at, ""); err != nil {
			return err
		}
	}
	return nil
}

func decodeMap(v *Value, into reflect.Value, path string, f form) *Error {
	into.Set(reflect.MakeMapWithSize(into.Type(), len(v.keys)))
	for i, k := range v.keys {
		name, item := reflect.ValueOf(f.clean(k.name)), reflect.New(into.Type().Elem()).Elem()
		if into.MapIndex(name).IsValid() {
			return givenTwice(k, path)
		}
		if err := decode(v.items[i], item, join(path, k.name), f); err != nil {
			return err
		}
		into.SetMapIndex(name, item)
	}
	return nil
}

func decodeStruct(v *Value, into reflect.Value, path string) *Error {
	seen := make([]bool, into.NumField())
	for i, k := range v.keys {
		n := indexOf(into.Type(), fold(k.name))
		if n < 0 {
			return &Error{Line: k.line, Field: join(path, k.name), Problem: "unknown field; " + suggest(into.Type(), fold(k.name))}
		}
		if seen[n] {
			return givenTwice(k, path)
		}
		seen[n] = true
		item, field, tag, at := v.items[i], into.Field(n), into.Type().Field(n).Tag, join(path, fold(k.name))
		if err := decode(item, field, at, form(tag.Get("form"))); err != nil {
			return err
		}
		if tag.Get("check") == "positive" && item.text != "" && field.Int() <= 0 {
			return item.errorf(at, "must be more than 0; leave it out for the default")
		}
	}
	return nil
}

func givenTwice(k key, path string) *Error {
	return &Error{Line: k.line, Field: join(path, k.name), Problem: "given twice; keep one"}
}

// fold makes field names and keywords match whatever their case, and the space around them.
func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// nameOf returns "" for a field that documents cannot set.
func nameOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(name, "-")
}

func indexOf(fields reflect.Type, name string) int {
	for i := range fields.NumField() {
		if name != "" && nameOf(fields.Field(i)) == name {
			return i
		}
	}
	return -1
}

// suggest names the known field that the writer most likely meant.
func suggest(fields reflect.Type, unknown string) string {
	const longestCompared = 64
	unknown = unknown[:min(len(unknown), longestCompared)]
	var known []string
	nearest, least := "", math.MaxInt
	for field := range fields.Fields() {
		name := nameOf(field)
		if name == "" {
			continue
		}
		if field.Type.Kind() == reflect.Struct && indexOf(field.Type, unknown) >= 0 {
			return fmt.Sprintf("did you mean to put it under %q?", name)
		}
		known = append(known, name)
		if distance := levenshtein.ComputeDistance(unknown, name); distance < least {
			nearest, least = name, distance
		}
	}
	if least <= max(len(unknown), len(nearest))/2 {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the known ones are " + strings.Join(known, ", ")
}

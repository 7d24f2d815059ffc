package document

import (
	"reflect"
	"strings"
)

// A field is a field of a struct, with what its tags say.
type field struct {
	index          int
	form           form
	mustBePositive bool
}

type fieldKey struct {
	structType reflect.Type
	name       string
}

// findField finds the field that has the given name in documents. It remembers
// the answer, because reading tags is slow and a list repeats the same keys.
func (d *decoder) findField(structType reflect.Type, name string) (field, bool) {
	key := fieldKey{structType: structType, name: name}
	if found, ok := d.fields[key]; ok {
		return found, true
	}

	index, ok := fieldIndex(structType, name)
	if !ok {
		return field{}, false
	}
	tag := structType.Field(index).Tag
	found := field{index: index, form: form(tag.Get("form")), mustBePositive: tag.Get("check") == "positive"}
	if len(d.path) > 0 { // The keys at the top of a document come only once.
		d.fields[key] = found
	}
	return found, true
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

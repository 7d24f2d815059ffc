package document

import (
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxComparedBytes bounds the time that a huge key can cost in computing edit distances.
const maxComparedBytes = 64

// suggestField returns advice about a key that is not a field of a struct. In order of
// preference, it names the nested struct that has such a field, the field with the
// nearest spelling, or every field.
func suggestField(structType reflect.Type, unknown string) string {
	unknown = unknown[:min(len(unknown), maxComparedBytes)]

	var known []string
	nearest := ""
	nearestDistance := math.MaxInt
	for field := range structType.Fields() {
		name := fieldName(field)
		if name == "" {
			continue
		}
		if hasField(field.Type, unknown) {
			return fmt.Sprintf("did you mean to put it under %q?", name)
		}

		known = append(known, name)
		distance := levenshtein.ComputeDistance(unknown, name)
		if distance < nearestDistance {
			nearest = name
			nearestDistance = distance
		}
	}

	// If more than half of the letters differ, it is another word rather than a typing mistake.
	if nearestDistance <= max(len(unknown), len(nearest))/2 {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the known ones are " + strings.Join(known, ", ")
}

// hasField reports whether t is a struct that has a field with the given name.
func hasField(t reflect.Type, name string) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	_, found := fieldIndex(t, name)
	return found
}

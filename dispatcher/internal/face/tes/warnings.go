package tes

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Warnings are stored with a task, so these limits keep a bad task from growing there. A warning
// never quotes a value, because callers who may not read a task's content can read its warnings.
const (
	maxWarningsOfAKind = 20
	maxQuotedBytes     = 64
)

// ignoredFields collects the fields of a task that had no effect. Its zero value is empty.
type ignoredFields struct {
	listed []ignoredField

	// unlisted counts those that there was no room for.
	unlisted int
}

// An ignoredField stands for one mistake, however many items of a list repeat it.
type ignoredField struct {
	field   string
	warning string
	repeats int
}

func (f *ignoredFields) addUnknown(parent place, name string, known []field) {
	f.add(parent.member(shorten(name)), func(path string) string {
		return fmt.Sprintf("the field %q is unknown, and was ignored; %s", path, suggestField(shorten(name), known))
	})
}

func (f *ignoredFields) addRepeated(parent place, ignored, used string) {
	f.add(parent.member(shorten(ignored)), func(path string) string {
		if ignored == used {
			return fmt.Sprintf("the field %q is given twice, and the earlier value was ignored", path)
		}
		return fmt.Sprintf("the field %q was ignored, because %q is given too, with another value", path, shorten(used))
	})
}

// add calls describe only for a field that will be listed, since a suggestion is slow to find.
func (f *ignoredFields) add(at place, describe func(path string) string) {
	i := slices.IndexFunc(f.listed, func(listed ignoredField) bool { return listed.field == at.field })
	switch {
	case i >= 0:
		f.listed[i].repeats++
	case len(f.listed) == maxWarningsOfAKind:
		f.unlisted++
	default:
		f.listed = append(f.listed, ignoredField{field: at.field, warning: describe(at.path)})
	}
}

func (f *ignoredFields) warnings() []string {
	var warnings []string
	for _, ignored := range f.listed {
		warning := ignored.warning
		if ignored.repeats > 0 {
			warning += fmt.Sprintf(" (and %d more like it)", ignored.repeats)
		}
		warnings = append(warnings, warning)
	}
	if f.unlisted > 0 {
		warnings = append(warnings, fmt.Sprintf("%d more fields were ignored", f.unlisted))
	}
	return warnings
}

// suggestField returns advice about a name that is none of the known fields.
func suggestField(unknown string, known []field) string {
	folded := foldName(unknown)
	if properPlace := properPlaceOf(folded); properPlace != "" {
		return "it belongs in " + properPlace
	}

	var names []string
	nearest := field{}
	nearestDistance := math.MaxInt
	for _, f := range known {
		if f.setByServer {
			continue
		}
		names = append(names, f.name)

		distance := levenshtein.ComputeDistance(folded, f.folded)
		if isAbbreviation(strings.TrimSuffix(folded, "s"), f.folded) {
			const abbreviationDistance = 2 // However many letters it lacks, it counts as a small mistake.
			distance = min(distance, abbreviationDistance)
		}
		if distance < nearestDistance {
			nearest = f
			nearestDistance = distance
		}
	}

	// If more than half of the letters differ, it is another word rather than a typing mistake.
	if nearestDistance <= max(len(folded), len(nearest.folded))/2 {
		return fmt.Sprintf("did you mean %q?", nearest.name)
	}
	return "the known ones are " + strings.Join(names, ", ")
}

// isAbbreviation reports whether one name is the start of the other, as with "cpu" and "cpucores".
func isAbbreviation(a, b string) bool {
	const minLetters = 3
	return min(len(a), len(b)) >= minLetters && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a))
}

// properPlaceOf says where a setting that is often misplaced belongs. It returns "" for any other name.
func properPlaceOf(folded string) string {
	isNamed := func(f field) bool { return f.folded == folded }
	switch {
	case slices.ContainsFunc(listFields(reflect.TypeFor[resources]()), isNamed):
		return "resources"
	case slices.ContainsFunc(listFields(reflect.TypeFor[executor]()), isNamed):
		return "each of the executors"
	case slices.ContainsFunc(backendParameterNames(), func(name string) bool { return foldName(name) == folded }):
		return "resources.backend_parameters"
	default:
		return ""
	}
}

// shorten cuts text that a client wrote, so that a message can quote it.
func shorten(text string) string {
	if len(text) <= maxQuotedBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuotedBytes], "") + "..."
}

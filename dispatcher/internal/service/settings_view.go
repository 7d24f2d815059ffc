package service

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// A settingsView says which settings are shown. settings.go explains the three lists.
type settingsView struct {
	released     settingPaths
	later        settingPaths
	placeholders settingPaths
}

// encodeSettings encodes the part of the actual settings that a view shows.
//
// Clearing the hidden fields of a copy would not be enough, because their keys
// would still be written. So it builds a struct type that has only the listed
// fields, with their own tags and in their own order, and encodes a value of that.
func encodeSettings[Settings any](view settingsView, actual, defaults Settings, all bool) (json.RawMessage, error) {
	shown := view.released
	if all {
		shown = slices.Concat(view.released, view.later)
	}

	replyType := slices.Concat(shown, view.placeholders).narrowType(reflect.TypeFor[Settings]())
	reply := reflect.New(replyType).Elem()
	view.placeholders.copyValues(reply, reflect.ValueOf(defaults))
	shown.copyValues(reply, reflect.ValueOf(actual))
	return json.Marshal(reply.Interface())
}

// settingPaths is a list of paths of settings, such as "pool.max_nodes", relative to some part of the settings.
type settingPaths []string

// everyItem is the step of a path that leads into the items of a list or the values of a map.
const everyItem = "*"

// under returns the paths that begin with a step, without that step.
func (p settingPaths) under(step string) settingPaths {
	var inner settingPaths
	for _, path := range p {
		if first, rest, _ := strings.Cut(path, "."); first == step {
			inner = append(inner, rest)
		}
	}
	return inner
}

// namesWhole reports whether a path ends here, and so names the whole value rather than a part of it.
func (p settingPaths) namesWhole() bool { return slices.Contains(p, "") }

// narrowType returns a type like t whose structs have only the fields that the paths lead to.
func (p settingPaths) narrowType(t reflect.Type) reflect.Type {
	if p.namesWhole() {
		return t
	}
	switch t.Kind() {
	case reflect.Pointer:
		return reflect.PointerTo(p.narrowType(t.Elem()))
	case reflect.Slice:
		return reflect.SliceOf(p.under(everyItem).narrowType(t.Elem()))
	case reflect.Map:
		return reflect.MapOf(t.Key(), p.under(everyItem).narrowType(t.Elem()))
	default:
		var fields []reflect.StructField
		for field := range t.Fields() {
			if inner := p.under(jsonKey(field)); len(inner) > 0 {
				fields = append(fields, reflect.StructField{Name: field.Name, Tag: field.Tag, Type: inner.narrowType(field.Type)})
			}
		}
		return reflect.StructOf(fields)
	}
}

// copyValues copies the values that the paths lead to. The type of to is a narrowed form of the type of from.
func (p settingPaths) copyValues(to, from reflect.Value) {
	// Skipping a zero value also keeps a nil pointer, list or map nil.
	if len(p) == 0 || from.IsZero() {
		return
	}
	if p.namesWhole() {
		to.Set(from)
		return
	}

	switch from.Kind() {
	case reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		p.copyValues(to.Elem(), from.Elem())
	case reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			p.under(everyItem).copyValues(to.Index(i), from.Index(i))
		}
	case reflect.Map:
		to.Set(reflect.MakeMap(to.Type()))
		for key, value := range from.Seq2() {
			item := reflect.New(to.Type().Elem()).Elem()
			p.under(everyItem).copyValues(item, value)
			to.SetMapIndex(key, item)
		}
	default:
		for field, value := range to.Fields() {
			p.under(jsonKey(field)).copyValues(value, from.FieldByName(field.Name))
		}
	}
}

// jsonKey returns the key that a field has in the settings file.
func jsonKey(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}
